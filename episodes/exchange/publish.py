"""Copies the ledger and objects for strangers, leaving out what would spoil the benchmark."""

import functools
import os
import re
import shutil
from pathlib import Path

import orjson

from episodes.store import Store
from episodes.store.ledger import references
from episodes.store.ledger.chain import Head, Ledger
from episodes.store.ledger.verify import WITHHELD
from versions import tree
from versions.objects import TOMBSTONE, Json, Objects

PRIVATE = {
    "hidden": ("hidden_tree",),
    "solutions": ("solution_tree",),
    "traffic": ("traffic_blob",),
    "programs": (),
}


_SHORTEST_QUOTE = 10
_MARGIN = re.compile(r"^(?:[\s>|+]|E\s|\d+\s*\|)*")  # what test runners put before a line that they quote


@functools.lru_cache(64)
def _hidden_lines(objects: Objects, version: str, task: str) -> frozenset[str]:
    hidden = objects.get_json(version)["tasks"][task].get("hidden_tree")
    texts = (objects.text(entry.hash, 1 << 20) for _, entry in tree.walk(objects, hidden) if entry.is_file)
    lines = (_MARGIN.sub("", line).strip() for text in texts for line in text.splitlines())
    return frozenset(line for line in lines if len(line) >= _SHORTEST_QUOTE)


def discreet(objects: Objects, run: Json, checks: list[Json]) -> list[Json]:
    """The checks, without any output that quotes a line of the hidden files, as a failing test does."""

    def quotes(blob: str) -> bool:
        hidden = _hidden_lines(objects, run.get("graded_by") or run["version"], run["task"])
        lines = objects.text(blob, 64 << 20).splitlines() if hidden else ()
        return any(_MARGIN.sub("", re.sub(r"\x1b\[[\d;]*m", "", line)).strip() in hidden for line in lines)

    return [
        check | {"output_blob": None, "tests_doc": None, "withheld": True}
        if check.get("output_blob") and quotes(check["output_blob"])
        else check
        for check in checks
    ]


def _without_quotes(objects: Objects, records: list[Json]) -> None:
    started = {record["run"]: record for record in records if record["kind"] == "started"}
    for record in records:
        if record["kind"] == "graded":
            record["checks"] = discreet(objects, started[record["run"]], record["checks"])
        for revision in record.get("revisions", ()):
            changes = revision["changes"]
            changes["checks"] = discreet(objects, started[revision["run"]] | changes, changes["checks"])


def copy_ledger(store: Store, target: Path) -> Head:
    with open(target / "ledger.jsonl", "wb") as copy:
        copy.writelines(line for line in store.ledger.lines() if line.endswith(b"\n"))
    return Ledger(target / "ledger.jsonl").head()


def copy_objects(store: Store, target: Path, include: frozenset[str]) -> int:
    """For the ledger already in `target`. Returns how many objects were withheld."""
    objects, copies = store.objects, Objects(target)
    records = [orjson.loads(line) for line in Ledger(target / "ledger.jsonl").lines()]
    named = {reference.hash for reference in references.Walk(objects)(records)}
    if "hidden" not in include:
        _without_quotes(objects, records)
    left_out = {key for name, keys in PRIVATE.items() if name not in include for key in keys} | {"now_blob"}
    # What `reference` leaves behind is the solution.
    solving = {
        r["run"]
        for r in records
        if r["kind"] == "started" and r["agent"] == "reference" and "solutions" not in include
    }
    shown = [record for record in records if record.get("run") not in solving]
    public = {
        reference.hash for reference in references.Walk(objects, keep=lambda key: key not in left_out)(shown)
    }
    if "programs" not in include:
        public -= references.fetched(objects, records)
    (target / "objects").mkdir()
    for name in list(public):
        while not objects.has(name) and os.path.exists(tombstone := objects.place(name) + TOMBSTONE):
            _copy(tombstone, copies.place(name) + TOMBSTONE)
            public.add(name := Path(tombstone).read_text().strip())
        _copy(objects.place(name), copies.place(name))
    withheld = sorted(named - public)
    (target / WITHHELD).write_text("".join(f"{name}\n" for name in withheld))
    return len(withheld)


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copyfile(source, target)
