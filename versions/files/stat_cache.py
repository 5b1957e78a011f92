"""Stores a user's folder without reading the files that are unchanged since the last time, as git's index does.

`cache/stat/` has a file for each large folder, which maps a file's device, inode, size, modification time and
change time to its hash. No program can set a change time, and a file that reuses an inode has a new one.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from versions.files import sealed, tree
from versions.files.capture import OPEN, Stamp, StrictCapture, Substitute
from versions.files.objects import Objects, digest
from versions.files.tree import Entry

# Git's "racily clean" rule: a file can change twice within one tick of its file system's clock, which is a
# second at the most. So one that changed this recently is not remembered.
SETTLE_NS = 2 * 10**9
_MIN_ENTRIES, _MIN_BYTES = 100, 4 << 20  # a smaller folder is as quick to read as its cache is to write
# ext2 to ext4, XFS, Btrfs and F2FS. They use this host's clock, and date the first write through a new mmap.
# A tmpfs, which may also lie under an overlay, doesn't.
_TRUSTED_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x9123683E, 0xF2F52010)
_libc = ctypes.CDLL(None)

type _Hashes = dict[tuple[int, int, int, int, int], str]


@dataclass(frozen=True)
class StatCache:
    objects: Objects
    refresh: bool = False  # reads every file, and replaces what was remembered

    def store_folder(self, path: Path, substitute: Substitute | None = None) -> Entry:
        """Returns what `capture.store_folder` would."""
        key = os.fsencode(path.resolve())
        place = self.objects.store / "cache" / "stat" / digest(key)
        before = _load(place, key)
        capture = _CachedCapture(self.objects, path, substitute, {} if self.refresh else before)
        entry = capture.folder(path)
        if capture.after != before and (before or entry.count > _MIN_ENTRIES or entry.size > _MIN_BYTES):
            with contextlib.suppress(OSError):
                place.parent.mkdir(exist_ok=True)
                Path(partial := self.objects.temporary()).write_bytes(sealed.dumps(key, capture.after))
                os.rename(partial, place)
        return entry


def _load(place: Path, key: bytes) -> _Hashes:
    try:
        return sealed.loads(key, place.read_bytes()) or {}
    except OSError:
        return {}


class _CachedCapture(StrictCapture):
    def __init__(
        self, objects: Objects, origin: Path, substitute: Substitute | None, before: _Hashes
    ) -> None:
        super().__init__(objects, origin, substitute)
        self._before = before
        self.after: _Hashes = {}
        self._settled_ns = time.time_ns() - SETTLE_NS
        self._is_trusted: dict[int, bool] = {}  # by device

    def _known(self, parent: int, name: bytes, prefix: bytes) -> Entry | None:
        if not self._before:
            return None
        try:
            status = os.lstat(name, dir_fd=parent)
        except PermissionError:
            return None
        # `gc`, a redaction or a failed freeze may have removed the object.
        if not (content := self._before.get(key := _key(status))) or not self.objects.has(content):
            return None
        self.after[key] = content
        return Entry(tree.EXECUTABLE if status.st_mode & stat.S_IXUSR else tree.FILE, content, status.st_size)

    def _file(self, parent: int, name: bytes, prefix: bytes, stamps: dict[bytes, Stamp]) -> Entry | None:
        key = _key(status := os.lstat(name, dir_fd=parent))
        is_settled = max(status.st_ctime_ns, status.st_mtime_ns) < self._settled_ns
        can_remember = is_settled and self._will_show_writes(parent, name, status.st_dev)
        entry = super()._file(parent, name, prefix, stamps)
        if entry and can_remember and _key(os.lstat(name, dir_fd=parent)) == key:
            self.after[key] = entry.hash
        return entry

    def _will_show_writes(self, parent: int, name: bytes, device: int) -> bool:
        """Says whether any later write to a file will move its change time."""
        fd = os.open(name, OPEN, dir_fd=parent)
        try:
            if device not in self._is_trusted:
                self._is_trusted[device] = _file_system(fd) in _TRUSTED_FILE_SYSTEMS
            return self._is_trusted[device] and _has_no_writer(fd)
        finally:
            os.close(fd)


def _has_no_writer(fd: int) -> bool:
    """Says whether it is certain that nothing has a file open for writing, as only then is a read lease granted.

    A program that has mapped the file can write to it again without moving any time. Closing `fd` ends the lease.
    """
    try:
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # a writer that comes now would kill us with SIGIO
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:  # also for another user's file
        return False
    return True


def _key(status: os.stat_result) -> tuple[int, int, int, int, int]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _file_system(fd: int) -> int | None:
    """Returns the type of a file's file system, which is the first field of a `struct statfs`."""
    fields = (ctypes.c_ulong * 32)()
    return None if _libc.fstatfs(fd, fields) else int(fields[0])
