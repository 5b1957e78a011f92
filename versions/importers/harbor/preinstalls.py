"""Moves package installs out of an imported task's test script and into its toolchain, to run at freeze.

An InputError says that they can't be moved. The task then needs a machine, where they stay in the script.
"""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from versions import shell
from versions.errors import InputError
from versions.importers import source
from versions.importers.harbor import adapting, installs
from versions.importers.harbor.images import Base
from versions.shell import Edit, Span

VENV = "/opt/imported-tests"  # apart from the image's own packages, as uv's environments are
_INSTALLERS = re.compile(r"apt-get|apt|pip3?|uvx|uv|source|\.")
_QUIET = {"-y", "--yes", "-q", "-qq", "--quiet", "--no-install-recommends", "--no-cache-dir", "--no-cache"}
_QUIET |= {"--break-system-packages", "--user", "-U", "--upgrade", "--no-project", "--isolated"}


@dataclass
class Preinstalls:
    tests: Path
    base: Base
    apt: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    uses_uv: bool = False
    _venvs: set[str] = field(default_factory=set)
    _active: bool = False

    def taken_from(self, script: str) -> str:
        """Returns the script without its installs."""
        edits: list[Edit] = []
        for command in shell.commands(script):
            program, *words = (word.written for word in command.words)
            if program in ("python", "python3") and words[:2] == ["-m", "pip"]:
                program, words = "pip", words[2:]
            if adapting.uv_installer(command) and command.piped_to:
                edits.append((Span(command.whole.start, command.piped_to.whole.end), "true"))
            elif _INSTALLERS.fullmatch(program) and (instead := self._command(program, words)):
                edits.append((command.whole if instead == "true" else command.span, instead))
            elif installs.read(command):
                raise InputError(f"its tests run `{command}`, which can't be moved to freeze")
        return shell.edited(script, edits)

    def _command(self, program: str, words: list[str]) -> str | None:
        """Returns what runs instead, if anything. The words keep their quotes."""
        words = words if program in ("uv", "uvx") else [word for word in words if word not in _QUIET]
        match [program, *words]:
            case ["source" | ".", path]:
                path = _unquoted(path)
                if path.endswith("/.local/bin/env"):
                    return "true"
                if posixpath.normpath(path).removesuffix("/bin/activate") not in self._venvs:
                    return None
                self._active = True
                return f". {VENV}/bin/activate"
            case ["source" | ".", *_]:
                return None
            case ["apt" | "apt-get", "update" | "clean", *_] | ["uv", "init", *_]:
                pass
            case ["apt" | "apt-get", "install", *packages]:
                self.apt += map(self.base.package, self._packages(packages))
            case [_, "install", *packages]:
                (self.uv if self._active else self.pip).extend(self._packages(packages))
            case ["uv", "pip", "install", *packages] | ["uv", "add", *packages]:
                wanted = self._packages([word for word in packages if word != "--system"])
                (self.pip if "--system" in packages else self.uv).extend(wanted)
            case ["uv", "venv", *rest]:
                self._venvs.add(posixpath.normpath(_unquoted([*self._options(rest)[0], ".venv"][0])))
            case ["uv", "python", "pin", version]:
                self._options(["-p", version])
            case ["uvx", *rest] | ["uv", "tool", "run", *rest]:
                rest, has_package = self._options(rest)
                if not rest:
                    return None
                tool = _unquoted(rest[0])
                name = re.split("[@=]", tool)[0]
                pinned = tool == name and any(package.startswith(f"{name}==") for package in self.uv)
                if not (has_package or pinned or name in ("python", "python3")):
                    self.uv += self._packages([tool.removesuffix("@latest").replace("@", "==")])
                return " ".join([f'env PATH="{VENV}/bin:$PATH"', name, *rest[1:]])
            case ["uv", "run", *rest]:
                rest = self._options(rest)[0]
                python = ["python"] if rest and _unquoted(rest[0]).endswith(".py") else []
                return " ".join([f'env PATH="{VENV}/bin:$PATH"', *python, *rest])
            case ["uv", *_]:
                raise InputError(f"its tests run `uv {' '.join(words)[:60]}`, which can't be moved to freeze")
            case _:
                return None
        return "true"

    def _options(self, words: list[str]) -> tuple[list[str], bool]:
        """Takes uv's own options off the front, and tells if one of them named the tool's package."""
        self.uses_uv, has_package = True, False
        while words and words[0].startswith("-"):
            option, equals, value = words.pop(0).partition("=")
            if option in _QUIET:
                continue
            value = value if equals or not words else words.pop(0)
            if option in ("-w", "--with", "--from"):
                self.uv += self._packages([value])
                has_package |= option == "--from"
            elif option in ("-p", "--python"):
                self.notes.append(f"its tests ask for Python {value}, and get the suite's")
            else:
                raise InputError(f"its tests run uv with {option}, which can't be moved to freeze")
        return words, has_package

    def _packages(self, words: list[str]) -> list[str]:
        names = [_unquoted(word) for word in words if word not in _QUIET]
        while "-r" in names[:-1]:
            at = names.index("-r")
            if not (file := re.fullmatch(r"(?:/tests|\$\{?TEST_DIR\}?)/(.+)", names[at + 1])):
                break
            lines = source.read(source.within(self.tests, file[1])).splitlines()
            listed = [line.partition("#")[0].strip() for line in lines]
            names[at : at + 2] = [f" {line}" if line == "-r" else line for line in listed if line]
        for name in names:
            if not re.fullmatch(r"[A-Za-z0-9][\w.+*:~!<>=,\[\] -]*", name):
                raise InputError(f"its tests install `{name[:60]}`, which can't be moved to freeze")
        return names

    def commands(self) -> list[str]:
        """Returns what to run at freeze, in one order whatever the script's, so that tasks share a toolchain."""
        if self.uses_uv and not self.uv:
            raise InputError("its tests run uv on packages that they don't name")
        apt = set(self.apt)
        has_own_python = "python" in self.base.imitates
        if self.pip and not has_own_python:
            apt.add("python3-pip")
        if self.uv and not has_own_python:
            apt.add("python3-venv")
        steps = [
            ("apt-get update && apt-get install -y --no-install-recommends", apt),
            ("python3 -m pip install", self.pip),
            (f"/usr/bin/python3 -m venv {VENV} && {VENV}/bin/pip install", self.uv),
        ]
        return [f"{command} {shlex.join(sorted(set(names)))}" for command, names in steps if names]


def _unquoted(word: str) -> str:
    return re.sub("[\"']", "", word)
