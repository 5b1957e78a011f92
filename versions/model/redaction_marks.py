"""Keeps parts of a version distinct after a redaction has replaced their differing text with asterisks.

A task, harness, condition or agent whose own text was changed gains the key `redacted`, a hash of the
original.
"""

from collections.abc import Iterable
from typing import Any

from versions.files.objects import Objects, canonical, digest

STARS = "*" * 6  # no redacted text is shorter


def mark_unmarked(objects: Objects, document: str, parts: Iterable[Any]) -> None:
    """Adds a unique `redacted` key to each redacted part that lacks one, as the first release wrote none."""
    if objects.successor(document) != document:
        for number, part in enumerate(parts):
            if "redacted" not in part and STARS.encode() in canonical(part):
                part["redacted"] = digest(canonical([document, number]))
