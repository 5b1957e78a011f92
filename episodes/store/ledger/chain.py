"""Reads and appends to ledger.jsonl, a hash chain: each line has a checksum and the previous line's hash."""

import fcntl
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from versions.errors import Damaged, HostError, InputError
from versions.files.objects import digest, sync, write_all

FORMAT = 1
KINDS = frozenset(
    {"version", "roster", "build", "episode", "progress", "exclusion"}
    | {"started", "executed", "graded", "revision", "regrade", "rating", "curve"}
)
_SEAL = len(',"seal":"0123456789abcdef"}')
_START = re.compile(rb'\{"format":(\d{1,9}),"kind":"([^"]*)","seq":(\d{1,18}),"prev":"([0-9a-f]{64})"')
_KNOWN = frozenset(kind.encode() for kind in KINDS)


class Head(NamedTuple):
    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> "Head":
        if not (match := re.fullmatch(r"(\d{1,18}):([0-9a-f]{16,64})", text.strip().lower())):
            raise InputError(f"{text!r} is not a head", "give SEQ:HASH as a command printed it")
        return cls(int(match[1]), match[2])


ORIGIN = Head(0, "0" * 64)


class Unknown(HostError):
    """A record that a later release wrote."""


def encode(previous: Head, kind: str, fields: Mapping[str, object]) -> bytes:
    body = orjson.dumps(
        {"format": FORMAT, "kind": kind, "seq": previous.seq + 1, "prev": previous.hash, **fields}
    )[:-1]
    return body + _seal(body)


def _seal(body: bytes) -> bytes:
    """Returns a line's checksum field. The last line needs one, as no later `prev` covers it."""
    return b',"seal":"%s"}' % digest(body)[:16].encode()


def link(line: bytes, where: str) -> tuple[Head, str]:
    """Checks a line, and returns its own head and the hash that it gives for the line before."""
    start = _START.match(line)
    if not start or line[-_SEAL:] != _seal(line[:-_SEAL]):
        raise Damaged(f"{where} has changed since it was written")
    if int(start[1]) != FORMAT or start[2] not in _KNOWN:
        what = f"format {int(start[1])}, kind `{start[2].decode(errors='replace')}`"
        raise Unknown(f"{where} has {what}, which this release does not know", "upgrade Coldbench")
    return Head(int(start[3]), digest(line)), start[4].decode()


def follow(previous: Head, line: bytes) -> Head:
    where = f"record {previous.seq + 1}"
    head, claimed = link(line, where)
    if head.seq != previous.seq + 1:
        raise Damaged(f"{where} is missing or out of order: record {head.seq} stands in its place")
    if claimed != previous.hash:
        raise Damaged(f"{where} does not follow record {previous.seq}: one of them was rewritten")
    return head


def refuse_unless_torn(tail: bytes, where: str) -> None:
    """Raises unless an unterminated last line could be from a crash, which cuts bytes but adds none."""
    end = re.search(rb',"seal":"[0-9a-f]{16}"\}', tail)
    if end and tail[end.end() :].strip(b"\0") and end[0] == _seal(tail[: end.start()]):
        raise Damaged(f"{where} has changed since it was written: it lacks its newline")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._threads = threading.RLock()
        self._fd: int | None = None

    def lines(self, offset: int = 0) -> Iterator[bytes]:
        """Yields lines with their newlines, without a lock.
        The last lacks one if it is torn or unfinished."""
        if self.path.exists():
            with open(self.path, "rb", buffering=1 << 20) as file:
                file.seek(offset)
                for line in file:
                    yield line
                    if not line.endswith(b"\n"):
                        return

    def head(self) -> Head:
        if not self.path.exists():
            return ORIGIN
        with open(self.path, "rb") as file:
            return _end(file.fileno())[0]

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Keeps other writers out, so that a caller can look and then append. It may be nested."""
        with self._threads:
            if self._fd is not None:
                yield self._fd
                return
            self._fd = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX)
                yield self._fd
            finally:
                os.close(self._fd)
                self._fd = None

    @contextmanager
    def read_lock(self) -> Iterator[None]:
        """Takes a shared lock, which keeps writers out and needs no write access. Don't append inside it."""
        with open(self.path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    def append(self, *records: tuple[str, Mapping[str, object]]) -> Head:
        """Appends records, each a kind and its fields, and returns once they are on disk."""
        with self.locked() as fd:
            head, torn = _end(fd)
            if torn:
                self._set_aside(fd, head, torn)
            first = head == ORIGIN
            for kind, fields in records:
                line = encode(head, kind, {"at": now(), **fields})
                try:
                    write_all(fd, line + b"\n")
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(self.path)) from None
                head = Head(head.seq + 1, digest(line))
            os.fdatasync(fd)
            if first:
                sync(self.path.parent)
            return head

    def _set_aside(self, fd: int, head: Head, torn: bytes) -> None:
        refuse_unless_torn(torn, f"record {head.seq + 1}")
        aside = self.path.parent / "torn" / f"after-{head.seq}-{digest(torn)[:8]}"
        aside.parent.mkdir(0o700, exist_ok=True)
        aside.write_bytes(torn)
        sync(aside)
        os.ftruncate(fd, os.fstat(fd).st_size - len(torn))


def _end(fd: int) -> tuple[Head, bytes]:
    """Returns the head of the last whole line, and whatever follows that line."""
    size, span = os.fstat(fd).st_size, 4096
    while (
        len(parts := os.pread(fd, min(span, size), max(size - span, 0)).rsplit(b"\n", 2)) < 3 and span < size
    ):
        span *= 8
    return (link(parts[-2], "the ledger's last record")[0] if len(parts) > 1 else ORIGIN), parts[-1]
