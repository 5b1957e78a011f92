"""Drafts a task's prompt from a commit message, leaving out code that would give the solution away."""

import re

_DRAFT = "(This prompt is a draft, made from the message of a commit.)"
_SHORTEST_QUOTE = 16
_EXPRESSION = re.compile(r"\b[\w.]+(?:[(\[][^\s`]{0,200}?[)\]][\w.]*){2,}(?<![.])")  # such as a.b().c()
_CODE_BLOCK = re.compile(r"^ *```.*?(^ *```[^\n]*$|\Z)", re.M | re.S)
_BOOKKEEPING = re.compile(
    r"\s*([\w-]+-(by|id|on|to): .*|Merge (pull request|branch|remote).*|\(cherry picked from .*|-{3,}"
    r"|((fix|close|resolve|ref)\w*:? *)?(#\d+|https?://\S+)[ ,.]*)",
    re.I,
)


def subject(message: str) -> str:
    return next(iter(_lines(message)), "")


def draft(message: str, added_code: set[str]) -> str | None:
    """Returns the prompt, or None if nothing is left of the message once the quoted code is removed."""
    lines = [_unquoted(line, added_code) for line in _lines(message) if not _is_code(line, added_code)]
    if not (text := re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()):
        return None
    return f"Make this change to the project in the current folder. Its existing tests should still pass.\n\n{text}\n\n{_DRAFT}\n"


def with_interface(prompt: str, items: list[str]) -> str:
    """Adds what the tests rely on to a drafted prompt."""
    listed = "".join(f"- {item}\n" for item in items)
    return prompt.replace(_DRAFT, f"The tests rely on these:\n{listed}\n{_DRAFT}") if items else prompt


def _is_code(line: str, added_code: set[str]) -> bool:
    bare = line.strip().removeprefix("+").strip("` \t")
    return bool(bare) and bare in added_code


def _unquoted(line: str, added_code: set[str]) -> str:
    """Replaces quotes of the added code in a line with "[…]". Names stay, since the agent needs them."""
    pieces = [
        code
        for code in added_code
        if len(code) >= _SHORTEST_QUOTE and code in line and re.search(r"[(\[=]", code)
    ]
    pieces += [piece for piece in _EXPRESSION.findall(line) if any(piece in code for code in added_code)]
    for piece in sorted(pieces, key=len, reverse=True):
        line = line.replace(piece, "[…]")
    return line


def _lines(message: str) -> list[str]:
    lines = _CODE_BLOCK.sub("", message.replace("\r\n", "\n").replace("\0", "")).splitlines()
    kept = [re.sub(r" \(#\d+\)$", "", line.rstrip()) for line in lines if not _BOOKKEEPING.fullmatch(line)]
    return "\n".join(kept).strip().splitlines()
