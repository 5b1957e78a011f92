"""Finds the files that a patch in git's format changes."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from versions.config.values import checked_relative_path
from versions.errors import InputError

_HEADER = re.compile(r"^diff --git (.*?)\r?\n((?:(?!diff --git |@@ ).*\n){0,6})", re.MULTILINE)


class Changed(NamedTuple):
    before: str  # a file that is made or deleted has its one name on both sides
    after: str


def changes(patch: str, field: str) -> list[Changed]:
    """Returns each changed file's old and new path. `field` names the patch in errors."""
    found = []
    for names, details in _HEADER.findall(patch):
        if re.search(r"^Binary files ", details, re.MULTILINE):
            raise InputError(f"its `{field}` changes a binary file, and lacks the content")
        moved = re.findall(r"^(?:rename|copy) (?:from|to) (.*?)\r?$", details, re.MULTILINE)
        try:
            if len(moved) == 2:
                before, after = map(_unquoted, moved)
            else:  # the header has one name twice, which may hold spaces
                before = after = _unquoted(names[: len(names) // 2]).removeprefix("a/")
            found.append(Changed(checked_relative_path(before), checked_relative_path(after)))
        except ValueError:
            raise InputError(f"its `{field}` names a file outside the repository, or not in UTF-8") from None
    if not found:
        raise InputError(f"its `{field}` is not a patch in git's format")
    return found


def touched(patch: str, field: str) -> list[str]:
    return list(dict.fromkeys(path for changed in changes(patch, field) for path in changed))


def hunks(patch: str, paths: Collection[str]) -> Iterator[list[str]]:
    """Yields the lines of each hunk that changes one of these files. A line begins with `+`, `-` or a space."""
    for part in re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        if part.partition(" ")[0].removeprefix("a/") in paths:
            yield from map(str.splitlines, re.split(r"^@@ .*\n", part, flags=re.MULTILINE)[1:])


def _unquoted(name: str) -> str:
    """Undoes git's C-style quoting of an unusual name, which has an octal escape for each byte."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
