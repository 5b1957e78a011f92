"""Chooses and copies the ledger and objects for a public export, leaving out private ones."""

import os
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from episodes.exchange.publish import origins
from episodes.exchange.publish.audience import Audience
from episodes.exchange.publish.origins import Named
from episodes.records.kinds import Line
from episodes.store import Store
from episodes.store.ledger import references
from episodes.store.ledger.chain import Head, Ledger
from episodes.store.ledger.verify import WITHHELD
from versions.files import tree
from versions.files.objects import TOMBSTONE, Objects


@dataclass
class Selection:
    """What an audience gets of a ledger's objects."""

    published: dict[str, Named] = field(default_factory=dict)  # each with the first thing that brought it in
    tombstones: set[str] = field(default_factory=set)  # of published objects that were redacted
    withheld: dict[str, origins.Origin] = field(default_factory=dict)  # those that something published names
    hidden: dict[str, str] = field(default_factory=dict)  # the owner of each withheld folder of hidden files


class Part(TypedDict):
    what: str
    objects: int


def select(objects: Objects, records: list[Line], audience: Audience) -> Selection:
    selection, private = Selection(), list[Named]()
    # The documents that `origins` reads are not followed again. Any other names nothing that is known.
    walk = references.Walk(objects, opens=lambda reference: reference.key.endswith("_tree"))
    whole_walk = references.Walk(objects)
    for named in origins.of_ledger(objects, records):
        if not audience.sees(named.origin):
            private.append(named)
            continue
        for _, name in (whole_walk if named.key == "result_doc" else walk)({named.key: named.hash}):
            standing = objects.successor(name)
            while name != standing and (after := objects.replacement(name)):
                selection.tombstones.add(name)
                name = after
            selection.published.setdefault(name, named)
    present = selection.published.keys() | selection.tombstones
    why = {named.hash: named.origin - audience.shown for named in reversed(private)}
    why |= {
        pair["now_blob"]: frozenset(["redacted"]) for record in records for pair in record.get("replaced", ())
    }
    # List only what `verify` will miss. Listing what lies below would give away hidden files' hashes.
    for _, name in references.Walk(objects, opens=lambda reference: reference.hash in present)(records):
        if name not in present and name != tree.EMPTY:
            selection.withheld[name] = why.get(name, origins.UNKNOWN)
    selection.hidden = {named.hash: named.owner for named in private if named.key == "hidden_tree"}
    return selection


def published_parts(selection: Selection) -> list[Part]:
    def what(named: Named) -> str:
        if named.origin:
            return " and ".join(sorted(named.origin))
        if not named.is_of_a_run:
            return "benchmarks and plans"
        return "agents' files" if named.key in ("workspace_tree", "stamps_blob", "skipped_doc") else "output"

    return _parts(Counter(map(what, selection.published.values())))


def withheld_parts(selection: Selection) -> list[Part]:
    """Names each part by the words that `--include` would need."""
    return _parts(Counter(" and ".join(sorted(origin)) for origin in selection.withheld.values()))


def _parts(counts: Counter[str]) -> list[Part]:
    return [{"what": what, "objects": count} for what, count in sorted(counts.items())]


def copy_ledger(store: Store, target: Path) -> Head:
    with open(target / "ledger.jsonl", "wb") as copy:
        copy.writelines(line for line in store.ledger.lines() if line.endswith(b"\n"))
    return Ledger(target / "ledger.jsonl").head()


def copy_objects(objects: Objects, selection: Selection, target: Path) -> None:
    copies = Objects(target)
    (target / "objects").mkdir()
    for name in (*selection.tombstones, *selection.published):
        os.makedirs(os.path.dirname(copies.place(name)), exist_ok=True)
    for name in selection.tombstones:
        shutil.copyfile(objects.place(name) + TOMBSTONE, copies.place(name) + TOMBSTONE)
    for name in selection.published:
        with open(copies.place(name), "wb") as copy:
            copy.writelines(objects.stream(name))
    (target / WITHHELD).write_text("".join(f"{name}\n" for name in sorted(selection.withheld)))
