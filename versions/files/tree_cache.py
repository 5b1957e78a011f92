"""Caches unpacked trees in the store's `cache/trees-UID/` for jails to share, verifying each on use.

Each of three checks runs only if the cheaper one before it fails: inotify has reported no change (0.1 ms for
30,000 files); every entry's status matches the hash in the tree's `.seal` file (0.3 s); every byte matches.
"""

import contextlib
import fcntl
import functools
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3

from versions.errors import Damaged
from versions.files import tree
from versions.files.capture import open_folder
from versions.files.objects import HASH, Objects, digest, hash_file, sync
from versions.files.watch import Watch


@dataclass(frozen=True)
class OwnerAndTime:
    """The owner and modification time that unpacking gives to every entry."""

    owner: int
    time: int | None


def folder_of(objects: Objects) -> Path:
    return objects.store / "cache" / f"trees-{os.geteuid()}"


def fetch(objects: Objects, name: str, expected: OwnerAndTime, unpack: Callable[[Path], None]) -> Path:
    """Returns the path of a verified copy of a tree. If there is none, `unpack` fills an empty folder."""

    def is_intact(place: Path) -> bool:
        return not any(_differences(objects, bytes(place), tree.root(objects, name), expected))

    return _fetch(objects, name, unpack, is_intact)


def fetch_layer(objects: Objects, key: str, unpack: Callable[[Path], None]) -> Path:
    """Like `fetch`, for a layer of a machine. If it doesn't match its seal, it is unpacked again."""
    return _fetch(objects, f"layer-{key}", unpack, lambda _: False)


def _fetch(
    objects: Objects, name: str, unpack: Callable[[Path], None], is_intact: Callable[[Path], bool]
) -> Path:
    place = folder_of(objects) / name
    if _verified_trees(os.getpid()).matches_seal(place):
        return place
    place.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open_folder(place.parent) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        found = _fingerprint(place)  # before the bytes are read, so that a change meanwhile breaks the seal
        if found and found == _read_seal(place):
            return place
        if not found or not is_intact(place):
            _replace(place, unpack)
            found = _fingerprint(place)
        _seal_path(place).write_text(found or "")
    return place


def _replace(place: Path, unpack: Callable[[Path], None]) -> None:
    partial = place.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    unpack(partial)
    sync(partial, whole_file_system=True)
    with contextlib.suppress(FileNotFoundError):  # running jails may have it mounted, so it waits for `gc`
        place.rename(place.with_name(f"damaged-{os.urandom(8).hex()}"))
    partial.rename(place)


def altered(objects: Objects) -> Iterator[Path]:
    """Yields the first path that is wrong in each cached tree that this user can read. It reads every byte."""
    for place in sorted(objects.store.glob("cache/trees-*/*")):
        if not HASH.fullmatch(place.name) or not os.access(place.parent, os.X_OK):
            continue
        # A missing object is reported by itself, and `gc` or a worker may take the tree away meanwhile.
        with contextlib.suppress(Damaged, FileNotFoundError):
            before = place.lstat()
            wrong = next(_differences(objects, bytes(place), tree.root(objects, place.name), None), None)
            if wrong and os.path.samestat(before, place.lstat()):
                yield Path(os.fsdecode(wrong))


def _differences(
    objects: Objects, path: bytes, entry: tree.Entry, expected: OwnerAndTime | None
) -> Iterator[bytes]:
    """Yields the paths at and below `path` that are not as `entry` says."""
    try:
        if not _status_fits(os.lstat(path), entry, expected):
            yield path
        elif entry.kind == tree.FOLDER:
            entries = tree.read(objects, entry.hash)
            yield from (path + b"/" + name for name in sorted(set(os.listdir(path)) - entries.keys()))
            for name, below in entries.items():
                yield from _differences(objects, path + b"/" + name, below, expected)
        else:
            found = digest(os.readlink(path)) if entry.kind == tree.LINK else hash_file(os.fsdecode(path))
            if found != entry.hash and found != objects.successor(entry.hash):
                yield path
    except OSError:
        yield path


def _status_fits(status: os.stat_result, entry: tree.Entry, expected: OwnerAndTime | None) -> bool:
    # A store that was copied, or made read-only, has lost owners, times and write permissions.
    if expected is None:
        return status.st_mode | 0o222 == tree.MODES[entry.kind] | 0o222
    timeless = expected.time is None or entry.kind == tree.LINK
    return (status.st_mode, status.st_uid) == (tree.MODES[entry.kind], expected.owner) and (
        timeless or status.st_mtime == expected.time
    )


def _seal_path(place: Path) -> Path:
    return place.with_suffix(".seal")


def _read_seal(place: Path) -> str | None:
    try:
        return _seal_path(place).read_text(errors="replace")
    except OSError:
        return None


def _fingerprint(place: Path, entering: Callable[[bytes], object] | None = None) -> str | None:
    """Returns a hash of the status of every entry, or None if the tree can't be read.

    The kernel moves an entry's ctime at any change to it, and no program can set that back.
    """
    hasher, folders = blake3(), [bytes(place)]
    try:
        for folder in folders:
            if entering:
                entering(folder)
            with open_folder(folder) as fd:
                rows = []
                for name in (".", *sorted(os.listdir(fd))):
                    s = os.lstat(name, dir_fd=fd)
                    rows.append((name, s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns))
                    if stat.S_ISDIR(s.st_mode) and name != ".":
                        folders.append(folder + b"/" + os.fsencode(name))
            hasher.update(ascii(rows).encode())
    except OSError:
        return None
    return hasher.hexdigest()


class _VerifiedTrees:
    """Remembers which trees this process has found to match their seals, until inotify reports a change."""

    def __init__(self) -> None:
        self._watch = Watch()
        self._verified: dict[Path, int] = {}  # the inode of each
        self._too_large: set[Path] = set()

    def matches_seal(self, place: Path) -> bool:
        if self._watch.saw_a_change():
            self._verified.clear()
        try:
            inode = place.lstat().st_ino
        except OSError:
            return False
        if self._verified.get(place) == inode:
            return True
        watched: list[bool] = []
        wanted = place not in self._too_large
        found = _fingerprint(
            place, (lambda folder: watched.append(self._watch.add(folder))) if wanted else None
        )
        is_valid = found is not None and found == _read_seal(place)
        if len(watched) > self._watch.capacity:
            self._too_large.add(place)
        if not all(watched):  # start afresh, to free the watches of trees no longer in use
            self._watch.close()
            self._watch, self._verified = Watch(), {}
        elif is_valid and wanted:
            self._verified[place] = inode
        return is_valid


@functools.cache
def _verified_trees(pid: int) -> _VerifiedTrees:
    """Returns this process's instance. A forked worker closes its parent's descriptors, so needs its own."""
    return _VerifiedTrees()
