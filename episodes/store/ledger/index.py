"""A SQLite cache of the ledger. It catches up when asked, and starts again when it doesn't match."""

import contextlib
import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from episodes.store.ledger import chain, tables
from episodes.store.ledger.chain import Head, Ledger
from versions.errors import Damaged
from versions.objects import digest

_BATCH = 20_000  # records per transaction, so that a rebuild can be interrupted and go on


class Index:
    def __init__(self, ledger: Ledger, cache: Path) -> None:
        self._ledger = ledger
        self._path = cache / f"index-{tables.SCHEMA_NUMBER}.sqlite"
        self._local = threading.local()

    @property
    def db(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            self.sync()
        return self._local.db  # type: ignore[no-any-return]

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self.db.execute(sql, parameters).fetchall()

    def docs(self, sql: str, *parameters: Any) -> list[Any]:
        return [orjson.loads(row[0]) for row in self.db.execute(sql, parameters)]

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Until the block ends, this thread's queries see the index as it is now."""
        self.sync()
        self.db.execute("BEGIN")
        try:
            self.rows("SELECT * FROM position")  # a transaction takes its snapshot at the first read
            yield
        finally:
            self.db.execute("ROLLBACK")

    def sync(self) -> None:
        try:
            self._catch_up(in_memory=False)
        except (sqlite3.Error, OSError) as first:
            self._close()
            try:
                if getattr(first, "sqlite_errorname", "") not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                    raise
                for stale in self._path.parent.glob(f"{self._path.name}*"):
                    stale.unlink()
                self._catch_up(in_memory=False)
            except (sqlite3.Error, OSError):  # a full or read-only disk must not keep the store from opening
                self._close()
                self._catch_up(in_memory=True)

    def _close(self) -> None:
        if db := self._local.__dict__.pop("db", None):
            db.close()

    def _connect(self, in_memory: bool) -> None:
        with contextlib.ExitStack() as stack:
            if not in_memory:
                self._path.parent.mkdir(exist_ok=True)
                # SQLite's busy timeout doesn't cover two processes switching a new file to WAL at once.
                fcntl.flock(stack.enter_context(open(self._path.parent / "index.lock", "a")), fcntl.LOCK_EX)
            db = self._local.db = sqlite3.connect(
                ":memory:" if in_memory else self._path, 300, isolation_level=None
            )
            db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-16000")
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'position'").fetchone():
                db.executescript(f"BEGIN; {tables.SCHEMA} COMMIT")

    def _catch_up(self, in_memory: bool) -> None:
        if not hasattr(self._local, "db"):
            self._connect(in_memory or not self._ledger.path.parent.is_dir())
        db: sqlite3.Connection = self._local.db
        while not db.in_transaction and self._behind(db):  # a caller in a transaction wants one moment
            db.execute("BEGIN IMMEDIATE")
            with db:
                self._apply_batch(db)

    def _position(self, db: sqlite3.Connection) -> tuple[int, Head] | None:
        """Returns the offset and head up to which the index is true, or None if the ledger is another one."""
        start, seq, last = db.execute("SELECT start, seq, hash FROM position").fetchone()
        if seq == 0:
            return 0, chain.ORIGIN
        line = next(self._ledger.lines(start), b"")
        return (start + len(line), Head(seq, last)) if digest(line[:-1]) == last else None

    def _behind(self, db: sqlite3.Connection) -> bool:
        position = self._position(db)
        return position is None or next(self._ledger.lines(position[0]), b"").endswith(b"\n")

    def _apply_batch(self, db: sqlite3.Connection) -> None:
        if (position := self._position(db)) is None:
            tables.clear(db)
            return
        offset, head = position
        writer = tables.Writer(db)
        start = None
        for _, line in zip(range(_BATCH), self._ledger.lines(offset), strict=False):
            if line.endswith(b"\n"):
                head = chain.follow(head, line[:-1])
                try:
                    writer.apply(orjson.loads(line))
                except (KeyError, TypeError, ValueError, sqlite3.IntegrityError) as error:
                    raise Damaged(f"record {head.seq} makes no sense: {error!r}") from None
                start, offset = offset, offset + len(line)
        writer.flush()
        if start is not None:
            db.execute("UPDATE position SET start = ?, seq = ?, hash = ?", (start, *head))
