"""Trees: folders stored as objects, as in git. Reads, writes, compares, merges and edits them.

A tree object lists one folder in rows of `KIND HASH SIZE COUNT NAME\\0`, sorted by name bytes.
"""

import re
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from versions.errors import Damaged
from versions.files.objects import Objects, digest

FILE, EXECUTABLE, LINK, FOLDER = "f", "x", "l", "d"
MODES = {  # what each kind is unpacked as
    FILE: stat.S_IFREG | 0o644,
    EXECUTABLE: stat.S_IFREG | 0o755,
    FOLDER: stat.S_IFDIR | 0o755,
    LINK: stat.S_IFLNK | 0o777,
}
MAX_DEPTH = 128
EMPTY = digest(b"")
_ROW = re.compile(rb"([fxld]) ([0-9a-f]{64}) (\d+) (\d+) ([^/]+)", re.DOTALL)


class Entry(NamedTuple):
    kind: str
    hash: str  # of the content, the link's target, or the folder's tree
    size: int  # bytes, with everything below a folder
    count: int = 1  # type: ignore[assignment]  # entries, itself included

    @property
    def is_file(self) -> bool:
        return self.kind in (FILE, EXECUTABLE)


class Change(NamedTuple):
    path: bytes
    before: Entry | None
    after: Entry | None


def listing(entries: Mapping[bytes, Entry]) -> bytes:
    return b"".join(
        b"%s %s %d %d %s\0" % (e.kind.encode(), e.hash.encode(), e.size, e.count, name)
        for name, e in sorted(entries.items())
    )


def write(objects: Objects, entries: Mapping[bytes, Entry]) -> Entry:
    return _folder(objects.put(listing(entries)), entries)


def _folder(tree: str, entries: Mapping[bytes, Entry]) -> Entry:
    return Entry(
        FOLDER, tree, sum(e.size for e in entries.values()), 1 + sum(e.count for e in entries.values())
    )


def read(objects: Objects, tree: str | None) -> dict[bytes, Entry]:
    entries: dict[bytes, Entry] = {}
    if tree is None or tree == EMPTY:
        return entries
    for row in objects.get(tree).split(b"\0")[:-1]:
        match = _ROW.fullmatch(row)
        if not match or match[5] in (b".", b".."):
            raise Damaged(f"object {tree} is not a tree")
        entries[match[5]] = Entry(match[1].decode(), match[2].decode(), int(match[3]), int(match[4]))
    return entries


def root(objects: Objects, tree: str | None) -> Entry:
    return _folder(tree or EMPTY, read(objects, tree))


def file(objects: Objects, data: bytes, executable: bool = False) -> Entry:
    return Entry(EXECUTABLE if executable else FILE, objects.put(data), len(data))


def subtree(entry: Entry | None) -> str | None:
    return entry.hash if entry and entry.kind == FOLDER else None


def find(objects: Objects, tree: str | None, path: bytes) -> Entry | None:
    """Returns the entry at a path. Links and `..` aren't followed, so no path leads out of the tree."""
    entry = None
    for name in path.split(b"/"):
        entry = read(objects, tree).get(name)
        tree = subtree(entry)
    return entry


def finder(objects: Objects, tree: str) -> Callable[[bytes], Entry | None]:
    """Returns a `find` for one tree that reads each folder only once."""
    entries_of = cache(lambda name: read(objects, name))

    def find_there(path: bytes) -> Entry | None:
        entry: Entry | None = Entry(FOLDER, tree, 0)
        for name in path.split(b"/"):
            entry = entries_of(subtree(entry)).get(name)
        return entry

    return find_there


def walk(objects: Objects, tree: str | None, prefix: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
    for name, entry in read(objects, tree).items():
        yield prefix + name, entry
        if entry.kind == FOLDER:
            yield from walk(objects, entry.hash, prefix + name + b"/")


def changes(objects: Objects, before: str | None, after: str | None, prefix: bytes = b"") -> Iterator[Change]:
    """Yields the files, links and empty folders that differ. Equal folders are not entered."""
    if before == after:
        return
    old, new = read(objects, before), read(objects, after)
    for name in sorted(old.keys() | new.keys()):
        a, b = old.get(name), new.get(name)
        if a == b:
            continue
        leaves = [None if subtree(e) not in (None, EMPTY) else e for e in (a, b)]
        if any(leaves) and not (subtree(a) and subtree(b)):
            yield Change(prefix + name, *leaves)
        yield from changes(objects, subtree(a), subtree(b), prefix + name + b"/")


def lay_over(objects: Objects, base: str | None, top: str | None) -> Entry:
    """Lays `top` over `base`: folders merge, and anything else in `top` wins."""
    entries = read(objects, base)
    for name, entry in read(objects, top).items():
        below = subtree(entries.get(name))
        entries[name] = lay_over(objects, below, entry.hash) if below and entry.kind == FOLDER else entry
    return write(objects, entries)


def edit(objects: Objects, tree: str | None, edits: Mapping[bytes, Entry | None]) -> Entry:
    """Returns the tree with each path set to an entry, or removed for None. Parent folders are made."""
    entries = read(objects, tree)
    deeper: dict[bytes, dict[bytes, Entry | None]] = {}
    for path, entry in edits.items():
        name, _, rest = path.partition(b"/")
        if rest:
            deeper.setdefault(name, {})[rest] = entry
        elif entry:
            entries[name] = entry
        else:
            entries.pop(name, None)
    for name, inner in deeper.items():
        if (below := subtree(entries.get(name))) or any(inner.values()):
            entries[name] = edit(objects, below, inner)
    return write(objects, entries)


def path_text(path: bytes) -> str:
    """Returns a path as text. Bytes that are not UTF-8 appear as escapes."""
    return path.decode(errors="backslashreplace")
