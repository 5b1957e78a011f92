"""Corrections are revisions appended on top of a run. They change how it is judged, never what was measured."""

from dataclasses import dataclass

from episodes.records import outcome
from episodes.records.kinds import RevisionRecord
from episodes.records.run import Judgement, Run
from episodes.revisions.revision import MAX_TEXT, Conflict, signed, successor
from episodes.store import Store, find
from versions.errors import InputError

ACTIONS = ("void", "reinstate", "outcome", "note", "redact")


@dataclass(frozen=True)
class Correction:
    action: str
    author: str
    reason: str
    value: str = ""  # the new outcome, the note, or the text to redact


def correct(store: Store, run_id: str, seen_revision: int, correction: Correction) -> Run:
    """Appends a revision, unless the run has had another since `seen_revision`. Returns the run."""
    signature = signed(correction.author, correction.reason)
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
            changes = _changes(run, correction)
            revision: RevisionRecord = {
                **successor(run),
                **signature,
                "action": correction.action,
                "changes": changes,
            }
            if correction.action == "note":
                revision["note"] = correction.value.strip()
            store.append(("revision", revision))
    store.index.sync()
    return find.run(store, run_id)


def _changes(run: Run, correction: Correction) -> Judgement:
    value = correction.value.strip()
    match correction.action:
        case "void" if run["voided"]:
            raise InputError("the run is already void")
        case "void":
            return {"voided": True, "scored": False}
        case "reinstate" if not run["voided"]:
            raise InputError("the run is not void")
        case "reinstate" if run.get("redone"):
            raise InputError("a new attempt has taken this run's place, and the two can't both be scored")
        case "reinstate":
            return {"voided": False, "scored": outcome.is_scored(run, run["checks"])}
        case "outcome":
            for name in outcome.OUTCOMES:
                if name == value != run["outcome"]:
                    return {"outcome": name}
            others = ", ".join(name for name in outcome.OUTCOMES if name != run["outcome"])
            raise InputError(f"the outcome is {run['outcome']}, and can be changed to one of {others}")

        case "note" if len(value) <= MAX_TEXT:
            return {}
        case "note":
            raise InputError(f"a note is limited to {MAX_TEXT:,} characters")
    raise InputError(f"a correction is one of {', '.join(ACTIONS)}")
