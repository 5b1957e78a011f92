"""Detects renamed files in a diff, by pairing removed files with added ones of similar content."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from versions.files import tree
from versions.files.objects import Objects

MAX_EDITED = 100  # removed files, and added ones, that are compared by their lines
MAX_EDITED_BYTES = 256 << 10
_MIN_SIMILARITY = 0.5

type Files = dict[bytes, tree.Entry]


def find_renames(objects: Objects, changes: list[tree.Change]) -> dict[bytes, tree.Change]:
    """Maps each renamed file's new path to its removal. A rename keeps at least half of the lines."""
    removed = {path: old for path, old, new in changes if old and not new and old.is_file}
    added = {path: new for path, old, new in changes if new and not old and new.is_file}
    moves = {}
    for pairs in (_same(removed, added), _edited(objects, removed, added)):
        for old, new in pairs:
            if old in removed and new in added:
                moves[new] = tree.Change(old, removed.pop(old), None)
                del added[new]
    return moves


def _same(removed: Files, added: Files) -> Iterator[tuple[bytes, bytes]]:
    """Pairs files of equal content, first those with the same name. Empty files pair only by name."""
    for by_name in (True, False):
        waiting = defaultdict(list)
        for path, entry in reversed(removed.items()):
            if by_name or entry.size:
                waiting[entry.hash, posixpath.basename(path) if by_name else b""].append(path)
        for path, entry in list(added.items()):
            if olds := waiting[entry.hash, posixpath.basename(path) if by_name else b""]:
                yield olds.pop(), path


def _edited(objects: Objects, removed: Files, added: Files) -> Iterator[tuple[bytes, bytes]]:
    """Pairs texts that share most of their lines, the likeliest first."""
    olds = _lines(objects, removed, added) if added else {}
    news = _lines(objects, added, removed) if olds else {}
    shares = [
        (len(a & b) / max(len(a), len(b)), old, new) for old, a in olds.items() for new, b in news.items()
    ]
    yield from ((old, new) for share, old, new in sorted(shares, reverse=True) if share >= _MIN_SIMILARITY)


def _lines(objects: Objects, files: Files, others: Files) -> dict[bytes, set[bytes]]:
    """Returns the set of lines of some small text files, preferring those whose name is also in `others`."""
    names = {posixpath.basename(path) for path in others}
    small = [path for path, entry in files.items() if entry.size <= MAX_EDITED_BYTES]
    small.sort(key=lambda path: posixpath.basename(path) not in names)
    texts = ((path, objects.get(files[path].hash)) for path in small[:MAX_EDITED])
    return {
        path: set(map(bytes.strip, text.splitlines())) - {b""}
        for path, text in texts
        if text.strip() and b"\0" not in text
    }
