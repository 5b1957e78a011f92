"""Drafts a prompt from a commit's message."""

import re

_DRAFT = "(This prompt is a draft, made from the message of a commit.)"
_SHORTEST_QUOTE = 12
_CODE_BLOCK = re.compile(r"^ *```.*?(^ *```[^\n]*$|\Z)", re.M | re.S)
_BOOKKEEPING = re.compile(
    r"\s*([\w-]+-(by|id|on|to): .*|Merge (pull request|branch|remote).*|\(cherry picked from .*|-{3,}"
    r"|((fix|close|resolve|ref)\w*:? *)?(#\d+|https?://\S+)[ ,.]*)",
    re.I,
)


def subject(message: str) -> str:
    return next(iter(_lines(message)), "")


def draft(message: str, added_code: set[str]) -> str | None:
    """Returns None if the message says nothing, once what it quotes of the change is taken out."""
    quotable = [line for line in added_code if len(line) >= _SHORTEST_QUOTE]
    lines = [line for line in _lines(message) if not any(code in line for code in quotable)]
    if not (text := re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()):
        return None
    return f"Make this change to the project in the current folder. Its existing tests should still pass.\n\n{text}\n\n{_DRAFT}\n"


def _lines(message: str) -> list[str]:
    lines = _CODE_BLOCK.sub("", message.replace("\r\n", "\n").replace("\0", "")).splitlines()
    kept = [re.sub(r" \(#\d+\)$", "", line.rstrip()) for line in lines if not _BOOKKEEPING.fullmatch(line)]
    return "\n".join(kept).strip().splitlines()
