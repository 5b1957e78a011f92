"""The result of an import: how many tasks were written, which were skipped, and notes on the rest."""

from collections import Counter
from typing import NotRequired, TypedDict


class Skipped(TypedDict):
    task: str
    commit: NotRequired[str]
    reason: str  # what tasks may have in common, and then this task's details after a colon


class Note(TypedDict):
    task: str
    note: str  # how the task differs from the original


class Imported(TypedDict):
    imported: int
    skipped: list[Skipped]
    notes: NotRequired[list[Note]]


def totals(skipped: list[Skipped]) -> dict[str, int]:
    """Returns how many tasks were skipped for each reason, without its details, most first."""
    return dict(Counter(entry["reason"].partition(": ")[0] for entry in skipped).most_common())
