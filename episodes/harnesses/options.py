"""Adds a user's `env`, `home` and `skills` to a launch, and refuses any option that would override Coldbench's own."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from episodes.harnesses import settings_files
from episodes.harnesses.interface import Launch, LaunchContext
from episodes.harnesses.settings_files import Key
from versions.errors import InputError
from versions.files import tree

_JAIL_VARIABLES = ("HOME", "PATH", "RUNNER_*")
_ASSIGNED = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=", re.MULTILINE)  # in a .env file
_FIX = "remove it; the model, the effort and the endpoint are the agent's `model`, `effort` and `provider`"


def added(setting: LaunchContext, own: Launch) -> Launch:
    """Returns the launch with the options that need no help from the harness, or raises InputError."""
    if not setting.options:
        return own
    _refuse_untaken(setting, own)
    checker = _OptionChecker(setting, own)
    checker.args()
    for name in setting.env:
        checker.variable(name, "`env`")
    for path in {*own.reserved.files, *own.home}:
        checker.file(path)
    home = {
        path: settings_files.joined(path, theirs, ours) if (theirs := setting.home_text(path)) else ours
        for path, ours in own.home.items()
    }
    return replace(own, env={**setting.env, **own.env}, home=home, home_tree=_home_tree(setting, own))


def _refuse_untaken(setting: LaunchContext, own: Launch) -> None:
    kind = setting.assignment["harness"]["kind"]
    for key, is_given, is_taken in (
        ("skills", setting.skills, own.skills_folder),
        ("mcp", setting.servers, own.has_servers),
    ):
        if is_given and not is_taken:
            raise InputError(f"{kind} can't take `{key}`", "use another harness")
        if is_given and setting.restricted and kind != "command":
            raise InputError(f"`allow_commands` would refuse every use of `{key}`", "keep only one of them")


def _home_tree(setting: LaunchContext, own: Launch) -> str | None:
    if not (setting.skills and own.skills_folder):
        return setting.home
    folders = tree.read(setting.objects, setting.skills)
    placed = {own.skills_folder.encode() + b"/" + name: entry for name, entry in folders.items()}
    return tree.edit(setting.objects, setting.home, placed).hash


@dataclass(frozen=True)
class _OptionChecker:
    setting: LaunchContext
    own: Launch

    def args(self) -> None:
        args, reserved = self.setting.args, self.own.reserved
        if not set(args) <= set(self.own.argv):
            raise InputError("this harness takes no `args`")
        for first in (layer["args"][0] for layer in self.setting.options if "args" in layer):
            if reserved.flags and not first.startswith("-"):  # the flag before it could swallow it
                raise InputError(f"`args` should begin with a flag, not {first[:60]!r}")
        for word, following in zip(args, [*args[1:], ""], strict=False):
            flag, value = _split(word)
            if flag in reserved.flags:
                raise InputError(f"`args` has {flag}, which would override Coldbench's own setting", _FIX)
            if flag in reserved.key_flags:
                name, assigns, _ = (value or following).partition("=")
                if assigns:
                    self.key(tuple(part.strip("\"' ") for part in name.split(".")), None, "`args`")
                elif name.startswith(f"{self.setting.home_folder}/"):
                    self.file(name.removeprefix(f"{self.setting.home_folder}/"))

    def variable(self, name: str, origin: str) -> None:
        taken = [*_JAIL_VARIABLES, *self.own.env, *self.own.reserved.variables]
        if self.setting.model:
            taken += [*self.setting.variables_for_any_sdk, f"{self.setting.api.name.upper()}_API_BASE"]
        if any(fnmatchcase(name, pattern) for pattern in taken):
            fix = "a condition's `tools` puts a folder on PATH" if name == "PATH" else _FIX
            raise InputError(f"{origin} sets {name}, which would override Coldbench's own setting", fix)

    def file(self, path: str) -> None:
        text, origin = self.setting.home_text(path), f"{path} in `home`"
        if path.endswith(".env"):
            for name in _ASSIGNED.findall(text):
                self.variable(name, origin)
        elif text and settings_files.has_keys(path):
            table = settings_files.read(path, text, self.own.reserved.json_has_comments)
            for key, value in settings_files.leaves(table):
                if len(key) == 2 and key[0] == "env":
                    self.variable(key[1], origin)
                self.key(key, value, origin)

    def key(self, key: Key, value: Any, origin: str) -> None:
        reserved = any(_overlap(key, tuple(pattern.split("."))) for pattern in self.own.reserved.keys)
        differs = any(
            _overlap(key, own_key) and not (key == own_key and _agree(value, own_value))
            for path, text in self.own.home.items()
            if settings_files.has_keys(path)
            for own_key, own_value in settings_files.leaves(settings_files.read(path, text))
        )
        if reserved or differs:
            raise InputError(
                f"{origin} sets {'.'.join(key)}, which would override Coldbench's own setting", _FIX
            )


def _split(word: str) -> tuple[str, str]:
    """Returns a word's flag, and the value that is joined to it, as in `--model=x` and `-mx`."""
    if word.startswith("--"):
        flag, _, value = word.partition("=")
        return flag, value
    return (word[:2], word[2:].removeprefix("=")) if word.startswith("-") else ("", "")


def _overlap(key: Key, pattern: Key) -> bool:
    """Says whether one is the other, or a table that holds it."""
    return all(wanted in ("*", part) for part, wanted in zip(key, pattern, strict=False))


def _agree(theirs: Any, ours: Any) -> bool:
    return bool(theirs == ours) or (isinstance(theirs, list) and isinstance(ours, list))  # lists are joined
