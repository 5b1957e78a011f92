"""Stores and restores files' modes and modification times, which a tree and its hash leave out.

A stored list has a row `DEPTH MODE TIME NAME\\0` for each file and folder that differs from how a tree is
unpacked, and for the folders above it. A folder comes before what it holds, and the first row is the tree
itself. The mode is octal, the time is in nanoseconds, and `-` stands for "as unpacked".
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from versions.errors import Damaged
from versions.files import tree
from versions.files.capture import Stamp, open_folder
from versions.files.objects import Objects
from versions.files.unpack import FROZEN_AT

_ROW = re.compile(rb"(\d{1,3}) ([0-7]{1,4}|-) (-?\d{1,28}|-) ([^/]+)", re.DOTALL)
_FROZEN_NS = FROZEN_AT * 10**9
_STEP_NS = 10**6


def write(objects: Objects, root: Stamp) -> str | None:
    """Stores the stamps and returns their hash, or None if all are the defaults."""
    rows = listing(root)
    return objects.put(rows) if rows else None


def listing(root: Stamp) -> bytes:
    return b"".join(_rows(b".", root, 0))


def _rows(name: bytes, stamp: Stamp, depth: int) -> list[bytes]:
    below = [row for key, inner in sorted(stamp.inside.items()) for row in _rows(key, inner, depth + 1)]
    mode = b"-" if stamp.mode is None else b"%o" % stamp.mode
    time = b"-" if stamp.time_ns in (None, _FROZEN_NS) else str(stamp.time_ns).encode()
    if not below and mode == time == b"-":
        return []
    return [b"%d %s %s %s\0" % (depth, mode, time, name), *below]


def read(objects: Objects, blob: str | None) -> Stamp:
    above: list[Stamp] = []
    for row in objects.get(blob).split(b"\0")[:-1] if blob else ():
        match = _ROW.fullmatch(row)
        if not match or int(match[1]) > min(len(above), tree.MAX_DEPTH + 1):
            raise Damaged(f"object {blob} is not a list of modes and times")
        stamp = Stamp(
            None if match[2] == b"-" else int(match[2], 8), None if match[3] == b"-" else int(match[3])
        )
        del above[int(match[1]) :]
        if above:
            above[-1].inside[match[4]] = stamp
        above.append(stamp)
    return above[0] if above else Stamp()


def each(root: Stamp) -> Iterator[Stamp]:
    yield root
    for inner in root.inside.values():
        yield from each(inner)


def with_own_mode(root: Stamp, prefix: bytes = b"") -> Iterator[bytes]:
    """Yields the paths whose mode is not the one that a tree implies."""
    for name, stamp in root.inside.items():
        if stamp.mode is not None:
            yield prefix + name
        yield from with_own_mode(stamp, prefix + name + b"/")


def clamp_times(root: Stamp, limit_ns: int) -> None:
    """Moves each time at or after `limit_ns` to just before it, keeping their order."""
    moved = {}
    for time_ns in sorted({stamp.time_ns for stamp in each(root) if stamp.time_ns}, reverse=True):
        if time_ns < limit_ns:
            break
        moved[time_ns] = limit_ns = limit_ns - _STEP_NS
    for stamp in each(root):
        stamp.time_ns = moved.get(stamp.time_ns or 0, stamp.time_ns)


def apply(objects: Objects, folder: Path, name: str, root: Stamp, tame: bool = False) -> None:
    """Sets modes and times in a folder that holds the tree `name`, skipping paths not in the tree.

    `tame` is for the user's own disk: the owner keeps access, and nothing is set-user-ID or writable by
    others.
    """
    with open_folder(folder) as fd:
        _apply(objects, fd, name, root, tame)


def _apply(objects: Objects, fd: int, name: str | None, stamp: Stamp, tame: bool) -> None:
    entries = tree.read(objects, name) if stamp.inside else {}
    for key, inner in stamp.inside.items():
        if (entry := entries.get(key)) and entry.kind != tree.LINK:
            child = os.open(key, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=fd)
            try:
                _apply(objects, child, tree.subtree(entry), inner, tame)
            finally:
                os.close(child)
    if stamp.mode is not None:
        os.fchmod(fd, stamp.mode & 0o755 | (0o700 if name else 0o600) if tame else stamp.mode)
    if stamp.time_ns is not None:
        os.utime(fd, ns=(stamp.time_ns, stamp.time_ns))
