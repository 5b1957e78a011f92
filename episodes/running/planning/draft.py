"""Reads a benchmark for a command that only looks, and so gives it no version number."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from episodes.build import freezing
from episodes.build.builder import Builder
from episodes.store import Store
from versions.model.manifest import Manifest, read_manifest
from versions.model.roster import Roster


class Draft(NamedTuple):
    version: str  # the hash that it has, or would get
    manifest: Manifest
    roster: Roster


def read(store: Store, target: str, say: Callable[[str], None]) -> Draft:
    """`target` is a folder or a version. Call it inside `store.writing()`."""
    path = Path(target)
    if path.name == "benchmark.toml" or (path / "benchmark.toml").exists():
        frozen = freezing.read(Builder(store, say), path)
        return Draft(frozen.version, frozen.manifest, frozen.roster)
    version, roster, _ = freezing.resolve(store, target, say)
    return Draft(version["version"], read_manifest(store.objects, version["version"]), roster)


def masked(target: str) -> list[str]:
    """Returns the benchmark's folder, if it lies in the /usr that jails borrow."""
    folder = Path(target).resolve()
    if folder.is_relative_to("/usr") and folder.exists():
        return [str(folder if folder.is_dir() else folder.parent)]
    return []
