"""Picks a harness's largest files to mount straight from the object store, instead of unpacking a copy."""

import os
from collections.abc import Iterator
from pathlib import Path

from versions.errors import Damaged
from versions.files import tree, tree_cache
from versions.files.objects import Objects, hash_file
from versions.files.unpack import FROZEN_AT

MIN_BYTES = 1 << 20
_MAX_FILES = 32  # each is a mount in every jail


def split(objects: Objects, name: str) -> tuple[str, dict[bytes, Path]]:
    """Returns the tree with its largest files emptied, and the object file to mount over each of those."""
    large = sorted(_large_files(objects, name, b""), key=lambda found: -found[1].size)[:_MAX_FILES]
    shown = {path: place for path, entry in large if (place := _mountable(objects, entry))}
    return tree.edit(
        objects, name, dict.fromkeys(shown, tree.file(objects, b""))
    ).hash if shown else name, shown


def _large_files(objects: Objects, name: str, prefix: bytes) -> Iterator[tuple[bytes, tree.Entry]]:
    for key, entry in tree.read(objects, name).items():
        if entry.size >= MIN_BYTES and entry.is_file:
            yield prefix + key, entry
        elif entry.size >= MIN_BYTES and entry.kind == tree.FOLDER:
            yield from _large_files(objects, entry.hash, prefix + key + b"/")


def _mountable(objects: Objects, entry: tree.Entry) -> Path | None:
    """Returns an object's file, given a jail's mode and date, or None if it is missing or another user's.

    It is hashed again whenever its status differs from the one saved in its seal file.
    """
    place = Path(objects.place(entry.hash))
    if not place.exists() or (status := place.stat()).st_uid != os.geteuid():
        return None
    mode = status.st_mode | (0o555 if entry.kind == tree.EXECUTABLE else 0o444)
    if (status.st_mode, status.st_mtime) != (mode, FROZEN_AT):
        place.chmod(mode)
        os.utime(place, (FROZEN_AT, FROZEN_AT))
        status = place.stat()
    seal = tree_cache.folder_of(objects) / f"object-{entry.hash}.seal"
    found = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    if not seal.exists() or seal.read_text(errors="replace") != found:
        if hash_file(place) != entry.hash:
            raise Damaged(f"object {entry.hash} has changed since it was stored")
        seal.parent.mkdir(0o700, parents=True, exist_ok=True)
        seal.write_text(found)
    return place
