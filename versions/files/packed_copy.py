"""Copies a large tree out of its pack, and stores that copy again without hashing the folders that are unchanged.

Every file is still read and compared. Its status can't show that it is unchanged, as a write through `mmap`
moves no time on a tmpfs.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from versions.files import tree
from versions.files.capture import OPEN, Capture, open_folder
from versions.files.objects import write_all
from versions.files.pack import Pack
from versions.files.tree import Entry
from versions.files.unpack import FROZEN_AT, Unpacker

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FROZEN_NS = FROZEN_AT * 10**9


def fill(path: Path, pack: Pack, owner: int | None) -> None:
    """Adds the pack's tree to a folder, just as an `Unpacker` would. The umask must be 022, as in a worker."""
    pack.prepare()
    with open_folder(path) as fd:
        _fill(Unpacker(pack.objects, owner), pack, fd, b"", pack.name)


def _fill(unpacker: Unpacker, pack: Pack, parent: int, prefix: bytes, folder: str) -> None:
    owner = unpacker.owner
    for name, mode, content in pack.rows(prefix, folder):
        if isinstance(content, bytes):
            fd = os.open(name, _CREATE, mode, dir_fd=parent)
            try:
                if (written := os.write(fd, content)) < len(content):
                    write_all(fd, content[written:])
                if owner is not None:
                    os.fchown(fd, owner, owner)
                os.utime(fd, (FROZEN_AT, FROZEN_AT))
            finally:
                os.close(fd)
        elif (entry := Entry(*content)).kind == tree.FOLDER:
            os.mkdir(name, dir_fd=parent)
            with open_folder(name, parent) as fd:
                _fill(unpacker, pack, fd, prefix + name + b"/", entry.hash)
                unpacker.set_attributes(fd, 0o755)
        else:
            unpacker.make(parent, name, entry)


@dataclass
class CopyCapture(Capture):
    """Stores a folder that `fill` filled from `pack`, with the same result as a plain `Capture`."""

    pack: Pack | None = None
    _unchanged: dict[bytes, Entry] = field(default_factory=dict)  # folders, by path

    def folder(self, path: Path) -> Entry:
        if self.pack:
            with open_folder(path) as fd:
                self._compare(self.pack, fd, b"", self.pack.name)
        return super().folder(path)

    def _known(self, path: bytes) -> Entry | None:
        return self._unchanged.get(path)

    def _compare(self, pack: Pack, fd: int, prefix: bytes, folder: str) -> bool:
        """Says whether a folder is proven to be as it was filled, and notes each below it that is."""
        rows, status = pack.rows(prefix, folder), os.fstat(fd)
        is_same = (status.st_mode, status.st_mtime_ns) == (tree.MODES[tree.FOLDER], _FROZEN_NS)
        for name, _, content in rows:
            if not isinstance(content, bytes):
                is_same &= self._compare_below(pack, fd, name, prefix, Entry(*content))
        if not is_same or len(os.listdir(fd)) != len(rows):
            return False
        return all(
            _is_as_filled(fd, name, mode, content)
            for name, mode, content in rows
            if isinstance(content, bytes)
        )

    def _compare_below(self, pack: Pack, parent: int, name: bytes, prefix: bytes, entry: Entry) -> bool:
        if entry.kind != tree.FOLDER:  # a link or a large file, which is left to be hashed
            return False
        with suppress(OSError), open_folder(name, parent) as fd:
            if self._compare(pack, fd, prefix + name + b"/", entry.hash):
                self._unchanged[prefix + name] = entry
                return True
        return False


def _is_as_filled(parent: int, name: bytes, mode: int, content: bytes) -> bool:
    try:
        fd = os.open(name, OPEN, dir_fd=parent)
    except OSError:
        return False
    try:
        status, size = os.fstat(fd), len(content)
        if (status.st_mode, status.st_mtime_ns, status.st_size) != (mode, _FROZEN_NS, size):
            return False
        return os.read(fd, size + 1) == content
    finally:
        os.close(fd)
