"""Lists the files that an agent changed, leaving out caches such as __pycache__ and .git."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain

from versions.files import tree
from versions.files.objects import Objects

_CACHE_FOLDERS = frozenset(
    b".git __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .cache .npm .vite .vitest "
    b".nyc_output .gradle .eslintcache .coverage .DS_Store".split()
)
_CACHE_FILES = (b".pyc", b".tsbuildinfo")


def cache_matcher(objects: Objects, start: str, workspace: str) -> Callable[[bytes], bool]:
    """Returns a function that says whether a path is part of a cache."""

    @cache
    def is_tagged(top: bytes) -> bool:
        # cargo's target/ and others mark themselves: https://bford.info/cachedir/
        # A tag added to a folder of the task doesn't count, or it would hide the edits there.
        tag = top + b"/CACHEDIR.TAG"
        return bool(tree.find(objects, start if top in started else workspace, tag))

    def is_cache(path: bytes) -> bool:
        parts = path.split(b"/")
        if not _CACHE_FOLDERS.isdisjoint(parts) or path.endswith(_CACHE_FILES):
            return True
        return len(parts) > 1 and is_tagged(parts[0])

    started = tree.read(objects, start)
    return is_cache


def made(objects: Objects, start: str, workspace: str) -> Iterator[tree.Change]:
    is_cache = cache_matcher(objects, start, workspace)
    return (change for change in tree.changes(objects, start, workspace) if not is_cache(change.path))


def split_off_caches(
    objects: Objects, start: str, workspace: str, wanted: Callable[[bytes], bool] = bool
) -> tuple[list[tree.Change], Counter[bytes]]:
    """Returns the changes outside caches, and the number of changes in each cache, by its name."""
    is_cache = cache_matcher(objects, start, workspace)
    kept, left_out = [], Counter[bytes]()
    for change in tree.changes(objects, start, workspace):
        if not wanted(change.path):
            continue
        if is_cache(change.path):
            left_out[_cache_name(change.path)] += 1
        else:
            kept.append(change)
    return kept, left_out


def _cache_name(path: bytes) -> bytes:
    parts = path.split(b"/")
    named = (part for part in parts if part in _CACHE_FOLDERS)
    endings = (b"*" + ending for ending in _CACHE_FILES if path.endswith(ending))
    return next(chain(named, endings), parts[0])
