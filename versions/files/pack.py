"""Caches a tree's small files in one file, `cache/trees-UID/HASH.pack`, as opening an object costs more than copying it.

A pack holds a record for each folder, then an index of those, then the index's offset. Each record is checked
whenever it is read, and a pack that fails is deleted, to be written again.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from versions.files import sealed, tree, tree_cache
from versions.files.objects import Objects

_MAX_FILE_BYTES = 64 << 10
_MAX_FOLDER_BYTES = 32 << 20  # a record is read into memory whole
_OFFSET_BYTES = 8
_INDEX = b"index"  # no folder's prefix, as those are empty or end in a slash

type Row = tuple[bytes, int, bytes | tuple[str, str, int, int]]
"""An entry's name, its mode when unpacked, and either its content or the fields of its `tree.Entry`."""


class Pack:
    """The pack of one tree. Where it is missing or damaged, the objects are read instead."""

    def __init__(self, objects: Objects, name: str) -> None:
        self.objects, self.name = objects, name
        self._path = tree_cache.folder_of(objects) / f"{name}.pack"
        self._index: dict[bytes, tuple[int, int]] = {}

    def prepare(self) -> None:
        """Reads the pack's index, after writing the pack if there is no sound one."""
        self._index = self._read_index()
        if not self._index:
            with contextlib.suppress(OSError):  # such as a full disk, which a copy to memory doesn't need
                self._write()
            self._index = self._read_index()

    def rows(self, prefix: bytes, folder: str) -> list[Row]:
        """Returns the entries of the tree `folder`, which lies at a path that is empty or ends in a slash."""
        rows = self._read(prefix, *self._index[prefix]) if prefix in self._index else None
        if rows is None:
            return [_row(name, entry) for name, entry in tree.read(self.objects, folder).items()]
        return cast(list[Row], rows)

    def _read_index(self) -> dict[bytes, tuple[int, int]]:
        try:
            with open(self._path, "rb") as file:
                end = file.seek(-_OFFSET_BYTES, os.SEEK_END)
                start = min(int.from_bytes(file.read()), end)
        except OSError:
            return {}
        return self._read(_INDEX, start, end - start) or {}

    def _read(self, key: bytes, start: int, size: int) -> Any:
        with contextlib.suppress(OSError), open(self._path, "rb", buffering=0) as file:
            if (value := sealed.loads(self._key(key), os.pread(file.fileno(), size, start))) is not None:
                return value
            self._path.unlink()
        self._index = {}
        return None

    def _key(self, key: bytes) -> bytes:
        return b"pack %s %s" % (self.name.encode(), key)

    def _write(self) -> None:
        partial, index = Path(self.objects.temporary()), {}
        try:
            with open(partial, "wb") as file:
                for prefix, record in self._records(b"", self.name):
                    index[prefix] = file.tell(), file.write(sealed.dumps(self._key(prefix), record))
                start = file.tell()
                file.write(sealed.dumps(self._key(_INDEX), index) + start.to_bytes(_OFFSET_BYTES))
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            partial.rename(self._path)
        finally:
            partial.unlink(missing_ok=True)

    def _records(self, prefix: bytes, folder: str) -> Iterator[tuple[bytes, list[Row]]]:
        rows, room = [], _MAX_FOLDER_BYTES
        for name, entry in tree.read(self.objects, folder).items():
            content, fits = None, entry.is_file and entry.size <= min(_MAX_FILE_BYTES, room)
            if entry.kind == tree.FOLDER:
                yield from self._records(prefix + name + b"/", entry.hash)
            elif fits and not self.objects.replacement(entry.hash):  # a content must have its entry's hash
                content, room = self.objects.get(entry.hash), room - entry.size
            rows.append(_row(name, entry, content))
        yield prefix, rows


def _row(name: bytes, entry: tree.Entry, content: bytes | None = None) -> Row:
    return name, tree.MODES[entry.kind], (*entry,) if content is None else content


def remove_all(store: Path) -> None:
    """Deletes every pack that this user can. It is safe while jails run."""
    for path in store.glob("cache/trees-*/*.pack"):
        path.unlink(missing_ok=True)
