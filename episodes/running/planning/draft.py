"""Reads a benchmark for a command that only looks, and so gives it no version number."""

from collections.abc import Callable
from pathlib import Path

from episodes.build import freezing, upgrade
from episodes.build.builder import Builder
from episodes.store import Store
from versions.freeze.benchmark_reader import Frozen


def read(store: Store, target: str, say: Callable[[str], None]) -> Frozen:
    """`target` is a folder or a version. Call it inside `store.writing()`."""
    if stored := freezing.stored_version(store, target):
        return upgrade.read_current(store, stored, say)
    return freezing.read(Builder(store, say), Path(target))


def masked(target: str) -> list[str]:
    """Returns the benchmark's folder, if it lies in the /usr that jails borrow."""
    folder = Path(target).resolve()
    if folder.is_relative_to("/usr") and folder.exists():
        return [str(folder if folder.is_dir() else folder.parent)]
    return []
