"""Parses an apt, pip, uv or npm command line into the packages that it installs."""

import re
from dataclasses import dataclass, field
from typing import Literal

from versions.shell import Command, Span, Word

type Registry = Literal["debian", "pip", "npm"]

_APT_VALUES = {"-o", "-t", "-c", "--option", "--target-release"}
_INDEXES = {"-i", "--index-url", "--extra-index-url", "--index", "--default-index", "--registry"}
_FILES = {"-r", "--requirement", "--requirements", "--with-requirements"}
_EXTRAS = {"-w", "--with", "--from"}
_PYTHONS = {"-p", "--python"}
_PIP_VALUES = _INDEXES | _FILES | _EXTRAS | _PYTHONS
_PIP_VALUES |= {"-c", "--constraint", "-f", "--find-links", "-t", "--target", "--prefix", "--root", "-d"}
_PIP_VALUES |= {"--dest", "--platform", "--trusted-host", "--no-binary", "--only-binary", "--timeout"}
_PIP_VALUES |= {"--default-timeout", "--retries", "--cache-dir", "--upgrade-strategy", "--root-user-action"}
_PIP_VALUES |= {"--progress-bar", "-C", "--config-settings", "--group", "--extra", "--index-strategy"}
_PIP_VALUES |= {"--directory", "--project", "--name", "--python-version", "--script"}
_NPM_VALUES = {"--prefix", "--registry", "--cache", "--omit", "--loglevel"}


@dataclass
class Install:
    registry: Registry
    packages: list[Word] = field(default_factory=list)  # names, paths or addresses
    files: list[str] = field(default_factory=list)  # that list requirements
    indexes: list[str] = field(default_factory=list)
    pythons: list[Word] = field(default_factory=list)  # that uv is asked for
    takes_project: bool = False  # it installs what the folder's pyproject.toml or package.json lists


def read(command: Command) -> Install | None:
    """Returns what the command installs, or None if it is no installer's."""
    program, words = command.program, list(command.words[1:])
    if re.fullmatch(r"python[\d.]*", program) and command.arguments[:1] == ["-m"] and words[1:]:
        program, words = words[1].text, words[2:]
    if program in ("apt", "apt-get"):
        return _apt(words)
    if re.fullmatch(r"pip[\d.x]*", program):
        return _pip(words)
    if program in ("uv", "uvx"):
        return _uv(program, words)
    if program == "build":
        return Install("pip", takes_project=True)
    return _npm(words) if program == "npm" else None


def _apt(words: list[Word]) -> Install | None:
    plain, _ = _split(words, _APT_VALUES)
    return Install("debian", plain[1:]) if plain and plain[0].text in ("install", "reinstall") else None


def _pip(words: list[Word]) -> Install | None:
    plain, options = _split(words, _PIP_VALUES)
    if not plain or plain[0].text not in ("install", "download", "wheel"):
        return None
    install = _with_options(plain[1:], options)
    install.takes_project = any(word.text.startswith((".", "/", "~")) for word in install.packages)
    return install


def _uv(program: str, words: list[Word]) -> Install | None:
    plain, options = _split(words, _PIP_VALUES)
    match [program, *(word.text for word in plain)]:
        case ["uv", "pip", *_]:
            return _pip([word for word in words if word is not plain[0]])
        case ["uv", "tool", "install", *_]:
            return _with_options(plain[2:], options)
        case ["uv", "add", *_]:
            install = _with_options(plain[1:], options)
        case ["uv", "sync" | "lock" | "build", *_]:
            install = _with_options([], options)
        case ["uv", "venv" | "init", *_]:
            return _with_options([], options)
        case ["uv", "run", _, *_]:
            install = _with_options([], _before(plain[1], options))
        case ["uvx", _, *_]:
            return _tool(plain[0], options)
        case ["uv", "tool", "run", _, *_]:
            return _tool(plain[2], options)
        case _:
            return None
    install.takes_project = True
    return install


def _tool(tool: Word, options: list[tuple[str, Word]]) -> Install:
    options = _before(tool, options)
    if tool.text.startswith("python") or any(name == "--from" for name, _ in options):
        return _with_options([], options)
    return _with_options([tool._replace(text=tool.text.removesuffix("@latest").replace("@", "=="))], options)


def _npm(words: list[Word]) -> Install | None:
    plain, options = _split(words, _NPM_VALUES)
    if not plain or plain[0].text not in ("install", "i", "add", "ci"):
        return None
    indexes = [value.text for name, value in options if name in _INDEXES]
    return Install("npm", plain[1:], indexes=indexes, takes_project=True)


def _with_options(packages: list[Word], options: list[tuple[str, Word]]) -> Install:
    def values(names: set[str]) -> list[Word]:
        return [value for name, value in options if name in names]

    return Install(
        "pip",
        [*packages, *values(_EXTRAS)],
        files=[word.text for word in values(_FILES)],
        indexes=[word.text for word in values(_INDEXES | {"-f", "--find-links"})],
        pythons=values(_PYTHONS),
    )


def _before(program: Word, options: list[tuple[str, Word]]) -> list[tuple[str, Word]]:
    """Returns uv's own options. Those after the program are the program's."""
    return [(name, value) for name, value in options if value.span < program.span]


def _split(words: list[Word], with_value: set[str]) -> tuple[list[Word], list[tuple[str, Word]]]:
    """Returns the words that are no options, and the options that have a value."""
    plain, options = [], []
    rest = iter(words)
    for word in rest:
        name, equals, value = word.text.partition("=")
        if not name.startswith("-"):
            plain.append(word)
        elif equals:
            span = Span(word.span.start + len(name) + 1, word.span.end)
            options.append((name, Word(value, word.written.partition("=")[2], span)))
        elif name in with_value and (following := next(rest, None)):
            options.append((name, following))
    return plain, options
