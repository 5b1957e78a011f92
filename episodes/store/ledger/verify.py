"""`runner verify`: checks the ledger's chain, every object and the unpacked trees, without the index."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from episodes.records.kinds import Line
from episodes.store.ledger import chain, references
from episodes.store.ledger.chain import Head, Ledger
from versions.errors import Damaged, InputError
from versions.files import tree, tree_cache
from versions.files.objects import Objects, digest, hash_file

WITHHELD = "withheld.txt"  # in an export: the objects left out on purpose
MAX_PROBLEMS = 100


@dataclass
class Verification:
    head: Head = chain.ORIGIN
    objects: int = 0
    withheld: int = 0
    redacted: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fault(self, problem: str) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)
        elif len(self.problems) == MAX_PROBLEMS:
            self.problems.append("and more")


def verify(store: Path, expected: Head | None = None, chain_only: bool = False) -> Verification:
    ledger = Ledger(store / "ledger.jsonl")
    if not ledger.path.exists() and not (store / "objects").is_dir():
        raise InputError(
            f"there is no store at {store}", "give the folder that holds ledger.jsonl with --store"
        )
    verdict = Verification()
    lines = _sound_lines(ledger, expected, verdict)
    if chain_only:
        for _ in lines:
            pass
    else:
        _objects(Objects(store), lines, verdict)
        _unpacked_trees(store, verdict)
    return verdict


def _unpacked_trees(store: Path, verdict: Verification) -> None:
    for path in tree_cache.altered(Objects(store)):
        shown = tree.path_text(bytes(path.relative_to(store)))
        verdict.fault(f"{shown!r} is not as it was unpacked; `runner gc` mends that, and loses nothing")


def _sound_lines(ledger: Ledger, expected: Head | None, verdict: Verification) -> Iterator[bytes]:
    found = chain.ORIGIN if expected and expected.seq == 0 else None
    for raw in ledger.lines():
        line, previous = raw[:-1], verdict.head
        try:
            if not raw.endswith(b"\n"):
                chain.refuse_unless_torn(raw, f"record {previous.seq + 1}")
                verdict.notes.append(
                    f"a torn line follows record {previous.seq}; the next append sets it aside"
                )
                break
            verdict.head = chain.follow(previous, line)
            yield line
        except (Damaged, chain.Unknown) as error:
            verdict.fault(error.message)
            verdict.head = _head_after_fault(previous, line)
        if expected and verdict.head.seq == expected.seq:
            found = verdict.head
    if expected and not found:
        verdict.fault(f"record {expected.seq} is missing: the ledger was cut after record {verdict.head.seq}")
    elif expected and found and not found.hash.startswith(expected.hash):
        verdict.fault(f"record {expected.seq} is not the given head: it or an earlier record was rewritten")


def _head_after_fault(previous: Head, line: bytes) -> Head:
    """Returns the head to continue from after a fault, so that it isn't reported for every later line."""
    try:
        return chain.link(line, "")[0]
    except (Damaged, chain.Unknown):
        return Head(previous.seq + 1, digest(line))


def _objects(objects: Objects, lines: Iterator[bytes], verdict: Verification) -> None:
    listing = objects.store / WITHHELD
    withheld = set(listing.read_text(errors="replace").split()) if listing.exists() else set()
    walk = references.Walk(objects, lenient=True)
    named_by: dict[str, int] = {}
    replaced: dict[str, set[str]] = {}  # a bundle skips the steps between two redactions of one object
    for line in lines:
        try:
            record: Line = orjson.loads(line)
        except orjson.JSONDecodeError:
            verdict.fault(f"record {verdict.head.seq} is not JSON")
            continue
        for pair in record.get("replaced", ()):
            replaced.setdefault(pair["was"], set()).add(pair["now_blob"])
        for reference in walk(record):
            named_by.setdefault(reference.hash, record["seq"])
    for name, seq in named_by.items():
        if (replacement := objects.replacement(name)) is not None:
            verdict.redacted += 1
            if replacement not in replaced.get(name, ()):
                verdict.fault(
                    f"object {name}, named by record {seq}, has a tombstone that no revision explains"
                )
        elif not objects.has(name):
            if name in withheld:
                verdict.withheld += 1
            elif name != tree.EMPTY:
                verdict.fault(f"object {name}, named by record {seq}, is missing")
    if back := [name for name in replaced if objects.has(name)]:
        verdict.notes.append(
            f"{len(back)} redacted objects have been written again, or their removal was cut short,"
            f" such as {back[0]}; `runner gc` deletes the former, and repeating it finishes the latter"
        )
    for name in objects.names():  # also those that no record names: a later one may come to rely on them
        try:
            sound = hash_file(objects.place(name)) == name
        except FileNotFoundError:  # collected meanwhile
            continue
        except OSError:
            sound = False
        verdict.objects += 1
        if not sound:
            by = f", named by record {named_by[name]}," if name in named_by else ""
            verdict.fault(f"object {name}{by} has changed since it was stored")
