"""A full-text index of runs, in a cache of its own that is filled when someone searches."""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from typing import NamedTuple

from episodes.records.run import Run
from episodes.store import Store, runs

_TURN_S = 3  # how long one search may hold the write lock
_PAUSE_S = 0.12  # between batches: longer than a waiting SQLite sleeps
_SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(public, private, content='');
CREATE TABLE IF NOT EXISTS known (seq INTEGER PRIMARY KEY, id TEXT);
"""


class Matches(NamedTuple):
    runs: list[int]  # the `seq` of each
    unread: int  # runs that are not in the index yet


class Text(NamedTuple):
    public: str
    private: str  # searched only when that is asked for


def matching(
    store: Store, query: str, text_of: Callable[[Run], Text], in_private: bool, patience_s: float
) -> Matches:
    """Returns the runs whose text has every word of the query. It indexes new runs for up to `patience_s`."""
    try:
        return _search(
            store, str(store.root / "cache/search-3.sqlite"), query, text_of, in_private, patience_s
        )
    except sqlite3.Error:  # a read-only store, or a cache that is damaged or belongs to another ledger
        with contextlib.suppress(OSError):
            (store.root / "cache/search-3.sqlite").unlink()
        return _search(store, ":memory:", query, text_of, in_private, patience_s)


def _search(
    store: Store, path: str, query: str, text_of: Callable[[Run], Text], in_private: bool, patience_s: float
) -> Matches:
    finished = dict(store.index.rows("SELECT seq, id FROM runs WHERE state = 'graded'"))
    deadline = time.monotonic() + patience_s
    with contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        db.executescript(_SCHEMA)
        while (unread := _fill(store, db, finished, text_of)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
        words = query.replace("\0", " ").replace('"', " ").split() or [""]
        phrases = (f'{"" if in_private else "public : "}"{word}"*' for word in words[:20])
        found = db.execute("SELECT rowid FROM words WHERE words MATCH ?", [" ".join(phrases)])
        return Matches([seq for (seq,) in found], unread)


def _fill(
    store: Store, db: sqlite3.Connection, finished: dict[int, str], text_of: Callable[[Run], Text]
) -> int:
    """Indexes one batch of the newest unindexed runs. Returns how many are left."""
    db.execute("BEGIN IMMEDIATE")
    known = dict(db.execute("SELECT seq, id FROM known"))
    if any(finished.get(seq, run) != run for seq, run in known.items()):
        raise sqlite3.DatabaseError
    waiting, deadline = sorted(finished.keys() - known.keys()), time.monotonic() + _TURN_S
    while waiting and time.monotonic() < deadline:
        run = runs.at(store, waiting.pop())
        db.execute("INSERT INTO words (rowid, public, private) VALUES (?, ?, ?)", (run["seq"], *text_of(run)))
        db.execute("INSERT INTO known VALUES (?, ?)", (run["seq"], run["run"]))
    db.execute("COMMIT")
    return len(waiting)
