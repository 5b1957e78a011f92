"""An index of every three characters in each run's text, in a cache of its own that is filled when someone searches.

So a search finds any part of a word, and needs no spaces between words.
"""

import contextlib
import re
import sqlite3
import time
import unicodedata
from collections.abc import Callable
from itertools import batched
from typing import NamedTuple

from episodes.records.run import Run
from episodes.store import Store, runs
from versions.errors import HostError, InputError

MAX_TERMS, MAX_QUERY = 20, 1000
_FILE = "cache/search-4.sqlite"  # a new shape takes a new number
_TURN_S = 3  # how long one search may hold the write lock
_PAUSE_S = 0.12  # between batches: longer than a waiting SQLite sleeps
# A table with no content can't forget a row, so a run that is revised gets a new entry and `known` drops the old.
_SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(public, private, content='', tokenize='trigram case_sensitive 1');
CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING fts5vocab(texts, row);
CREATE TABLE IF NOT EXISTS known (entry INTEGER PRIMARY KEY AUTOINCREMENT, seq UNIQUE, id, revisions);
"""
_TERM = re.compile(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)')
_ACCENTS = re.compile(r"[\u0300-\u036f]")


class Matches(NamedTuple):
    runs: list[int]  # the `seq` of each
    unread: int  # runs that are not in the index yet


class Text(NamedTuple):
    public: str
    private: str  # searched only when that is asked for


def matching(
    store: Store, query: str, text_of: Callable[[Run], Text], in_private: bool, patience_s: float
) -> Matches:
    """Returns the runs whose text has each word and quoted phrase. It indexes new runs for up to `patience_s`."""
    terms = {term for phrase, word in _TERM.findall(query) if (term := _folded(phrase or word))}
    if len(terms) > MAX_TERMS or len(query) > MAX_QUERY:
        raise InputError(f"a search takes up to {MAX_TERMS} words or phrases, and {MAX_QUERY:,} characters")
    if sqlite3.sqlite_version_info < (3, 34):
        raise HostError(f"search needs SQLite 3.34 or later, and this Python has {sqlite3.sqlite_version}")
    try:
        return _search(store, str(store.root / _FILE), terms, text_of, in_private, patience_s)
    except sqlite3.Error:  # a read-only store, or a cache that is damaged or belongs to another ledger
        with contextlib.suppress(OSError):
            (store.root / _FILE).unlink()
        return _search(store, ":memory:", terms, text_of, in_private, patience_s)


def _folded(text: str) -> str:
    """Returns text without the differences that a search overlooks: case, accents, width and spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return " ".join(text.casefold().replace("\0", " ").split())


def _search(
    store: Store,
    path: str,
    terms: set[str],
    text_of: Callable[[Run], Text],
    in_private: bool,
    patience_s: float,
) -> Matches:
    sql = "SELECT seq, id, (SELECT count(*) FROM revisions WHERE run = +id) FROM runs WHERE state = 'graded'"
    finished = {seq: (run, revisions) for seq, run, revisions in store.index.rows(sql)}
    deadline = time.monotonic() + patience_s
    with contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        db.executescript(_SCHEMA)
        while (unread := _fill(store, db, finished, text_of)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
        each = [_with_term(db, term, in_private) for term in terms]
        return Matches(sorted(set.intersection(*each)) if each else [], unread)


def _with_term(db: sqlite3.Connection, term: str, in_private: bool) -> set[int]:
    """Returns the `seq` of each run that has a term. A short one is found by the trigrams that begin with it."""
    spellings = [term]
    if len(term) < 3:
        sql = "SELECT term FROM trigrams WHERE term >= ? AND term <= ?"
        spellings = [trigram for (trigram,) in db.execute(sql, (term, term + "\U0010ffff" * 2))]
    found = set[int]()
    for batch in batched(spellings, 100):
        either = " OR ".join('"{}"'.format(each.replace('"', '""')) for each in batch)
        sql = "SELECT seq FROM known WHERE entry IN (SELECT rowid FROM texts WHERE texts MATCH ?)"
        found.update(seq for (seq,) in db.execute(sql, [either if in_private else f"public : ({either})"]))
    return found


def _fill(
    store: Store, db: sqlite3.Connection, finished: dict[int, tuple[str, int]], text_of: Callable[[Run], Text]
) -> int:
    """Indexes one batch of the newest runs that are new or revised. Returns how many are left."""
    db.execute("BEGIN IMMEDIATE")
    known = {
        seq: (run, revisions) for seq, run, revisions in db.execute("SELECT seq, id, revisions FROM known")
    }
    if any(seq in finished and finished[seq][0] != run for seq, (run, _) in known.items()):
        raise sqlite3.DatabaseError
    waiting = sorted(seq for seq in finished if known.get(seq) != finished[seq])
    deadline = time.monotonic() + _TURN_S
    while waiting and time.monotonic() < deadline:
        seq = waiting.pop()
        entry = db.execute("REPLACE INTO known VALUES (NULL, ?, ?, ?)", (seq, *finished[seq])).lastrowid
        # With two spaces after it, even the last character begins a trigram.
        texts = (f"{_folded(text)}  " for text in text_of(runs.at(store, seq)))
        db.execute("INSERT INTO texts (rowid, public, private) VALUES (?, ?, ?)", (entry, *texts))
    db.execute("COMMIT")
    return len(waiting)
