"""Carries out a redaction or a withdrawal: replaces objects, appends revisions and deletes the old bytes.
Nothing else deletes what a record names. The store verifies after each stage, and a repeat resumes."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypedDict

from episodes.records.kinds import Replacement, Revision, RevisionRecord, Signature
from episodes.records.run import Run
from episodes.revisions.redaction.holders import Holders
from episodes.revisions.revision import successor
from episodes.store import Store, amendments, find, garbage, runs
from episodes.store.ledger import references
from versions.errors import InputError
from versions.files import pack
from versions.files.objects import sync

OUT_OF_REACH = (
    "Revoke the secret, whatever is removed here. No search sees into screenshots, git objects, or compressed or"
    " encoded files. Fetched programs, the ledger, and exports, bundles and backups already made are not changed."
)
_NOT_ALONE = (
    "An episode or another command is using the store, so temporary files and the output of running attempts were"
    " not cleared. Repeat this when it has ended."
)
_PATIENCE_S = 2  # enough for another correction to end


class Touched(TypedDict):
    run: str
    places: list[str]
    graded: bool  # if not, it can't be given a revision


class Effect(TypedDict):
    """What a redaction or a withdrawal touches, and what it leaves. It never holds the secret."""

    objects: int  # that are replaced
    runs: list[Touched]
    versions: list[str]  # that can't be run afterwards
    leftovers: int  # files that no record names, which are deleted or masked
    stays: list[str]  # sentences on where it can't be removed
    unreachable: list[str]  # parts of this run that can't be searched, as `--withdraw` names them


@dataclass(frozen=True)
class RemovalAction:
    """What the revisions of one redaction or withdrawal have in common."""

    action: str
    signature: Signature
    stars: int | None = None

    def made(self, revision: Revision) -> bool:
        signature = Signature(author=revision["author"], reason=revision["reason"])
        return self == RemovalAction(revision["action"], signature, revision.get("stars"))

    def is_on(self, store: Store, run: str) -> bool:
        return any(map(self.made, amendments.revisions_of(store, run)))


@dataclass(frozen=True)
class Removal:
    """A planned removal. Nothing changes until `carry_out`."""

    replacements: dict[str, Iterable[bytes]]  # in the order in which the objects must go
    effect: Effect
    tidy: Callable[[], None] = lambda: None  # clears what lies outside the objects


def cautions(effect: Effect) -> list[str]:
    """Returns what whoever removes a secret must be told, on the command line and in the form."""
    said = list(effect["stays"])
    if effect["versions"]:
        said.append(f"These versions lose bytes, and can't be run again: {', '.join(effect['versions'])}.")
    if waiting := [each["run"][:12] for each in effect["runs"] if not each["graded"]]:
        said.append(
            f"These runs are not graded yet and get no revision: {', '.join(waiting)}."
            " Their checks will see what replaced it, so look at them once they are graded."
        )
    said.append(OUT_OF_REACH)
    if effect["unreachable"]:
        said.append(f"This run has these, which can be withdrawn whole: {', '.join(effect['unreachable'])}.")
    return said


def touched(store: Store, holders: Holders) -> list[Touched]:
    return [
        Touched(run=run["run"], places=places, graded=run["state"] == "graded")
        for run in runs.each(store, unfinished=True)
        if (places := holders.places_in(run))
    ]


@contextmanager
def alone_if_possible(store: Store) -> Iterator[bool]:
    """Keeps every other writer out if it can, and yields whether it does."""
    with store.writing():  # refuses a read-only store
        deadline = time.monotonic() + _PATIENCE_S
    while True:
        with store.alone() as is_alone:
            if is_alone:
                (store.root / "tmp").mkdir(0o700, exist_ok=True)
                try:
                    yield True
                finally:
                    store.objects.discard()
                return
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    with store.writing():
        yield False


def _refuse_if_in_use(store: Store, removal: Removal) -> None:
    """Raises if the removal touches something that a running attempt or a pending check may read."""
    given = [
        record for record in store.records() if record["kind"] in ("version", "roster", "episode", "build")
    ]
    in_use = references.Walk(store.objects)([given, runs.ungraded(store)])
    if any(store.objects.successor(name) in removal.replacements for _, name in in_use):
        raise InputError(
            "nothing was removed, because an episode or another command is using the store, and may need what"
            " holds it. Revoke the secret now, and repeat this when that has ended",
            "wait, or stop the episode and resume it afterwards",
        )


def carry_out(store: Store, run: Run, act: RemovalAction, removal: Removal, is_alone: bool) -> None:
    """Applies a removal. Call it inside `alone_if_possible`, with the ledger locked."""
    if not is_alone:
        _refuse_if_in_use(store, removal)
    objects = store.objects
    stored = {name: objects.put_stream(content) for name, content in removal.replacements.items()}
    replaced = {name: new for name, new in stored.items() if objects.successor(new) != name}  # never a ring
    objects.commit()
    if revisions := _revisions(store, run, act, removal.effect, replaced):
        store.append(*(("revision", revision) for revision in revisions))
    for name, new in replaced.items():
        objects.write_tombstone(name, new)
    sync(store.root, whole_file_system=True)
    for name in replaced:
        os.unlink(objects.place(name))
    if is_alone:
        removal.tidy()
        garbage.sweep(store)
    else:
        for cache in store.root.glob("cache/search*"):
            cache.unlink(missing_ok=True)
        pack.remove_all(store.root)
        removal.effect["stays"].append(_NOT_ALONE)
    if (store.root / "torn").exists():
        shutil.rmtree(store.root / "torn")
    sync(store.root, whole_file_system=True)


def _revisions(
    store: Store, run: Run, act: RemovalAction, effect: Effect, replaced: dict[str, str]
) -> list[RevisionRecord]:
    """Returns the revisions that are not there yet. The first explains the tombstones."""
    recorded = {(p["was"], p["now_blob"]) for record in store.records() for p in record.get("replaced", ())}
    is_new = not recorded.issuperset(replaced.items())
    holders = [run["run"], *(each["run"] for each in effect["runs"] if each["graded"])]
    revisions = []
    for holder in dict.fromkeys(holders):
        if is_new or not act.is_on(store, holder):
            pairs = [Replacement(was=name, now_blob=new) for name, new in replaced.items()]
            revision: RevisionRecord = {
                **successor(find.run(store, holder)),
                **act.signature,
                "action": act.action,
                "changes": {},
                "replaced": pairs if holder == run["run"] else [],
            }
            if act.stars:
                revision["stars"] = act.stars
            revisions.append(revision)
    return revisions
