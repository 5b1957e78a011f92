"""Stores a user's folder without reading the files that are unchanged since the last time, as git's index does.

`cache/stat/` has a file for each large folder, with the hash that each file had beside its inode, size and
times. No program can set a change time, and a file that reuses an inode has a new one.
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
from versions.files.capture import OPEN, Stamp, StrictCapture, Substitute, open_folder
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

type _Status = tuple[int, int, int, int, int, int]  # size, mode, device, inode, modification and change time
type _Fields = tuple[str, str, int, int]  # of an `Entry`
type _Contents = tuple[dict[bytes, _Status], dict[bytes, str], dict[bytes, _Fields]]
"""A folder's remembered files, their hashes, and all its other entries."""
type _Folders = dict[bytes, tuple[_Contents, _Fields]]  # by path, each with the entry that its contents make


@dataclass(frozen=True)
class StatCache:
    objects: Objects
    refresh: bool = False  # reads every file, and replaces what was remembered

    def store_folder(self, path: Path, substitute: Substitute | None = None) -> Entry:
        """Returns what `capture.store_folder` would."""
        with open_folder(path) as fd:
            if _file_system(fd) not in _TRUSTED_FILE_SYSTEMS:
                return StrictCapture(self.objects, path, substitute).folder(path)
            device = os.fstat(fd).st_dev
        key = b"stat " + os.fsencode(path.resolve())
        place = self.objects.store / "cache" / "stat" / digest(key)
        before = _load(place, key)
        capture = _CachedCapture(self.objects, path, substitute, device, {} if self.refresh else before)
        entry = capture.folder(path)
        if capture.after != before and (before or entry.count > _MIN_ENTRIES or entry.size > _MIN_BYTES):
            with contextlib.suppress(OSError):
                place.parent.mkdir(exist_ok=True)
                Path(partial := self.objects.temporary()).write_bytes(sealed.dumps(key, capture.after))
                os.rename(partial, place)
        return entry


def _load(place: Path, key: bytes) -> _Folders:
    try:
        return sealed.loads(key, place.read_bytes()) or {}
    except OSError:
        return {}


class _CachedCapture(StrictCapture):
    def __init__(
        self, objects: Objects, origin: Path, substitute: Substitute | None, device: int, before: _Folders
    ) -> None:
        super().__init__(objects, origin, substitute)
        self._before = before
        self.after: _Folders = {}
        self._settled_ns = time.time_ns() - SETTLE_NS
        self._device = device  # what is mounted below the folder may be another kind of file system

    def _folder(self, fd: int, prefix: bytes, below: str | None, stamps: dict[bytes, Stamp]) -> Entry:
        before = self._before.get(prefix)
        contents = self._contents(fd, prefix, before[0] if before else ({}, {}, {}))
        if before and before[0] == contents and self.objects.has(before[1][1]):
            entry = Entry(*before[1])
        else:
            statuses, hashes, others = contents
            files = {name: _entry(statuses[name], content) for name, content in hashes.items()}
            entry = tree.write(self.objects, files | {name: Entry(*each) for name, each in others.items()})
        self.after[prefix] = contents, (*entry,)
        return entry

    def _contents(self, fd: int, prefix: bytes, before: _Contents) -> _Contents:
        on_disk, given = self._list(fd, prefix)
        now = _statuses(fd, [name for name, is_file in on_disk.items() if is_file])
        hashes = self._unchanged(now, before)
        unknown = {name: on_disk[name] for name in on_disk.keys() - hashes.keys()}
        steady = [name for name in unknown if name in now and self._will_show_writes(fd, name, now[name])]
        found = self._read_all(fd, prefix, unknown, {}, {}) | given
        for name, status in _statuses(fd, steady).items():
            if status == now[name] and (entry := found.pop(name)):
                hashes[name] = entry.hash
        others = {name: (*entry,) for name, entry in found.items() if entry}
        return {name: now[name] for name in hashes}, hashes, others

    def _unchanged(self, now: dict[bytes, _Status], before: _Contents) -> dict[bytes, str]:
        """Returns the hashes that still hold. `gc`, a redaction or a failed freeze may have removed an object."""
        statuses, hashes, _ = before
        has = self.objects.has
        valid = {name: each for name, each in hashes.items() if now.get(name) == statuses[name] and has(each)}
        return valid if self._reserve(len(valid), sum([now[name][0] for name in valid])) else {}

    def _will_show_writes(self, parent: int, name: bytes, status: _Status) -> bool:
        """Says whether any later write to a file will move its change time."""
        _, _, device, _, *times = status
        if max(times) >= self._settled_ns or device != self._device:
            return False
        try:
            fd = os.open(name, OPEN, dir_fd=parent)
        except PermissionError:
            return False
        try:
            return _has_no_writer(fd)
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


def _statuses(parent: int, names: list[bytes]) -> dict[bytes, _Status]:
    found = {}
    with contextlib.suppress(PermissionError):  # reading the file will report it
        for name in names:
            s = os.lstat(name, dir_fd=parent)
            found[name] = s.st_size, s.st_mode, s.st_dev, s.st_ino, s.st_mtime_ns, s.st_ctime_ns
    return found


def _entry(status: _Status, content: str) -> Entry:
    size, mode, *_ = status
    return Entry(tree.EXECUTABLE if mode & stat.S_IXUSR else tree.FILE, content, size)


def _file_system(fd: int) -> int | None:
    """Returns the type of a file's file system, which is the first field of a `struct statfs`."""
    fields = (ctypes.c_ulong * 32)()
    return None if _libc.fstatfs(fd, fields) else int(fields[0])
