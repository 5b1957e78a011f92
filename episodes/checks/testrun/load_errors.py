"""Signs in a check's output that it could not start. An agent can print them too: see `attempt.broken_checks`."""

import re
from typing import NamedTuple

_RUNNERS = r"pytest|py\.test|python[\d.]*|node|npm|npx|jest|vitest|mocha|go|cargo|make"
_NO_PROGRAM = "a program that it runs is missing or not executable"
_CANNOT_RUN = r"(?:command )?not found|Permission denied|No such file or directory"
_STARTER = r"(?:\S+: (?:line )?\d+|\S*(?:sh|env|make(?:\[\d+\])?|timeout|xargs))"  # how its message begins
# These are as often the fault of the work, so they mean something only if the solution meets them.
_SHARED = [
    (_NO_PROGRAM, rf"^{_STARTER}: (.+?): (?:{_CANNOT_RUN}|bad interpreter.*|cannot execute.*|Exec format error)$"),
    ("a module that it needs is not installed", r"(?:No module named|Cannot find (?:module|package)) '?([\w@./-]+)"),
    ("a script that it runs is missing", r"(?:can't open file '|: \d+: cannot open |Missing script: \"?|No rule to make target ')([^\s:'\"]+)"),
    ("its test runner doesn't accept its arguments", r"(?:error: unrecognized arguments|ERROR: file or directory not found): (.+)"),
]  # fmt: skip


class Sign(NamedTuple):
    what: str  # is wrong, in Coldbench's own words
    shown_by: str


def signs(output: str, exit_code: int | None, hidden: str) -> list[Sign]:
    """Returns every sign, whatever the exit code: a script may go on after a fault, and end as it likes."""
    patterns = [*_of_the_task(hidden), *_SHARED]
    found = [
        Sign(what, match[1]) for what, pattern in patterns for match in re.finditer(pattern, output, re.M)
    ]
    return found or ([Sign(_NO_PROGRAM, str(exit_code))] if exit_code in (126, 127) else [])


def sure_sign(output: str, exit_code: int | None, hidden: str, own_path: bool) -> Sign | None:
    """Returns the first sign that can't be the fault of the work.

    With `own_path`, a program may be the agent's to supply.
    """
    patterns = _of_the_task(hidden)
    if exit_code in (126, 127):
        program = _RUNNERS if own_path else r"[\w.+-]+"
        patterns.append((_NO_PROGRAM, rf": ({program}|{_file_in(hidden)}): (?:{_CANNOT_RUN})$"))
    for what, pattern in patterns:
        if match := re.search(pattern, output, re.M):
            return Sign(what, match[1])
    return None


def _file_in(hidden: str) -> str:
    return rf"{re.escape(hidden)}/[^\s:\"]+"


def _of_the_task(hidden: str) -> list[tuple[str, str]]:
    file = _file_in(hidden)
    return [
        ("its test runner is not installed", r"^\S+: No module named (pytest|nose2|tox|coverage)$"),
        ("a hidden file that it names is missing", rf"(?:can't open file '|cannot open |file or directory not found: )({file})"),
        ("a hidden file has a syntax error", rf'File "({file})", line \d+\n(?:.*\n){{0,3}}?(?:E +)?(?:Syntax|Indentation|Tab)Error'),
        ("a hidden file has a syntax error", rf"({file}):\d+\n(?:.*\n){{0,4}}?(?:# )?SyntaxError: (?:Unexpected|Invalid|missing)(?!.*JSON)"),
        ("a hidden file has a syntax error", rf"^({file}):(?: line)?[ \d:]+ [Ss]yntax error"),
    ]  # fmt: skip
