"""Removes caches, and objects that no record names."""

import os
import shutil
from pathlib import Path

import orjson

from episodes.store import Store
from episodes.store.ledger import references, verify
from versions.errors import Damaged
from versions.objects import Json


def collect(store: Store) -> Json:
    """While anything writes to the store it may rely on an object that no record names yet, so nothing goes."""
    verdict = verify.verify(store.root, chain_only=True)
    if verdict.problems:  # a damaged ledger may have lost the record that names an object
        raise Damaged(f"nothing was removed, because {verdict.problems[0]}")
    with store.alone() as alone:
        if not alone:
            return {"busy": True, "objects": 0, "bytes": 0}
        objects, walk = store.objects, references.Walk(store.objects)
        named, unfinished = set[str](), set[str]()
        for record in (orjson.loads(line) for line in store.ledger.lines() if line.endswith(b"\n")):
            named |= {
                name
                for reference in walk(record)
                for name in (reference.hash, objects.successor(reference.hash))
            }
            if record["kind"] in ("started", "executed"):
                unfinished ^= {
                    record["run"]
                }  # what a cut-off attempt printed is published when it is resumed
        unnamed = [Path(objects.place(name)) for name in objects.names() if name not in named]
        folders = [
            *store.root.glob("cache/trees-*"),
            *(path for path in store.root.glob("live/*") if path.name not in unfinished),
        ]
        files = [*unnamed, *store.root.glob("cache/search*")]
        folders += store.root.glob("tmp")
        size = sum(os.lstat(path).st_size for path in files)
        size += sum(
            (parent / name).lstat().st_size
            for folder in folders
            for parent, _, names in folder.walk()
            for name in names
        )
        for path in files:
            os.unlink(path)
        for folder in folders:  # moved first, so that a cached tree is never found half there
            shutil.rmtree(folder.rename(store.root / "cache" / f"trees-removed-{os.urandom(4).hex()}"))
    return {"busy": False, "objects": len(unnamed), "bytes": size}
