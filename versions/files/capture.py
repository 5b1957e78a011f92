"""Stores a folder on disk as a tree in the object store, never following a link."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from versions.errors import InputError
from versions.files import tree
from versions.files.objects import CHUNK, Objects, chunks
from versions.files.tree import Entry

MAX_FROZEN_ENTRIES = 1_000_000
MAX_FROZEN_BYTES = 32 << 30
_MAX_LISTED, _MAX_LISTED_PATH = 1000, 1000  # of what was skipped: an agent chooses how much that is
OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_SPECIAL = {
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}

type Substitute = Callable[[bytes, list[bytes]], dict[bytes, Entry | None]]
"""Given a folder's path and names, returns entries to use (or None, to leave out) in place of what is on disk."""


@contextmanager
def open_folder(path: bytes | str | Path, parent: int | None = None) -> Iterator[int]:
    fd = os.open(path, os.O_DIRECTORY | (os.O_RDONLY if parent is None else OPEN), dir_fd=parent)
    try:
        yield fd
    finally:
        os.close(fd)


@dataclass(slots=True)
class Stamp:
    """The mode and modification time of a file or folder, which a tree doesn't store."""

    mode: int | None = None  # None for the one that a tree implies: 644, or 755 for programs and folders
    time_ns: int | None = None
    inside: dict[bytes, "Stamp"] = field(default_factory=dict)

    @classmethod
    def from_stat(cls, status: os.stat_result) -> "Stamp":
        return cls.with_mode(status.st_mode, status.st_mtime_ns)

    @classmethod
    def with_mode(cls, type_and_mode: int, time_ns: int) -> "Stamp":
        mode = stat.S_IMODE(type_and_mode)
        is_implied = mode == 0o755 or (mode == 0o644 and stat.S_ISREG(type_and_mode))
        return cls(None if is_implied else mode, time_ns)


@dataclass
class Capture:
    """Stores a folder within limits. What it can't keep is counted, and the first are listed in `skipped`."""

    objects: Objects
    bytes_left: int
    entries_left: int
    substitute: Substitute | None = None
    skipped: list[tuple[bytes, str]] = field(default_factory=list)
    skipped_count: int = 0
    stamps: Stamp = field(default_factory=Stamp)  # of all that was read from disk
    _lower: str | None = None
    _xattr_prefix: str = ""

    def folder(self, path: Path) -> Entry:
        with open_folder(path) as fd:
            self.stamps = Stamp(Stamp.from_stat(os.fstat(fd)).mode)
            return self._folder(fd, b"", self._lower, self.stamps.inside)

    def overlay(self, upper: Path, lower: str, by_root: bool = True) -> Entry:
        """Returns the tree that an overlay mount shows, reading only the changes in its upper folder."""
        self._lower, self._xattr_prefix = lower, "trusted.overlay." if by_root else "user.overlay."
        return self.folder(upper)

    def skip(self, path: bytes, reason: str) -> None:
        self.skipped_count += 1
        if len(self.skipped) < _MAX_LISTED:
            self.skipped.append((path[:_MAX_LISTED_PATH], reason))

    def _folder(self, fd: int, prefix: bytes, below: str | None, stamps: dict[bytes, Stamp]) -> Entry:
        lower = tree.read(self.objects, below)
        on_disk, given = self._list(fd, prefix)
        found = lower | self._read_all(fd, prefix, on_disk, lower, stamps) | given
        return tree.write(self.objects, {name: e for name, e in found.items() if e})

    def _list(self, fd: int, prefix: bytes) -> tuple[dict[bytes, bool], dict[bytes, Entry | None]]:
        """Returns the names to read, each with whether it is a regular file, and the substitutes for the rest."""
        with os.scandir(fd) as listing:
            on_disk = {os.fsencode(e.name): e.is_file(follow_symlinks=False) for e in listing}
        given = self.substitute(prefix, list(on_disk)) if self.substitute else {}
        for name in given:
            on_disk.pop(name, None)
        return on_disk, given

    def _read_all(
        self,
        fd: int,
        prefix: bytes,
        on_disk: dict[bytes, bool],
        lower: dict[bytes, Entry],
        stamps: dict[bytes, Stamp],
    ) -> dict[bytes, Entry | None]:
        found: dict[bytes, Entry | None] = {}
        for name in sorted(on_disk):
            if (known := self._known(prefix + name)) and self._reserve(known.count, known.size):
                found[name] = known
                continue
            self.entries_left -= 1
            try:
                if self.entries_left < 0:
                    found[name] = None
                    self.skip(prefix + name, "past the limit on the number of files")
                elif on_disk[name]:
                    found[name] = self._file(fd, name, prefix, stamps)
                else:
                    found[name] = self._other(fd, name, prefix, lower, stamps)
            except PermissionError as error:
                if error.filename != name:
                    raise
                found[name] = None
                self.skip(prefix + name, "not readable")
        return found

    def _known(self, path: bytes) -> Entry | None:
        """Returns an entry that is stored already, if a subclass can tell. It gets no stamp."""
        return None

    def _reserve(self, count: int, size: int) -> bool:
        """Counts entries and bytes against the limits, or returns False if they don't all fit."""
        if count > self.entries_left or size > self.bytes_left:
            return False
        self.entries_left -= count
        self.bytes_left -= size
        return True

    def _file(self, parent: int, name: bytes, prefix: bytes, stamps: dict[bytes, Stamp]) -> Entry | None:
        fd = os.open(name, OPEN, dir_fd=parent)
        try:
            status = os.fstat(fd)
            size = status.st_size
            if size > self.bytes_left:  # sparse files and hard links can claim more than the disk holds
                self.skip(prefix + name, f"past the size limit ({size:,} bytes)")
                return None
            self.bytes_left -= size
            stamps[name] = Stamp.from_stat(status)
            if size < CHUNK and len(data := os.read(fd, size + 1)) == size:
                content = self.objects.put(data)
            else:
                os.lseek(fd, 0, os.SEEK_SET)
                content = self.objects.put_stream(chunks(fd))
                size = os.lseek(fd, 0, os.SEEK_CUR)
            return Entry(tree.EXECUTABLE if status.st_mode & stat.S_IXUSR else tree.FILE, content, size)
        finally:
            os.close(fd)

    def _other(
        self, parent: int, name: bytes, prefix: bytes, lower: dict[bytes, Entry], stamps: dict[bytes, Stamp]
    ) -> Entry | None:
        status = os.lstat(name, dir_fd=parent)
        kind = stat.S_IFMT(status.st_mode)
        if kind == stat.S_IFLNK:
            target = os.readlink(name, dir_fd=parent)
            return Entry(tree.LINK, self.objects.put(target), len(target))
        if kind != stat.S_IFDIR:
            whiteout = self._lower and kind == stat.S_IFCHR and status.st_rdev == 0
            if not whiteout:
                self.skip(prefix + name, _SPECIAL.get(kind, "a special file"))
        elif prefix.count(b"/") >= tree.MAX_DEPTH:
            self.skip(prefix + name, f"nested deeper than {tree.MAX_DEPTH} folders")
        else:
            with open_folder(name, parent) as fd:
                stamps[name] = Stamp.from_stat(status)
                return self._folder(
                    fd, prefix + name + b"/", self._below(fd, name, lower), stamps[name].inside
                )
        return None

    def _below(self, fd: int, name: bytes, lower: dict[bytes, Entry]) -> str | None:
        """Returns the lower folder that shows through an upper one, by the rules in the kernel's overlayfs.rst."""
        if self._lower is None:
            return None
        xattrs = {key: os.getxattr(fd, key) for key in os.listxattr(fd) if key.startswith(self._xattr_prefix)}
        if xattrs.get(f"{self._xattr_prefix}opaque") == b"y":
            return None
        origin = xattrs.get("trusted.overlay.redirect", name)
        if origin.startswith(b"/"):
            return tree.subtree(tree.find(self.objects, self._lower, origin[1:]))
        return tree.subtree(lower.get(origin))


class StrictCapture(Capture):
    """Raises InputError at the first thing in the folder `origin` that can't be kept."""

    def __init__(self, objects: Objects, origin: Path, substitute: Substitute | None) -> None:
        super().__init__(objects, MAX_FROZEN_BYTES, MAX_FROZEN_ENTRIES, substitute)
        self.origin = origin

    def skip(self, path: bytes, reason: str) -> None:
        raise InputError(f"{self.origin / tree.path_text(path)} can't be frozen: it is {reason}")


def store_folder(objects: Objects, path: Path, substitute: Substitute | None = None) -> Entry:
    """Stores all of a folder, or raises InputError at the first thing that can't be kept."""
    return StrictCapture(objects, path, substitute).folder(path)
