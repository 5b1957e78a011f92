"""The interface of a harness adapter: the task and agent it is given, and the `Launch` it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from episodes.harnesses import places
from episodes.records.assignment import Assignment
from episodes.workspace.traits import traits_of
from sandbox.gateway import DUMMY_KEY, URL
from sandbox.gateway.dialects import APIS
from sandbox.gateway.dialects.api import Api
from versions import text
from versions.config.kinds import Subscription
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Json, Objects
from versions.model import options
from versions.model.options import Options

SERVER_START_S = 60  # how long a harness waits for an MCP server
# Detects a settings file that a harness ignores: in a trial, the file sets this variable to nothing.
UNREAD = "RUNNER_UNREAD"


@dataclass(frozen=True)
class LaunchContext:
    objects: Objects
    assignment: Assignment

    @property
    def program(self) -> list[str]:
        return list(self.assignment["harness"]["run"] or ())

    @property
    def prompt(self) -> str:
        return self.objects.get(self.assignment["prompt_blob"]).decode()

    @property
    def model(self) -> str:
        return self.assignment["agent"]["model"] or ""

    @property
    def effort(self) -> str:
        return self.assignment["agent"]["effort"] or ""

    @property
    def home_folder(self) -> str:
        return traits_of(self.assignment).home

    @property
    def options(self) -> list[Options]:
        return self.assignment.get("options", [])

    @cached_property
    def system_prompt(self) -> str:
        """The text to add to the harness's own, or ""."""
        return options.system_prompt(self.objects, self.options)

    @property
    def args(self) -> list[str]:
        """The words to add to its command line."""
        return options.args(self.options)

    @cached_property
    def env(self) -> dict[str, str]:
        return options.env(self.objects, self.options)

    @cached_property
    def home(self) -> str | None:
        """The user's tree for the agent's home."""
        return options.home(self.objects, self.options)

    @cached_property
    def skills(self) -> str | None:
        """The tree of the skills to offer, each a folder."""
        found = options.skills(self.objects, self.options)
        return tree.write(self.objects, found).hash if found else None

    @property
    def servers(self) -> dict[str, str]:
        """The program that starts each MCP server, with no arguments, by the server's name."""
        return {each["name"]: places.server_program(each["name"]) for each in options.servers(self.options)}

    def home_text(self, path: str) -> str:
        """Returns a file of the user's `home`, or "" if there is none."""
        parts, entry = path.split("/"), None
        for depth in range(1, len(parts) + 1):
            name, is_last = "/".join(parts[:depth]), depth == len(parts)
            if not (entry := tree.find(self.objects, self.home, name.encode())):
                return ""
            if not (entry.is_file if is_last else entry.kind == tree.FOLDER):
                raise InputError(f"{name} in `home` should be a plain {'file' if is_last else 'folder'}")
        assert entry
        return text.decode(self.objects.get(entry.hash), Path(path))

    @property
    def api(self) -> Api:
        """The API of the agent's provider. Only an agent with a model has one."""
        provider = self.assignment["agent"]["provider"]
        assert provider
        return APIS[provider["api"]]

    @property
    def subscribed(self) -> bool:
        """Whether the gateway holds a subscription's token in place of a key."""
        provider = self.assignment["agent"]["provider"]
        return bool(provider and provider.get("subscription"))

    @property
    def on_trial(self) -> bool:
        """Whether the harness is only being tried, against a scripted model that never fails."""
        return self.assignment.get("trial", False)

    @property
    def restricted(self) -> bool:
        """Whether the task has `allow_commands`, and so every command must pass the guard."""
        return bool(self.assignment["allow_commands"])

    @property
    def variables(self) -> dict[str, str]:
        """The API's usual variables, pointing at the gateway."""
        api = self.api
        return {api.url_env: URL + api.version if api.url_has_version else URL, api.key_env: DUMMY_KEY}

    @property
    def variables_for_any_sdk(self) -> dict[str, str]:
        """The usual variables, and the other names under which some SDKs look for the key."""
        return self.variables | dict.fromkeys(self.api.other_key_envs, DUMMY_KEY)


@dataclass(frozen=True)
class Reserved:
    """What a user's options may not set, beside the variables and settings of the launch itself."""

    flags: Sequence[str] = ()
    variables: Sequence[str] = ()  # `*` stands for any text
    keys: Sequence[str] = ()  # of its settings, with dots; `*` stands for any one name
    files: Sequence[str] = ()  # in the home, from which it reads settings, or variables if named .env
    key_flags: Sequence[str] = ()  # flags that take KEY=VALUE, or a file of settings
    json_has_comments: bool = True


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    home: Mapping[str, str] = field(default_factory=dict)  # text files, by their path in the agent's home
    # Read-only trees, by their path in the jail.
    shown: Mapping[str, str | None] = field(default_factory=dict)
    workspace: str | None = None  # a tree to start from in place of the task's
    reserved: Reserved = Reserved()
    # Files to add, as a name and a text, by the variable that gets the path.
    given: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    home_tree: str | None = None  # the user's `home` option, over which `home` is written
    skills_folder: str | None = None  # where in its home it looks for skills, if it takes any
    has_servers: bool = False  # it is told of `LaunchContext.servers`


class Harness(Protocol):
    def launch(self, setting: LaunchContext) -> Launch: ...


class Package(NamedTuple):
    registry: str  # npm or pypi
    name: str
    command: str  # what its program is called, in a local build too
    entry: str  # npm: a glob for the program among the installed files; pypi: module:function
    helpers: tuple[str, ...] = ()  # programs of the host that it needs, frozen with it
    can_be_guarded: bool = True
    subscription: Subscription | None = None


class Observation(NamedTuple):
    """Something that a harness printed and the model traffic may not show.

    `denied` names a call that the harness didn't permit. One whose model writes scripts says that it `reports`
    what those did: `ran` has a command, and `called` the name of an MCP server's tool.
    """

    kind: str  # answer, notice, result (of the tool call `call`), output (of a command, bare), or see below
    text: str
    call: str = ""
    failed: bool = False


class Published(Harness, Protocol):
    """An adapter for a harness that is published on npm or PyPI."""

    PACKAGE: Package

    @property
    def API(self) -> Api | None:
        """The one API that it speaks, or None if it speaks any."""

    def observe(self, event: Json) -> Iterator[Observation]:
        """Reads one line of its standard output."""
