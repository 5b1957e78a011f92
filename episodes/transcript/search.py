"""Full-text search over transcripts, in a cache of its own that is filled when someone searches."""

import contextlib
import sqlite3
import time

from episodes.store import Store, runs
from episodes.transcript import read
from versions.errors import Damaged
from versions.objects import Json

MAX_CHARACTERS = 2 << 20  # of each transcript
_SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, content='');
CREATE TABLE IF NOT EXISTS known (seq INTEGER PRIMARY KEY, id TEXT);
"""


def matching(store: Store, query: str, patience_s: float = 3) -> tuple[list[int], int]:
    """The `seq` of each run that has every word, and how many runs are still to be read."""
    finished = dict(store.index.rows("SELECT seq, id FROM runs WHERE state = 'graded'"))
    try:
        return _search(store, str(store.root / "cache/search.sqlite"), finished, query, patience_s)
    except sqlite3.Error:  # a read-only store, or a cache that is damaged or belongs to another ledger
        with contextlib.suppress(OSError):
            (store.root / "cache/search.sqlite").unlink()
        return _search(store, ":memory:", finished, query, patience_s)


def _search(
    store: Store, path: str, finished: dict[int, str], query: str, patience_s: float
) -> tuple[list[int], int]:
    with contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        db.executescript(_SCHEMA + "BEGIN IMMEDIATE")
        known = dict(db.execute("SELECT seq, id FROM known"))
        if any(finished.get(seq, run) != run for seq, run in known.items()):
            raise sqlite3.DatabaseError
        waiting, deadline = sorted(finished.keys() - known.keys()), time.monotonic() + patience_s
        while waiting and time.monotonic() < deadline:
            [run] = store.index.docs("SELECT doc FROM run_docs WHERE seq = ?", waiting.pop())
            db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (run["seq"], _text(store, run)))
            db.execute("INSERT INTO known VALUES (?, ?)", (run["seq"], run["run"]))
        db.execute("COMMIT")
        words = query.replace("\0", " ").replace('"', " ").split() or [""]
        found = db.execute(
            "SELECT rowid FROM words WHERE words MATCH ?", [" ".join(f'"{word}"*' for word in words[:20])]
        )
        return [seq for (seq,) in found], len(waiting)


def _text(store: Store, run: Json) -> str:
    try:
        events = runs.brief(read.of(store.objects, run).events(), MAX_CHARACTERS)
        return "".join(
            e.text if e.kind == "output" else f"\n{e.reasoning}\n{e.brief_arguments}\n{e.text}\n"
            for e in events
        )
    except Damaged:  # withheld from an export
        return ""
