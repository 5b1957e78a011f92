"""Copies the ledger and objects for strangers, leaving out what would spoil the benchmark."""

import os
import shutil
from pathlib import Path

import orjson

from episodes.exchange.audience import Audience
from episodes.store import Store
from episodes.store.ledger import references
from episodes.store.ledger.chain import Head, Ledger
from episodes.store.ledger.verify import WITHHELD
from versions import tree
from versions.objects import TOMBSTONE, Objects


def copy_ledger(store: Store, target: Path) -> Head:
    with open(target / "ledger.jsonl", "wb") as copy:
        copy.writelines(line for line in store.ledger.lines() if line.endswith(b"\n"))
    return Ledger(target / "ledger.jsonl").head()


def copy_objects(store: Store, target: Path, audience: Audience) -> int:
    """Copies the objects of the ledger that is already in `target`. Returns how many objects were withheld."""
    objects, copies = store.objects, Objects(target)
    records = [orjson.loads(line) for line in Ledger(target / "ledger.jsonl").lines()]
    named = {reference.hash for reference in references.Walk(objects)(records)}
    public = audience.objects(objects, records)
    (target / "objects").mkdir()
    for name in list(public):
        while not objects.has(name) and os.path.exists(tombstone := objects.place(name) + TOMBSTONE):
            _copy(tombstone, copies.place(name) + TOMBSTONE)
            public.add(name := Path(tombstone).read_text().strip())
        if name != tree.EMPTY or objects.has(name):
            _copy(objects.place(name), copies.place(name))
    withheld = sorted(named - public)
    (target / WITHHELD).write_text("".join(f"{name}\n" for name in withheld))
    return len(withheld)


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copyfile(source, target)
