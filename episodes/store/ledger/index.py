"""A SQLite index of the ledger. It catches up on demand, and is rebuilt if it is stale or corrupt."""

import contextlib
import fcntl
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from episodes.store.ledger import chain, tables
from episodes.store.ledger.chain import Head, Ledger
from versions.errors import Damaged
from versions.files.objects import digest

_BATCH = 20_000  # records per transaction, so that a rebuild can be interrupted and go on


class _Inconsistent(Damaged):
    """A record doesn't fit the index. The ledger is at fault only if it doesn't fit a rebuilt one either."""


_FAULTS = (sqlite3.Error, orjson.JSONDecodeError, UnicodeDecodeError, _Inconsistent)
_GARBLED = ("Could not decode", "unsupported file format", "no such table", "no such column", "no such index")


def _is_corruption(error: Exception) -> bool:
    if not isinstance(error, sqlite3.Error):
        return not isinstance(error, OSError)
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith(_GARBLED)


class Index:
    def __init__(self, ledger: Ledger, cache: Path) -> None:
        self._ledger = ledger
        self._path = cache / f"index-{tables.SCHEMA_NUMBER}.sqlite"
        self._local = threading.local()

    @property
    def _db(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            self.sync()
        return self._local.db  # type: ignore[no-any-return]

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self._query_with_retry(lambda: self._db.execute(sql, parameters).fetchall())

    def docs(self, sql: str, *parameters: Any) -> list[Any]:
        return self._query_with_retry(
            lambda: [orjson.loads(row[0]) for row in self._db.execute(sql, parameters)]
        )

    def each(self, sql: str, *parameters: Any) -> Iterator[Any]:
        """Yields documents one by one.
        `sql` selects `seq, doc` by rising `seq`, to resume after a rebuild."""
        last = 0

        def rest() -> Iterator[Any]:
            nonlocal last
            for seq, doc in self._db.execute(sql, parameters):
                if seq > last:
                    yield orjson.loads(doc)
                    last = seq

        try:
            yield from rest()
        except _FAULTS as error:
            self._rebuild_if_corrupt(error)
            yield from rest()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Until the block ends, this thread's queries see the index as it is now."""
        self.sync()
        self._db.execute("BEGIN")
        try:
            # A transaction takes its snapshot at the first read.
            [(self._local.held_at,)] = self._db.execute("SELECT seq FROM position")
            yield
        finally:
            self._local.__dict__.pop("held_at", None)
            self._local.__dict__.pop("db").close()  # it may be a stand-in in memory by now

    def after_fork(self) -> None:
        """Builds a private index of the same snapshot, in a child that was forked within `snapshot`."""
        self._parents_db = self._local.db  # SQLite must neither use it here nor close it
        self._reopen(in_memory=True)

    def sync(self) -> None:
        try:
            self._catch_up(in_memory=False)
        except (*_FAULTS, OSError) as error:
            if _is_corruption(error):
                self._rebuild_if_corrupt(error)
            else:  # a full or read-only disk must not keep the store from opening
                self._reopen(in_memory=True)

    def _query_with_retry[T](self, query: Callable[[], T]) -> T:
        try:
            return query()
        except _FAULTS as error:
            self._rebuild_if_corrupt(error)
            return query()

    def _rebuild_if_corrupt(self, error: Exception) -> None:
        """Builds the index again if `error` shows it to be corrupt, and raises `error` if not."""
        if not _is_corruption(error):
            raise error
        try:
            self._remove_file()
            self._reopen(in_memory=hasattr(self._local, "held_at"))
        except (sqlite3.Error, OSError):
            self._reopen(in_memory=True)

    def _remove_file(self) -> None:
        """Removes the file that this thread has open, unless another has put a new one there already."""
        with self._locked(), contextlib.suppress(FileNotFoundError):
            if self._path.stat().st_ino == getattr(self._local, "inode", None):
                for stale in self._path.parent.glob(f"{self._path.name}*"):
                    stale.unlink()

    def _reopen(self, in_memory: bool) -> None:
        self._local.__dict__.pop("db", None)  # not closed, as `each` may still be reading from it
        self._catch_up(in_memory)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._path.parent.mkdir(0o700, exist_ok=True)
        with open(self._path.parent / "index.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _connect(self, in_memory: bool) -> None:
        with contextlib.ExitStack() as stack:
            if not in_memory:
                # SQLite's busy timeout doesn't cover two processes switching a new file to WAL at once.
                stack.enter_context(self._locked())
            db = self._local.db = sqlite3.connect(
                ":memory:" if in_memory else self._path, 300, isolation_level=None
            )
            self._local.inode = None if in_memory else self._path.stat().st_ino
            db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-16000")
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'position'").fetchone():
                db.executescript(f"BEGIN; {tables.SCHEMA} COMMIT")

    def _catch_up(self, in_memory: bool) -> None:
        if not hasattr(self._local, "db"):
            self._connect(in_memory or not self._ledger.path.parent.is_dir())
        db: sqlite3.Connection = self._local.db
        while not db.in_transaction and self._behind(db):  # a transaction keeps its snapshot
            db.execute("BEGIN IMMEDIATE")
            with db:
                self._apply_batch(db)

    def _position(self, db: sqlite3.Connection) -> tuple[int, Head] | None:
        """Returns the offset and head up to which the index is true, or None if the ledger is another one."""
        match db.execute("SELECT start, seq, hash FROM position").fetchall():
            case [(int(start), int(seq), str(last))] if start >= 0:
                pass
            case _:
                raise _Inconsistent("the index has lost its place in the ledger")
        if seq == 0:
            return 0, chain.ORIGIN
        line = next(self._ledger.lines(start), b"")
        return (start + len(line), Head(seq, last)) if digest(line[:-1]) == last else None

    def _behind(self, db: sqlite3.Connection) -> bool:
        position = self._position(db)
        if position and position[1].seq == getattr(self._local, "held_at", None):
            return False
        return position is None or next(self._ledger.lines(position[0]), b"").endswith(b"\n")

    def _apply_batch(self, db: sqlite3.Connection) -> None:
        if (position := self._position(db)) is None:
            tables.clear(db)
            return
        offset, head = position
        writer = tables.Writer(db)
        start = None
        batch = min(_BATCH, getattr(self._local, "held_at", head.seq + _BATCH) - head.seq)
        for _, line in zip(range(batch), self._ledger.lines(offset), strict=False):
            if line.endswith(b"\n"):
                head = chain.follow(head, line[:-1])
                try:
                    writer.apply(orjson.loads(line))
                except (
                    KeyError,
                    TypeError,
                    ValueError,
                    sqlite3.IntegrityError,
                    sqlite3.ProgrammingError,
                ) as error:
                    raise _Inconsistent(f"record {head.seq} makes no sense: {error!r}") from None
                start, offset = offset, offset + len(line)
        try:
            writer.flush()
        except (KeyError, TypeError, OverflowError, sqlite3.ProgrammingError) as error:
            raise _Inconsistent(f"a run before record {head.seq + 1} makes no sense: {error!r}") from None
        if start is not None:
            db.execute("UPDATE position SET start = ?, seq = ?, hash = ?", (start, *head))
