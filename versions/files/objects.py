"""The object store: files written once and named by the blake3 of their bytes."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from blake3 import blake3

from versions.errors import Damaged, Missing

type Json = dict[str, Any]

CHUNK = 1 << 20
HASH = re.compile(r"[0-9a-f]{64}")
TOMBSTONE = ".redacted"
_SYNC_EACH_UP_TO = 32  # past this, flushing the whole file system once is faster


def digest(data: bytes) -> str:
    return blake3(data).hexdigest()


_EMPTY = digest(b"")


def canonical(document: Any) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SORT_KEYS)


def withheld_name(name: str) -> str:
    """Returns a placeholder for an object that a reader may not see. Different objects get different ones."""
    return f"withheld {name[:16]}"


def is_withheld(name: object) -> bool:
    return isinstance(name, str) and name.startswith("withheld ")


def chunks(fd: int) -> Iterator[bytes]:
    while chunk := os.read(fd, CHUNK):
        yield chunk


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def sync(path: str | Path, whole_file_system: bool = False) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        if not whole_file_system:
            return os.fsync(fd)
        import ctypes

        if ctypes.CDLL(None, use_errno=True).syncfs(fd):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    finally:
        os.close(fd)


class Objects:
    """A store's objects. New ones wait in `tmp/`, seen only by this instance, until `commit` is called.

    A redacted object stays redacted, even if a later run leaves the same bytes. Only a worker reads those,
    as that run must be graded on what it really left.
    """

    def __init__(self, store: Path, is_workers: bool = False) -> None:
        self.store = store
        self._is_workers = is_workers
        self._folder = f"{store}/objects"
        self._pending: dict[str, str] = {}

    def __reduce__(self) -> tuple[type["Objects"], tuple[Path, bool]]:
        return Objects, (self.store, True)

    def place(self, name: str) -> str:
        if not HASH.fullmatch(name):
            raise Damaged(f"{name!r} is not the name of an object")
        return f"{self._folder}/{name[:2]}/{name[2:]}"

    def has(self, name: str) -> bool:
        return name in self._pending or os.access(self.place(name), os.F_OK)

    def temporary(self) -> str:
        """Returns an unused path on the store's file system."""
        return f"{self.store}/tmp/{os.urandom(12).hex()}"

    def put(self, data: bytes) -> str:
        name = digest(data)
        if not self.has(name):
            self._pending[name] = self._spool([data])
        return name

    def put_json(self, document: Any) -> str:
        return self.put(canonical(document))

    def put_stream(self, stream: Iterable[bytes]) -> str:
        hasher = blake3()

        def hashed() -> Iterator[bytes]:
            for chunk in stream:
                hasher.update(chunk)
                yield chunk

        path = self._spool(hashed())
        return self._keep(hasher.hexdigest(), path)

    def adopt(self, path: Path) -> str:
        """Stores a finished file from the store's file system by hard-linking it, and returns its hash."""
        try:
            name = hash_file(path)
        except FileNotFoundError:
            return self.put(b"")
        linked = self.temporary()
        os.chmod(path, 0o444)
        os.link(path, linked)
        return self._keep(name, linked)

    def _spool(self, stream: Iterable[bytes]) -> str:
        path = self.temporary()
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
        try:
            for chunk in stream:
                write_all(fd, chunk)
        except BaseException:
            os.unlink(path)
            raise
        finally:
            os.close(fd)
        return path

    def _keep(self, name: str, path: str) -> str:
        if self.has(name):
            os.unlink(path)
        else:
            self._pending[name] = path
        return name

    def commit(self) -> None:
        """Makes the new objects durable. Each is synced and then renamed, so none is ever half written."""
        many = len(self._pending) > _SYNC_EACH_UP_TO
        for path in [self._folder] if many else self._pending.values():
            sync(path, many)
        folders = set()
        for name, path in list(self._pending.items()):
            place = self.place(name)
            folder = os.path.dirname(place)
            if folder not in folders and not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
                folders.add(self._folder)
            os.rename(path, place)
            folders.add(folder)
            del self._pending[name]
        for folder in [self._folder] if many else folders:
            sync(folder, many)

    def discard(self) -> None:
        while self._pending:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._pending.popitem()[1])

    def discard_redacted(self) -> None:
        """Drops the new objects that a redaction has removed before, so that they stay removed."""
        for name in list(filter(self.replacement, self._pending)):
            os.unlink(self._pending.pop(name))

    def write_tombstone(self, name: str, successor: str) -> None:
        """Atomically records that a redaction replaced an object."""
        os.makedirs(os.path.dirname(self.place(name)), exist_ok=True)
        Path(path := self.temporary()).write_text(f"{successor}\n")
        os.rename(path, self.place(name) + TOMBSTONE)

    def replacement(self, name: str) -> str | None:
        """Returns what an object's tombstone names, if it has one."""
        tombstone = self.place(name) + TOMBSTONE
        return Path(tombstone).read_text(errors="replace").strip() if os.access(tombstone, os.F_OK) else None

    def successor(self, name: str) -> str:
        """Returns the object that now stands for `name`: itself, unless a redaction replaced it."""
        seen = set()
        while name not in seen:
            seen.add(name)
            if (self._is_workers and self.has(name)) or (after := self.replacement(name)) is None:
                return name
            name = after
        raise Damaged(f"the tombstone of object {name} leads back to itself")

    def open(self, name: str) -> BinaryIO:
        """Opens an object for partial reads. The bytes are not checked against the hash."""
        return self._open(self.successor(name))

    def _open(self, name: str) -> BinaryIO:
        """Opens exactly this object. The empty one needs no file, as empty trees aren't stored."""
        path = os.devnull if name == _EMPTY else self._pending.get(name) or self.place(name)
        try:
            return open(path, "rb", buffering=0)
        except FileNotFoundError:
            raise Missing(name) from None

    def stream(self, name: str) -> Iterator[bytes]:
        """Yields an object's bytes, and raises Damaged at the end if they don't match its hash."""
        name = self.successor(name)
        hasher = blake3()
        with self._open(name) as file:
            for chunk in chunks(file.fileno()):
                hasher.update(chunk)
                yield chunk
        if hasher.hexdigest() != name:
            raise Damaged(f"object {name} has changed since it was stored")

    def get(self, name: str) -> bytes:
        return b"".join(self.stream(name))

    def get_json(self, name: str) -> Any:
        return orjson.loads(self.get(name))

    def size(self, name: str) -> int:
        with self.open(name) as file:
            return os.fstat(file.fileno()).st_size

    def text(self, name: str, limit: int, offset: int = 0) -> str:
        with self.open(name) as file:
            return os.pread(file.fileno(), limit, offset).decode(errors="replace")

    def names(self) -> Iterator[str]:
        for path in Path(self._folder).glob("??/*"):
            if HASH.fullmatch(name := path.parent.name + path.name):
                yield name


def hash_file(path: str | Path) -> str:
    hasher = blake3()
    with open(path, "rb", buffering=0) as file:
        for chunk in chunks(file.fileno()):
            hasher.update(chunk)
    return hasher.hexdigest()
