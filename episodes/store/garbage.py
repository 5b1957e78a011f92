"""`runner gc`: removes caches, and objects that no record names."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import TypedDict

from episodes.store import Store, runs
from episodes.store.ledger import references, verify
from versions.errors import Damaged
from versions.files.objects import Objects


class Collected(TypedDict):
    busy: bool  # another runner was writing, so nothing was removed
    objects: int
    bytes: int


def collect(store: Store) -> Collected:
    """Removes what the store doesn't need, unless a writer is active and may rely on unrecorded objects."""
    verdict = verify.verify(store.root, chain_only=True)
    if verdict.problems:  # a damaged ledger may have lost the record that names an object
        raise Damaged(f"nothing was removed, because {verdict.problems[0]}")
    with store.alone() as alone:
        if not alone:
            return {"busy": True, "objects": 0, "bytes": 0}
        return sweep(store)


def sweep(store: Store) -> Collected:
    """Removes the garbage. Call it inside `store.alone()`, on a verified ledger."""
    store.index.sync()
    named, cut_off = _in_use(store)
    unnamed = [Path(store.objects.place(name)) for name in store.objects.names() if name not in named]
    files = [
        *unnamed,
        *store.root.glob("cache/search*"),
        *store.root.glob("cache/stat/*"),
        *store.root.glob("cache/trials/*"),
        *store.root.glob("cache/solutions/*"),
        *store.root.glob("cache/baselines/*"),
        *store.root.glob("cache/bytecode/*"),
    ]
    folders = [
        *store.root.glob("cache/trees-*"),
        *(path for path in store.root.glob("live/*") if path.name not in cut_off),
        *store.root.glob("tmp"),
    ]
    inside = (parent / name for folder in folders for parent, _, names in folder.walk() for name in names)
    size = sum(map(_size, (*files, *inside)))
    for path in files:
        path.unlink(missing_ok=True)
    (store.root / "cache").mkdir(0o700, exist_ok=True)
    for folder in folders:  # moved first, so that a cached tree is never found half there
        _remove(folder.rename(store.root / "cache" / f"trees-removed-{os.urandom(4).hex()}"))
    return {"busy": False, "objects": len(unnamed), "bytes": size}


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except (FileNotFoundError, PermissionError):  # a search's journal comes and goes; a tree may be locked
        return 0


def _remove(folder: Path) -> None:
    """Removes a folder, even if a `chmod` has closed parts of it."""
    try:
        shutil.rmtree(folder)
    except PermissionError:
        folder.chmod(0o700)
        if any(path.lstat().st_uid != os.geteuid() for path in folder.iterdir()):
            return _remove_layers(folder)
        for parent, below, _ in folder.walk():
            for name in below:
                with contextlib.suppress(OSError):
                    (parent / name).chmod(0o700)
        shutil.rmtree(folder)


def _remove_layers(folder: Path) -> None:
    """Removes a machine's layers in a worker, the only place where an ordinary user has rights to them."""
    from sandbox.workers import Workers

    with Workers() as workers:
        workers.call(shutil.rmtree, folder)


def _in_use(store: Store) -> tuple[set[str], set[str]]:
    """Returns the objects that records name, and the interrupted attempts whose output is not yet stored.

    Redacted bytes that a later run left again are kept only until that run is graded.
    """
    ungraded = references.Walk(Objects(store.root, is_workers=True))(runs.ungraded(store))
    walk, named, cut_off = references.Walk(store.objects), {each.hash for each in ungraded}, set[str]()
    for record in store.records():
        for reference in walk(record):
            named.add(store.objects.successor(reference.hash))
        if record["kind"] == "started":
            cut_off.add(record["run"])
        elif record["kind"] == "executed":
            cut_off.discard(record["run"])
    return named, cut_off
