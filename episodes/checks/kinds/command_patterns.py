"""Decides whether a shell script runs a command such as `git push`, and doesn't just mention it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from versions import shell

_MAX_DEPTH = 8  # of programs that start programs
_MAX_SCRIPT = 200_000
_SHELLS = re.compile(r"(ba|da|z)?sh|su")
_UV = "-p -w --with --with-requirements --python --directory --project --package --extra --group --env-file --from"
# The programs that start another, each with those of its options that take the next word as their value.
_LAUNCHERS = {
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group",
    "env": "-u -C --unset --chdir",
    "timeout": "-s -k --signal --kill-after",
    "xargs": "-a -d -E -I -L -n -P -s",
    "stdbuf": "-i -o -e",
    "npx": "-p --package",
    "uvx": _UV,
    **dict.fromkeys(("time", "nohup", "exec", "nice", "setsid", "watch", "command", "bunx"), ""),
}
# Those that do so after a word such as `run`.
_RUNNERS = {
    "uv": _UV,
    "poetry": "-C -P --directory --project",
    "coverage": "--source --include --omit --rcfile",
    **dict.fromkeys(("pipenv", "pdm", "hatch", "bundle"), ""),
    **dict.fromkeys(("npm", "pnpm"), "-C -w --prefix --workspace --filter"),
}
_VALUED = _RUNNERS | {"git": "-C -c --git-dir --work-tree --namespace", "python": "-W -X"}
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
            after for flag, after in zip(rest, rest[1:], strict=False) if re.fullmatch(r"-\w*c\w*", flag)
        ):
            yield from commands_in(script, depth + 1)
    for start in _starts(program, rest):
        yield from _with_those_started(rest[start:], depth + 1)


def _starts(program: str, rest: list[str]) -> Iterator[int]:
    """Yields the places among a program's arguments at which another command may begin."""
    if program == "find":
        yield from (at + 1 for at, word in enumerate(rest) if word in ("-exec", "-execdir"))
    elif re.fullmatch(r"python[\d.]*", program):
        at = _first_operand(rest, 0, _VALUED["python"])
        yield from [at] if rest[at - 1 : at] == ["-m"] else ()
    elif program == "command" and rest[:1] in (["-v"], ["-V"]):  # it only looks the name up
        return
    elif program in _LAUNCHERS:
        yield _first_operand(rest, 0, _LAUNCHERS[program])
    elif program in _RUNNERS:
        at = _first_operand(rest, 0, _RUNNERS[program])
        if rest[at : at + 1] == ["exec" if program in ("npm", "pnpm", "bundle") else "run"]:
            yield _first_operand(rest, at + 1, _RUNNERS[program])


def _first_operand(words: list[str], at: int, valued: str) -> int:
    """Returns the place of the first word from `at` on that is neither a setting nor an option's value."""
    while at < len(words) and _SETTING.fullmatch(words[at]):
        at += 2 if words[at] in valued.split() else 1
    return at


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
        elif not (_is_a_file(operands[0]) or _may_be_a_value(posixpath.basename(words[0]), before, word)):
            return False
    return not operands


def _flags(word: str) -> list[str]:
    if re.fullmatch(r"-[A-Za-z]+", word):
        return [f"-{letter}" for letter in word[1:]]
    return list({word, word.partition("=")[0]}) if word.startswith("-") else []


def _is_a_file(pattern: str) -> bool:
    """Says whether a pattern's word names a file, which may stand anywhere, and not a subcommand."""
    return bool(set(pattern) & set("./*?"))


def _may_be_a_value(program: str, option: str, word: str) -> bool:
    """Says whether a word may belong to the option before it, as in `git -C src push`."""
    if program in _VALUED:
        return option in _VALUED[program].split()
    is_long = re.fullmatch(r"--[\w-]+", option)
    return bool(re.fullmatch(r"-\w", option) or (is_long and re.search(r"[/.=]", word)))
