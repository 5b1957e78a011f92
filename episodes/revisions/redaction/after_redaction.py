"""Keeps a regrade from storing a redacted secret again, even though the store doesn't know the secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from episodes.attempt import flakiness, grade
from episodes.records.assignment import Assignment
from episodes.records.run import Execution, Grading, Run
from episodes.store import Store, amendments
from episodes.store.ledger import references
from versions.files.objects import Objects
from versions.model.redaction_marks import STARS

_NOT_KEPT = b"[not kept: this run was redacted, and a new output could hold the secret again]\n"


def was_touched(store: Store, run: Run) -> bool:
    return any(each["action"] in amendments.REMOVALS for each in amendments.revisions_of(store, run["run"]))


@contextmanager
def keep_redacted_out(store: Store) -> Iterator[None]:
    """Deletes, when the block ends, any redacted object that a freeze inside it has stored again."""
    objects = store.objects
    records = store.records() if amendments.any_redaction(store) else ()
    gone = {p["was"] for record in records for p in record.get("replaced", ()) if not objects.has(p["was"])}
    try:
        yield
    finally:
        objects.discard_redacted()
        for name in filter(objects.has, gone):
            os.unlink(objects.place(name))


def reveals_redacted(redacted: Any, new: Any) -> bool:
    """Says whether `new` has the original of a text that is masked at the same place in `redacted`."""
    if isinstance(redacted, dict) and isinstance(new, dict):
        return any(reveals_redacted(redacted[key], new[key]) for key in redacted.keys() & new.keys())
    if isinstance(redacted, list) and isinstance(new, list):
        return any(reveals_redacted(old, each) for old in redacted if STARS in str(old) for each in new)
    if isinstance(redacted, str) and isinstance(new, str) and STARS in redacted and STARS not in new:
        before, after = redacted.encode(), new.encode()
        return len(before) == len(after) and all(
            a in (b, ord("*")) for a, b in zip(before, after, strict=True)
        )
    return False


def judge(objects: Objects, assignment: Assignment, execution: Execution, is_touched: bool) -> Grading:
    """Grades stored work in a worker. For a run that was redacted, no new bytes are kept, only verdicts."""
    grading = grade.grade(objects, assignment, execution)
    objects.discard_redacted()
    if is_touched:
        objects.discard()
        grading["checks"] = [_only_known(objects, check) for check in grading["checks"]]
    objects.commit()
    return flakiness.retest(objects, assignment, execution, grading)


def _only_known(objects: Objects, check: Any) -> Any:
    """Returns a check's result without the objects that the store lacks."""

    def is_known(value: object) -> bool:
        return all(objects.has(objects.successor(each.hash)) for each in references.direct(value))

    kept = {key: value for key, value in check.items() if is_known({key: value})}
    if "tests_doc" in check:
        kept.setdefault("tests_doc", None)
    if "output_blob" in check.keys() - kept.keys():
        kept["output_blob"] = objects.put(_NOT_KEPT)
    return kept
