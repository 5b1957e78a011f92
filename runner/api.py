"""Coldbench's results as flat rows: the only public Python names. docs/tables.md lists the columns.

Each function takes an episode or a version as a command would, or None for the whole store, and yields the rows
that `runner tables` writes. `store` defaults as `--store` does. A name that matches nothing raises LookupError.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from episodes.store import Store
from episodes.views.row_types import CheckRow, EventRow, RunRow, TestRow
from episodes.views.rows import Rows
from versions.errors import InputError

__all__ = ["checks", "events", "runs", "tests"]

type _Folder = str | os.PathLike[str] | None


def runs(source: str | None = None, store: _Folder = None) -> Iterator[RunRow]:
    """Yields a row for each graded run, oldest first."""
    rows = _rows(source, store)
    return (row for run in rows.runs for row in rows.of_run(run))


def checks(source: str | None = None, store: _Folder = None) -> Iterator[CheckRow]:
    """Yields a row for each check of each run."""
    rows = _rows(source, store)
    return (row for run in rows.runs for row in rows.of_checks(run))


def tests(source: str | None = None, store: _Folder = None) -> Iterator[TestRow]:
    """Yields a row for each test that a `tests` check listed."""
    rows = _rows(source, store)
    return (row for run in rows.runs for row in rows.of_tests(run))


def events(source: str | None = None, store: _Folder = None) -> Iterator[EventRow]:
    """Yields a row for each step of each transcript."""
    rows = _rows(source, store)
    return (row for run in rows.runs for row in rows.of_events(run))


def _rows(source: str | None, folder: _Folder) -> Rows:
    try:
        store = Store(None if folder is None else Path(folder))
        if not store.ledger.path.exists():
            raise LookupError(f"there is no store at {store.root}")
        return Rows(store, source)
    except InputError as error:
        raise LookupError(error.message) from None
