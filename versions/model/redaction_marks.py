"""Keeps apart what differed before a redaction starred it out.

A task, harness, condition or agent whose own text was changed gains the key `redacted`, a hash of what it was.
"""

from collections.abc import Iterable
from typing import Any

from versions.files.objects import Objects, canonical, digest

STARS = "*" * 6  # no redacted text is shorter


def mark_unmarked(objects: Objects, document: str, parts: Iterable[Any]) -> None:
    """The first release left no such key, so what it starred is taken to be unlike any other document's."""
    if objects.successor(document) != document:
        for number, part in enumerate(parts):
            if "redacted" not in part and STARS.encode() in canonical(part):
                part["redacted"] = digest(canonical([document, number]))
