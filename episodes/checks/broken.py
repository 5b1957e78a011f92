"""Signs in a check's output that the check is at fault. An agent can print them too: see `grade`."""

import re

_RUNNERS = r"pytest|py\.test|python[\d.]*|node|npm|npx|jest|vitest|mocha|go|cargo|make"


def sign(output: str, exit_code: int | None, hidden: str, own_path: bool) -> tuple[str, str] | None:
    """Returns what is wrong, and the text that shows it.

    With `own_path`, a program may be the agent's to supply.
    """
    file = rf"{re.escape(hidden)}/[^\s:\"]+"
    program = _RUNNERS if own_path else r"[\w.+-]+"
    signs = [
        ("its test runner is not installed", r"^\S+: No module named (pytest|nose2|tox|coverage)$"),
        ("a hidden file that it names is missing", rf"(?:can't open file '|cannot open |file or directory not found: )({file})"),
        ("a hidden file has a syntax error", rf'File "({file})", line \d+\n(?:.*\n){{0,3}}?(?:E +)?(?:Syntax|Indentation|Tab)Error'),
        ("a hidden file has a syntax error", rf"({file}):\d+\n(?:.*\n){{0,4}}?(?:# )?SyntaxError: (?:Unexpected|Invalid|missing)(?!.*JSON)"),
        ("a hidden file has a syntax error", rf"^({file}):(?: line)?[ \d:]+ [Ss]yntax error"),
    ]  # fmt: skip
    if exit_code in (126, 127):
        missing = (
            rf": ({program}|{file}): (?:(?:command )?not found|Permission denied|No such file or directory)$"
        )
        signs.append(("a program that it runs is missing or not executable", missing))
    for what, pattern in signs:
        if match := re.search(pattern, output, re.M):
            return what, match[1]
    return None
