"""Corrections are revisions appended on top of a run. They change how it is judged, never what was measured."""

from dataclasses import dataclass

from episodes.records import outcome
from episodes.store import Store, find
from versions.errors import InputError
from versions.objects import Json

ACTIONS = ("void", "reinstate", "outcome", "note", "redact")
MAX_TEXT = 4000


class Conflict(InputError):
    """Someone else corrected the run first."""


@dataclass(frozen=True)
class Correction:
    action: str
    author: str
    reason: str
    value: str = ""  # the new outcome, the note, or the text to redact


def signed(author: str, reason: str) -> Json:
    for name, text, limit in (("an author", author, 200), ("a reason", reason, MAX_TEXT)):
        if not 0 < len(text.strip()) <= limit:
            raise InputError(f"this needs {name} of 1 to {limit:,} characters")
    return {"author": author.strip(), "reason": reason.strip()}


def successor(run: Json) -> Json:
    return {"run": run["run"], "revision": run["revision"] + 1, "supersedes": run["revision"]}


def correct(store: Store, run_id: str, seen_revision: int, correction: Correction) -> Json:
    """Appends a revision, unless the run has had another since `seen_revision`. Returns the run."""
    signature = signed(correction.author, correction.reason) | {"action": correction.action}
    with store.writing(), store.ledger.locked():
        store.index.sync()
        run = find.run(store, run_id)
        if run["state"] != "graded":
            raise InputError(f"run {run_id} has not been graded, so there is nothing to correct yet")
        if run["revision"] != seen_revision:
            raise Conflict(
                f"run {run_id} is at revision {run['revision']}, not {seen_revision}: someone else has corrected it",
                "look at it again first",
            )
        if correction.action == "redact":
            from episodes.revisions import redaction

            redaction.redact(store, run, correction.value, signature)
        else:
            store.append(("revision", successor(run) | signature | _effect(run, correction)))
    store.index.sync()
    return find.run(store, run_id)


def _effect(run: Json, correction: Correction) -> Json:
    value = correction.value.strip()
    match correction.action:
        case "void" if run["voided"]:
            raise InputError("the run is already void")
        case "void":
            return {"changes": {"voided": True, "scored": False}}
        case "reinstate" if not run["voided"]:
            raise InputError("the run is not void")
        case "reinstate":
            return {"changes": {"voided": False, "scored": run["ended"] not in outcome.UNSCORED}}
        case "outcome" if value not in outcome.OUTCOMES or value == run["outcome"]:
            others = ", ".join(name for name in outcome.OUTCOMES if name != run["outcome"])
            raise InputError(f"the outcome is {run['outcome']}, and can be changed to one of {others}")
        case "outcome":
            return {"changes": {"outcome": value}}
        case "note" if len(value) <= MAX_TEXT:
            return {"changes": {}, "note": value}
        case "note":
            raise InputError(f"a note is limited to {MAX_TEXT:,} characters")
    raise InputError(f"a correction is one of {', '.join(ACTIONS)}")


def of_run(store: Store, run: str) -> list[Json]:
    return store.index.docs("SELECT doc FROM revisions WHERE run = ? ORDER BY seq", run)


def standing(judgement: Json) -> str:
    return "void" if judgement["voided"] else judgement["outcome"] if judgement["scored"] else "unscored"


def summary(revision: Json) -> str:
    before, after = standing(revision["before"]), standing(revision["after"])
    return f"{revision['action']}: {before} → {after}" if before != after else str(revision["action"])
