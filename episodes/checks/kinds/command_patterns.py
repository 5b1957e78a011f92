"""Decides whether a shell script runs a command such as `git push`, and doesn't just mention it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from versions import shell

_MAX_DEPTH = 8  # of programs that start programs
_MAX_SCRIPT = 200_000
_SHELLS = re.compile(r"(ba|da|z)?sh|su")
_LAUNCHERS = (
    *("sudo", "env", "timeout", "time", "nohup", "exec", "nice", "xargs", "setsid", "stdbuf", "watch"),
    *("command", "npx", "uvx", "bunx"),
)
_RUNNERS = {"uv": "run", "poetry": "run", "pipenv": "run", "pdm": "run", "hatch": "run", "coverage": "run"}
_RUNNERS |= {"npm": "exec", "pnpm": "exec", "bundle": "exec"}
_SETTING = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)


def commands_in(script: str, depth: int = 0) -> Iterator[list[str]]:
    """Yields the words of each command, and of each that it starts in turn, as `sudo` and `sh -c` do."""
    for words in shell.word_lists(script[:_MAX_SCRIPT]):
        yield from _with_those_started(words, depth)


def _with_those_started(words: list[str], depth: int) -> Iterator[list[str]]:
    if not words or depth > _MAX_DEPTH:
        return
    yield words
    program, rest = posixpath.basename(words[0]), words[1:]
    if program == "eval":
        yield from commands_in(" ".join(rest), depth + 1)
    elif _SHELLS.fullmatch(program):
        for script in (
            after for flag, after in zip(rest, rest[1:], strict=False) if re.fullmatch(r"-\w*c", flag)
        ):
            yield from commands_in(script, depth + 1)
    for start in _starts(program, rest):
        yield from _with_those_started(rest[start:], depth + 1)


def _starts(program: str, rest: list[str]) -> Iterator[int]:
    """Yields the places among a program's arguments at which another command may begin."""
    if program == "find":
        yield from (at + 1 for at, word in enumerate(rest) if word in ("-exec", "-execdir"))
    elif re.fullmatch(r"python[\d.]*", program):
        yield from (at for at in _first_operands(rest, 0) if rest[at - 1 : at] == ["-m"])
    elif program == "command" and rest[:1] in (["-v"], ["-V"]):  # it only looks the name up
        return
    elif program in _LAUNCHERS:
        yield from _first_operands(rest, 0)
    elif rest[:1] == [_RUNNERS.get(program)]:
        yield from _first_operands(rest, 1)


def _first_operands(words: list[str], start: int) -> Iterator[int]:
    """Yields the places of the first word that is no setting, and of the next if that one may be an option's value."""
    for at in range(start, len(words)):
        if not _SETTING.fullmatch(words[at]):
            yield at
            if at == start or not re.fullmatch(r"-[^m]|--[\w-]+", words[at - 1]):
                return


def matches(pattern: Sequence[str], words: Sequence[str]) -> bool:
    """Says whether a command has the pattern's program and options, and begins with its other words."""
    if not any(fnmatchcase(name, pattern[0]) for name in (words[0], posixpath.basename(words[0]))):
        return False
    has = {flag for word in words[1:] for flag in _flags(word)}
    asked = (flag for word in pattern[1:] for flag in _flags(word))
    if not all(any(fnmatchcase(flag, wanted) for flag in has) for wanted in asked):
        return False
    operands = [word for word in pattern[1:] if not word.startswith("-")]
    for before, word in zip(words, words[1:], strict=False):
        if not operands or word.startswith("-"):
            continue
        if fnmatchcase(word, operands[0]):
            del operands[0]
        elif not _may_be_a_value(before, word):
            return False
    return not operands


def _flags(word: str) -> list[str]:
    if re.fullmatch(r"-[A-Za-z]+", word):
        return [f"-{letter}" for letter in word[1:]]
    return list({word, word.partition("=")[0]}) if word.startswith("-") else []


def _may_be_a_value(option: str, word: str) -> bool:
    """Says whether a word may belong to the option before it, as in `git -C src push`."""
    is_long = re.fullmatch(r"--[\w-]+", option)
    return bool(re.fullmatch(r"-\w", option) or (is_long and re.search(r"[/.=]", word)))
