"""Shortens a failing test's message to the lines that show the expected and actual values."""

import re
import textwrap

from versions.text import without_colours

MAX_LINES, MAX_CHARACTERS = 12, 700
_PYTEST = re.compile(r"^E(?: {3}(.*)|)$", re.M)
_PYTHON_FRAME = re.compile(r'^ *File ".*", line \d+.*\n(?: {4}.*\n)*', re.M)
_TAP_FIELD = re.compile(r"^(\w+):(?: [|>]-?$|(?= )|$) ?", re.M)
_STACK = re.compile(
    r"\s*(at (.*:\d+:\d+\)?( \{)?|.*\((<anonymous>|index \d+)\))|❯ .*:\d+:\d+|Use -v to get more diff)"
)


def summarize(message: str) -> str:
    """Returns a few lines. The message is free text, so this only chooses what to show first."""
    message = without_colours(message)
    if marked := _PYTEST.findall(message):
        message = "\n".join(marked)
    elif frames := list(_PYTHON_FRAME.finditer(message)):
        message = message[frames[-1].end() :] or message
    else:
        message = _from_tap(message) or message
    lines = [line for line in message.splitlines() if line.strip() and not _STACK.fullmatch(line)]
    whole = textwrap.dedent("\n".join(lines))
    brief = "\n".join(whole.split("\n")[:MAX_LINES])[:MAX_CHARACTERS]
    return brief if brief == whole else f"{brief} …"


def _from_tap(message: str) -> str:
    """Returns the error, expected and actual fields of the YAML under a TAP result."""
    _, *parts = _TAP_FIELD.split(message)
    fields = {
        name: textwrap.dedent(value).strip() for name, value in zip(parts[::2], parts[1::2], strict=True)
    }
    if not fields.keys() & {"duration_ms", "operator"}:
        return ""
    said = fields.get("error") or fields.get("message") or ""
    values = [f"{name}: {fields[name]}" for name in ("expected", "actual") if name in fields]
    has_diff = "+ actual - expected" in said
    return said if has_diff else "\n".join([*values, said])
