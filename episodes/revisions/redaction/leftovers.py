"""Finds and masks a secret in the store's stray files, such as the output of an interrupted attempt."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from episodes.revisions.redaction.masking import Mask
from episodes.revisions.redaction.redact_object import ObjectRedactor
from episodes.store import Store
from sandbox.gateway import traffic
from sandbox.output import STREAMS
from versions.files.objects import chunks, sync


def count(store: Store, mask: Mask, named: Collection[str]) -> int:
    """Returns how many of the files that no record names hold the secret."""
    unnamed = (Path(store.objects.place(name)) for name in store.objects.names() if name not in named)
    loose = (path for folder in ("tmp", "live", "torn") for path in (store.root / folder).rglob("*"))
    return sum(_holds(store, mask, path) for path in (*unnamed, *loose))


def _holds(store: Store, mask: Mask, path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):  # a dry run may look while an attempt ends
        if path.name == "traffic":
            exchanges = traffic.lines(path.read_bytes())
            return ObjectRedactor(store.objects, mask).traffic(exchanges) != exchanges
        return path.is_file() and mask.finds_in(_read(path))
    return False


def mask_live_output(store: Store, mask: Mask) -> None:
    """Masks the output of interrupted attempts. It can't be deleted, as resuming will record it."""
    for path in sorted(store.root.glob("live/*/*")):
        if path.name in ("traffic", *STREAMS.values()) and _holds(store, mask, path):
            with open(new := store.objects.temporary(), "wb") as file:
                if path.name == "traffic":
                    exchanges = traffic.lines(path.read_bytes())
                    file.write(traffic.pack(ObjectRedactor(store.objects, mask).traffic(exchanges)))
                else:
                    file.writelines(mask.stream(_read(path)))
            sync(new)
            os.rename(new, path)


def _read(path: Path) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from chunks(file.fileno())
