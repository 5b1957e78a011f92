"""The keys that describe a harness or an MCP server, and the options that can be added to a harness."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from versions.config.toml_tables import Table
from versions.config.values import Argv, RelativePath, Variable


def is_local(package: str) -> bool:
    return package.startswith((".", "/"))


def _package(package: str) -> str:
    if not (is_local(package) or re.match(r"[A-Za-z0-9@]", package)):
        raise ValueError(f"{package!r} is not the name of a package, nor a path that starts with ./ or ../")
    return package


def _server_name(name: str) -> str:
    # Harnesses put it in the names of its tools, between underscores.
    if len(name) > 32 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ValueError("should be up to 32 letters and digits, with single - or _ between them")
    return name


def _in_home(path: object) -> object:
    return path.removeprefix("~/") if isinstance(path, str) else path


class Program(Table):
    """Files and packages of the user's own, which run in the agent's jail."""

    path: str | None = None
    include: list[str] = []
    pip: list[Annotated[str, AfterValidator(_package)]] = []
    npm: list[Annotated[str, AfterValidator(_package)]] = []

    @model_validator(mode="after")
    def _includes_are_inside(self) -> Self:
        if self.include and not self.path:
            raise ValueError("`include` goes with `path`")
        for name in self.include:
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"`include` takes paths inside `path`, and {name!r} is not one")
        return self


class Harness(Program):
    kind: str
    release: str | None = None
    run: Argv | None = None
    guarded: bool = False
    logs: list[Annotated[RelativePath, BeforeValidator(_in_home)]] = Field([], max_length=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.pip or self.npm) and self.kind != "command":
            raise ValueError("only a `command` harness has `pip` or `npm` packages")
        if self.kind == "command" and not self.run:
            raise ValueError("a `command` harness needs `run`")
        if self.kind == "command" and self.release:
            raise ValueError("a `command` harness has no `release`; its `path` is frozen instead")
        if self.kind != "command" and self.release and (self.path or self.run):
            raise ValueError("give `release`, or `path` for a local build, not both; `run` goes with `path`")
        return self


class Server(Program):
    run: Argv
    env: dict[Variable, str] = {}


class TreatmentKeys(Table):
    """What a task, an agent or a condition gives the model to use."""

    skills: str | None = Field(None, min_length=1)
    mcp: dict[Annotated[str, AfterValidator(_server_name)], Server] = Field({}, max_length=100)


class OptionKeys(TreatmentKeys):
    """What an agent or a condition adds to a harness."""

    system_prompt: str = ""
    args: list[str] = []
    env: dict[Variable, str] = {}
    home: str | None = Field(None, min_length=1)
