"""Turns a Dockerfile into the commands and files of a toolchain."""

import json
import posixpath
import re
import shlex
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from versions.errors import InputError
from versions.importers import source

STAGED = "/opt/imported-context"  # what COPY reads; removed after the last instruction
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_VARIABLE = re.compile(r"'[^']*'|\\.|\$(\w+)|\$\{(\w+)(?::([-+])([^}]*))?\}")
_ARCHIVE = re.compile(r"://|^git@|\.(tar|tgz|tbz2?|txz|tar\.\w+)$")
# Harbor and Terminal-Bench replace CMD, so that it never runs.
_NO_EFFECT = ("CMD", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME", "HEALTHCHECK")


@dataclass
class Image:
    context: Path
    files: Path  # the toolchain's `files`
    name: str = ""
    workdir: str = "/"
    user: str = "root"
    env: dict[str, str] = field(default_factory=dict)
    run: list[list[str]] = field(default_factory=list)
    _arguments: dict[str, str] = field(default_factory=dict)
    _shell: list[str] = field(default_factory=lambda: ["/bin/sh", "-c"])
    _folders: list[str] = field(default_factory=list)  # of WORKDIRs, made by the next command

    def read(self, dockerfile: Path) -> None:
        text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", source.read(dockerfile) + "\n")
        for line in re.sub(r"\\[ \t]*\n", "", text).split("\n"):
            if words := line.split(None, 1):
                try:
                    self._follow(words[0].upper(), "".join(words[1:]).strip())
                except (ValueError, IndexError):
                    raise InputError(f"the Dockerfile's line `{line[:80]}` can't be read") from None
        if not self.name:
            raise InputError("the Dockerfile has no FROM")

    def _follow(self, instruction: str, rest: str) -> None:
        options = {}
        while option := re.match(r"--([\w-]+)(?:=(\S*))?\s+", rest):
            options[option[1]], rest = option[2] or "", rest[option.end() :]
        if instruction in ("RUN", "COPY", "ADD") and re.search(r"(?<!<)<<-?\s*['\"]?[A-Za-z_]", rest):
            raise InputError("the Dockerfile uses a here-document")
        match instruction:
            case "FROM":
                if self.name:
                    raise InputError("the Dockerfile has several stages")
                self.name = self._words(rest)[0]
                if "/t-bench/python-" in self.name:  # its tasks take /app for granted
                    self._follow("WORKDIR", "/app")
            case "ARG":
                for word in self._words(rest):
                    name, equals, value = word.partition("=")
                    if equals:
                        self._arguments[name] = value
            case "ENV":
                words = self._words(rest)
                pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
                self.env |= dict(pair.split("=", 1) for pair in pairs)
            case "WORKDIR":
                self.workdir = self._absolute(" ".join(self._words(rest)))
                self._folders.append(self.workdir)
            case "USER":
                self.user = rest
            case "SHELL":
                self._shell = _list(rest) or self._shell
            case "RUN":
                if options and not options.get("mount", "").startswith("type=cache"):
                    raise InputError(f"the Dockerfile uses RUN --{next(iter(options))}")
                self.command(_list(rest) or [*self._shell, rest])
            case "COPY" | "ADD":
                self._copy(instruction, options, _list(rest) or self._words(rest))
            case "ENTRYPOINT":
                if _list(rest) not in ([], ["/bin/bash"], ["bash"]):
                    raise InputError("its ENTRYPOINT starts a program beside the agent")
            case _ if instruction not in _NO_EFFECT:
                raise InputError(f"the Dockerfile uses {instruction[:40]}")

    def command(self, argv: list[str]) -> None:
        """Adds a command to the toolchain, with the image's folder and variables.

        Each command of a toolchain starts at / with a bare environment.
        """
        if self._folders:
            self.run.append(["mkdir", "-p", *dict.fromkeys(self._folders)])
            self._folders.clear()
        env = {"PIP_BREAK_SYSTEM_PACKAGES": "1"} | self._arguments | self.env
        self.run.append(
            ["env", "-C", self.workdir, *(f"{name}={value}" for name, value in env.items()), *argv]
        )

    def _words(self, text: str) -> list[str]:
        known = {"PATH": _PATH} | self._arguments | self.env

        def expanded(match: re.Match[str]) -> str:
            if not (name := match[1] or match[2]):
                return match[0]
            value = known.get(name, "")
            if match[3]:
                value = (value or match[4]) if match[3] == "-" else (value and match[4])
            return value.replace(" ", "\0")  # so that a value stays one word

        return [word.replace("\0", " ") for word in shlex.split(_VARIABLE.sub(expanded, text))]

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.workdir, path))

    def _copy(self, instruction: str, options: dict[str, str], words: list[str]) -> None:
        if odd := sorted(options.keys() - {"chown", "chmod", "link"}):
            raise InputError(f"the Dockerfile uses {instruction} --{odd[0]}")
        *patterns, destination = words
        if not patterns:
            raise ValueError
        target = self._absolute(destination)
        for pattern in patterns:
            if instruction == "ADD" and _ARCHIVE.search(pattern):
                raise InputError(f"the Dockerfile's ADD fetches or unpacks {pattern}")
            for path in self._matching(pattern):
                inside = f"{STAGED}/{len(self.run)}/{path.name}"
                self._stage(path, self.files / inside[1:])
                into = path.is_dir() or posixpath.basename(destination) in ("", ".")
                steps = [["mkdir", "-p", target if into else posixpath.dirname(target)]]
                if "chmod" in options:
                    steps.append(["chmod", "-R", options["chmod"], inside])
                steps.append(
                    ["cp", "-R", "--preserve=mode", f"{inside}/." if path.is_dir() else inside, target]
                )
                self.command(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])

    def _matching(self, pattern: str) -> list[Path]:
        name = posixpath.normpath(pattern.lstrip("/"))
        path = source.within(self.context, name)
        found = [p for p in ([path] if path.exists() else sorted(self.context.glob(name))) if p.exists()]
        if not found:
            raise InputError(f"the Dockerfile copies {pattern}, which is missing")
        return [source.within(self.context, str(path.relative_to(self.context))) for path in found]

    def _stage(self, path: Path, staged: Path) -> None:
        ignore = self.context / ".dockerignore"
        lines = map(str.strip, source.read(ignore).splitlines() if ignore.is_file() else ())
        rules = [posixpath.normpath(line).lstrip("/") for line in lines if line and not line.startswith("#")]
        if any(rule.startswith("!") for rule in rules):
            raise InputError("its .dockerignore has exceptions")

        def ignored(folder: str, names: list[str]) -> list[str]:
            prefix = Path(folder).relative_to(self.context).parts
            return [n for n in names if any(_covers(rule.split("/"), [*prefix, n]) for rule in rules)]

        staged.parent.mkdir(parents=True)
        if path.is_dir():
            shutil.copytree(path, staged, symlinks=True, ignore=ignored)
        elif not ignored(str(path.parent), [path.name]):
            shutil.copy(path, staged)
        else:
            raise InputError(f"the Dockerfile copies {path}, which .dockerignore leaves out")


def _covers(rule: list[str], parts: list[str]) -> bool:
    if not rule or not parts:
        return not rule
    if rule[0] == "**":
        return any(_covers(rule[1:], parts[start:]) for start in range(len(parts)))
    return fnmatchcase(parts[0], rule[0]) and _covers(rule[1:], parts[1:])


def _list(text: str) -> list[str] | None:
    """Returns an instruction's JSON form. What only looks like it, as `[ -f x ]` does, is for the shell."""
    try:
        words = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None
