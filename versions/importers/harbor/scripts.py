"""Takes the installs out of a test script, to be done at freeze, and finds what a jail can't give a script."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from versions.errors import InputError
from versions.importers import source

VENV = "/opt/imported-tests"  # apart from the image's own packages, as uv's environments are
_START = r"(?:^|(?<=[;&|({])|(?<=\bthen )|(?<=\bif )|(?<=\belse )|(?<=\bdo ))[ \t]*"
_PREFIX = r"(?:(?:\w+=\S*|sudo|timeout +\S+)[ \t]+)*"
_PIP = r"(?:pip3?|python3? -m pip)"
_ARGUMENTS = r"""(?:\\\n|"[^"\n]*"|'[^'\n]*'|(?! \d>| #)[^;&|<>()\n"'])*"""
_COMMAND = re.compile(
    rf"(?P<lead>{_START}{_PREFIX})(?P<program>apt-get|apt|{_PIP}|uvx|uv|source|\.)(?=[ \t])(?P<rest>{_ARGUMENTS})",
    re.M,
)
_UV_INSTALLER = re.compile(r"(?:curl|wget)\b[^|\n]*astral\.sh/uv/[^|\n]*\|[^;&|\n]*\b(?:ba)?sh\b")
_HERE_DOCUMENT = re.compile(r"(?ms)(?<!<)<<-?[ \t]*['\"]?(\w+)['\"]?[^\n]*\n(.*?)^\t*\1$")
_NETWORK = re.compile(
    rf"{_START}{_PREFIX}("
    rf"(?:apt-get|apt|{_PIP}|uv pip|conda|gem|cargo|go|npm|pnpm|yarn)(?: +-\S+)* +(?:install|add|ci|get|download)\b"
    r"|uvx\b|uv +(?:add|sync|tool)\b"
    r"|(?:curl|wget|git +clone)\b(?:\\\n|[^\n])*?https?://(?!localhost|127\.|0\.0\.0\.0))",
    re.M,
)
_SERVICE = re.compile(rf"{_START}{_PREFIX}(?:nohup|systemctl|service)\s|(?<![&>])&[ \t]*$", re.M)
_WRITES = re.compile(
    rf"(?:>|{_START}(?:mkdir|touch|tee|cp|mv|ln|rm|chmod|chown|sed +-i)\b[^;&|<>\n]*[ \t])[ \t]*"
    r"[\"']?(/[\w./-]+)[\"']?(?=[ \t]*(?:$|[;&|<>]))",
    re.M,
)
_QUIET = {"-y", "--yes", "-q", "-qq", "--quiet", "--no-install-recommends", "--no-cache-dir", "--no-cache"}
_QUIET |= {"--break-system-packages", "--user", "-U", "--upgrade", "--no-project", "--isolated"}


@dataclass
class Installs:
    tests: Path
    apt: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    uses_uv: bool = False
    _venvs: set[str] = field(default_factory=set)
    _active: bool = False

    def taken_from(self, script: str) -> str:
        """Returns the script without its installs."""
        script = _UV_INSTALLER.sub("true", script)
        data = [range(*match.span(2)) for match in _HERE_DOCUMENT.finditer(script)]
        data += [range(*match.span()) for match in re.finditer(r"(?m)^[ \t]*#.*", script)]

        def replaced(match: re.Match[str]) -> str:
            if any(match.start("program") in span for span in data):
                return match[0]
            rest = match["rest"].replace("\\\n", " ")
            command = self._command(match["program"], re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", rest))
            if command is None:
                return match[0]
            return match["lead"].replace("sudo ", "") + command + (" " if rest.endswith(" ") else "")

        script = _COMMAND.sub(replaced, script)
        if found := _NETWORK.search(_commands(script)):
            raise InputError(f"its tests need a network: `{found[1][:80]}`")
        return script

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
                self.apt += self._packages(packages)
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
        if self.pip:
            apt.add("python3-pip")
        if self.uv:
            apt.add("python3-venv")
        steps = [
            ("apt-get update && apt-get install -y --no-install-recommends", apt),
            ("python3 -m pip install", self.pip),
            (f"/usr/bin/python3 -m venv {VENV} && {VENV}/bin/pip install", self.uv),
        ]
        return [f"{command} {shlex.join(sorted(set(names)))}" for command, names in steps if names]


def _unquoted(word: str) -> str:
    return re.sub("[\"']", "", word)


def _commands(script: str) -> str:
    """Returns a script without its comments and here-documents."""
    bare = _HERE_DOCUMENT.sub(lambda match: match[0].partition("\n")[0], script)
    return re.sub(r"(?m)^[ \t]*#.*", "", bare)


def refuse_unfit_solution(script: str, workdir: str, tests: str) -> None:
    """Raises if the solution needs what a jail can't give.

    The solution is the best evidence of what solving takes. What this misses, `validate` finds.
    """
    commands = _commands(script)
    if found := _NETWORK.search(commands):
        raise InputError(f"its solution needs a network: `{found[1][:80]}`")
    if _SERVICE.search(commands) and re.search(r"localhost|127\.0\.0\.1", tests):
        raise InputError("its tests talk to a server that the solution leaves running")
    for path in _WRITES.findall(commands):
        scratch = path.startswith(("/tmp/", "/logs/")) and path not in tests
        if not (scratch or path.startswith("/dev/") or Path(path).is_relative_to(workdir)):
            raise InputError(f"its solution changes {path}, and only {workdir} reaches the checks")
