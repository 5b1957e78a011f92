"""Corrects a run (void, reinstate, new outcome or score, note, redact, withdraw) by appending a revision to it."""

from dataclasses import dataclass
from statistics import fmean

from episodes.records import outcome, scoring
from episodes.records.kinds import RevisionRecord
from episodes.records.run import Judgement, Outcome, Run, grader_of
from episodes.revisions.redaction import removal
from episodes.revisions.redaction.removal import Effect, Removal, RemovalAction
from episodes.revisions.revision import MAX_TEXT, Conflict, signed, successor
from episodes.store import Store, amendments, find
from versions.errors import InputError
from versions.model.manifest import pass_mark, shared_manifest

ACTIONS = ("void", "reinstate", "outcome", "score", "note", *amendments.REMOVALS)


@dataclass(frozen=True)
class Correction:
    action: str
    author: str
    reason: str
    value: str = ""  # the new outcome or score, the note, the text to redact, or what to withdraw
    even_frozen: bool = False  # withdraw it though a version has the same bytes

    @property
    def secret(self) -> str:
        """The text to redact, without what copying and pasting adds around it."""
        return self.value.strip().strip("\ufeff\u200b").strip()


def correct(store: Store, run_id: str, seen_revision: int, correction: Correction) -> Effect | None:
    """Appends a revision, unless the run has had another since `seen_revision`.
    Returns what a redaction or a withdrawal affected."""
    signature, effect = signed(correction.author, correction.reason), None
    removes = correction.action in amendments.REMOVALS
    with removal.alone_if_possible(store) if removes else store.writing() as is_alone, store.ledger.locked():
        run = _current(store, run_id, seen_revision, correction)
        if removes:
            planned = _removal(store, run, correction)
            removal.carry_out(store, run, _act(correction), planned, bool(is_alone))
            effect = planned.effect
        else:
            revision: RevisionRecord = {
                **successor(run),
                **signature,
                "action": correction.action,
                "changes": _changes(run, correction, _pass_mark(store, run)),
            }
            if correction.action == "note":
                revision["note"] = correction.value.strip()
            store.append(("revision", revision))
    store.index.sync()
    return effect


def preview(store: Store, run_id: str, seen_revision: int, correction: Correction) -> Effect:
    """Returns what a redaction or a withdrawal would touch, and changes nothing."""
    with store.reading():
        return _removal(store, _current(store, run_id, seen_revision, correction), correction).effect


def _current(store: Store, run_id: str, seen_revision: int, correction: Correction) -> Run:
    store.index.sync()
    run = find.run(store, run_id)
    if run["state"] != "graded":
        raise InputError(f"run {run_id} has not been graded, so there is nothing to correct yet")
    if run["revision"] != seen_revision and not _is_a_repeat(store, run, seen_revision, correction):
        raise Conflict(
            f"run {run_id} is at revision {run['revision']}, not {seen_revision}: someone else has corrected it",
            "look at it again first",
        )
    return run


def _is_a_repeat(store: Store, run: Run, seen_revision: int, correction: Correction) -> bool:
    """Says whether the only revision since is that of this very removal, which may have been cut short."""
    return (
        correction.action in amendments.REMOVALS
        and run["revision"] == seen_revision + 1 > 0
        and _act(correction).made(amendments.revisions_of(store, run["run"])[-1])
    )


def _act(correction: Correction) -> RemovalAction:
    stars = len(correction.secret) if correction.action == "redact" else None
    return RemovalAction(correction.action, signed(correction.author, correction.reason), stars)


def _removal(store: Store, run: Run, correction: Correction) -> Removal:
    from episodes.revisions.redaction import text_redaction, withdrawal

    act = _act(correction)
    if correction.action == "redact":
        return text_redaction.plan(store, run, correction.secret, act)
    return withdrawal.plan(store, run, correction.value, correction.even_frozen)


def _pass_mark(store: Store, run: Run) -> float | None:
    """Returns the score at which a run's task is passed, or None if it has no reward."""
    task = shared_manifest(store.objects, grader_of(run))["tasks"][run["task"]]
    marks = [pass_mark(check) for check in task.get("checks", ()) if check.get("reward")]
    return fmean(marks) if marks else None


def _with_outcome(run: Run, name: Outcome, mark: float | None) -> Judgement:
    """Returns a new outcome, with a score that doesn't contradict it."""
    if mark is None:
        return {"outcome": name}
    score = scoring.score_of(run)
    if name == "pass":
        return {"outcome": name, "score": mark if score is None else max(score, mark)}
    is_kept = score is not None and (score <= 0 or (name == "partial" and score < mark))
    return {"outcome": name, "score": score if is_kept else None}


def _with_score(run: Run, text: str, mark: float | None) -> Judgement:
    if mark is None:
        raise InputError("the run's task has no reward, so its outcome gives its score", "change the outcome")
    try:
        score = float(text)
    except ValueError:
        raise InputError("a score is a number, such as 0.75") from None
    if not abs(score) <= scoring.LARGEST:
        raise InputError(f"a score lies between -{scoring.LARGEST:g} and {scoring.LARGEST:g}")
    if score == scoring.score_of(run):
        raise InputError("the run has this score already")
    return {"outcome": "pass" if score >= mark else "partial" if score > 0 else "fail", "score": score}


def _changes(run: Run, correction: Correction, mark: float | None) -> Judgement:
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
                    return _with_outcome(run, name, mark)
            others = ", ".join(name for name in outcome.OUTCOMES if name != run["outcome"])
            raise InputError(f"the outcome is {run['outcome']}, and can be changed to one of {others}")
        case "score":
            return _with_score(run, value, mark)
        case "note" if len(value) <= MAX_TEXT:
            return {}
        case "note":
            raise InputError(f"a note is limited to {MAX_TEXT:,} characters")
    raise InputError(f"a correction is one of {', '.join(ACTIONS)}")
