"""Decides which records of a bundle a store lacks, and which contradict what it has. Pure."""

from collections.abc import Iterable
from typing import TypedDict

from episodes.records.kinds import Line
from episodes.records.plan import Slot
from episodes.records.run import Started
from episodes.store.ledger import tables
from versions.files.objects import canonical

_STAGES = ("started", "executed", "graded")  # a run has one of each


class LeftOut(TypedDict):
    """A record of a bundle that was not imported, once for each run that it is about."""

    run: str
    kind: str
    revision: int | None
    action: str | None
    author: str | None
    reason: str | None


def merge(held: Iterable[Line], offered: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """Returns the offered records to append, and those that conflict. If the two stores' histories of a run
    differ, this store's wins, and the bundle's later records of it are left out too. A regrade is all or
    none."""
    runs = {record["run"] for record in offered if "run" in record}
    episodes = {record["episode"] for record in offered if "episode" in record}
    known, taken = set[bytes](), set[tuple[str, str | int]]()
    regrades = {_content(record) for record in offered if record["kind"] == "regrade"}
    for record in held:
        if record.get("run") in runs or record.get("episode") in episodes:
            known.add(_content(record))
            taken.update(_places(record))
            if record["kind"] == "regrade" and _content(record) not in regrades:
                # A new attempt from there would be graded by other checks than the rest.
                taken.update((run, "redo") for run, _ in _places(record))
    new, left_out, diverged = list[Line](), list[LeftOut](), set[str]()
    for record in offered:
        if _content(record) in known:
            continue
        places = _places(record)
        if any(place in taken or place[0] in diverged for place in places):
            diverged.update(run for run, _ in places)
            left_out += [
                _left_out(record, *place) for place in (places[:1] if record["kind"] in _STAGES else places)
            ]
        else:
            new.append(record)
    return new, left_out


def _content(record: Line) -> bytes:
    """Returns what makes a record the same one in two stores. An episode gains fields on being imported."""
    if record["kind"] == "episode":
        return record["episode"].encode()
    return canonical([record["kind"], record["at"], tables.fields(record)])


def _places(record: Line) -> list[tuple[str, str | int]]:
    """Returns the positions that a record fills in runs' histories: a run, and a stage or revision number.
    An attempt also fills its slot in the plan, or the position after the run that it replaces."""
    if record["kind"] == "started":
        started: Started = tables.fields(record)
        slot = canonical([started["episode"], *Slot.from_run(started)]).decode()
        return [(record["run"], "started"), (started["retry_of"] or slot, "next")]
    if record["kind"] in _STAGES:
        return [(record["run"], record["kind"])]
    if record["kind"] == "revision":
        return [(record["run"], record["revision"])]
    if record["kind"] == "progress":
        return [(run, "redo") for run in tables.fields(record).get("redo", ())]
    return [(each["run"], each["revision"]) for each in record.get("revisions", ())]


def _left_out(record: Line, run: str, place: str | int) -> LeftOut:
    fields = tables.fields(record)
    return {
        "run": run,
        "kind": record["kind"],
        "revision": place if isinstance(place, int) else None,
        "action": fields.get("action"),
        "author": fields.get("author"),
        "reason": fields.get("reason"),
    }
