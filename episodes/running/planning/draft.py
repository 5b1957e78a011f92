"""Reads a benchmark without recording a version, for commands such as a dry run or `shell`."""

from collections.abc import Callable
from pathlib import Path

from episodes.build import freezing, upgrade
from episodes.build.builder import Builder
from episodes.store import Store
from versions.freeze.benchmark_reader import Frozen


def read(store: Store, target: str, say: Callable[[str], None]) -> Frozen:
    """Freezes a folder, or reads a stored version. Call it inside `store.writing()`."""
    if stored := freezing.stored_version(store, target):
        return upgrade.read_current(store, stored, say)
    return freezing.read(Builder(store, say), Path(target))


def masked(target: str) -> list[str]:
    """Returns the benchmark's folder if jails must hide it, as it lies in the /usr that they mount."""
    folder = Path(target).resolve()
    if folder.is_relative_to("/usr") and folder.exists():
        return [str(folder if folder.is_dir() else folder.parent)]
    return []
