"""Matches workspace paths against the glob patterns of a check's `protect`, `restore` and `leave`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [pattern.encode().split(b"/") for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def named(self, parts: list[bytes], is_link: bool = False) -> bytes | None:
        """Returns the shortest prefix of the path that a pattern matches, or None."""
        for pattern in self._patterns:
            reached = {0}  # how much of the pattern the names so far can have used
            for length, name in enumerate(parts, 1):
                for at, word in enumerate(pattern):
                    if at in reached and word == b"**":
                        reached.add(at + 1)
                reached = {
                    at + (pattern[at] != b"**" or at == len(pattern) - 1)
                    for at in reached
                    if at < len(pattern) and (name == pattern[at] or fnmatchcase(name, pattern[at]))
                }
                if len(pattern) in reached:
                    return b"/".join(parts[:length])
            if is_link and pattern[: len(parts)] == parts:  # a link on the way would supply the named path
                return b"/".join(parts)
        return None

    def is_ancestor(self, parts: list[bytes]) -> bool:
        """Says whether a folder is an ancestor of a path that a pattern matches."""
        return any(pattern[: len(parts)] == parts for pattern in self._patterns)
