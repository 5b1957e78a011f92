"""The result of an import: how many tasks were written, which were skipped, and notes on the rest."""

from typing import NotRequired, TypedDict


class Skipped(TypedDict):
    task: str
    commit: NotRequired[str]
    reason: str


class Note(TypedDict):
    task: str
    note: str  # how the task differs from the original


class Imported(TypedDict):
    imported: int
    skipped: list[Skipped]
    notes: NotRequired[list[Note]]
