"""Checks that an untrusted ledger follows the rules by which Coldbench writes one.
The hash chain shows that no line was changed; these rules, that no later line silently undoes one."""

from collections.abc import Iterable, Iterator

from episodes.records import labels, outcome, scoring
from episodes.records.kinds import Line, Revision
from episodes.records.run import Judgement, Run, as_first_recorded
from episodes.store.ledger import tables

_MAY_CHANGE = {  # by action; the others change nothing
    "void": {"voided", "scored"},
    "reinstate": {"voided", "scored"},
    "outcome": {"outcome", "score"},
    "score": {"outcome", "score"},
    "regrade": {"outcome", "score", "scored", "flags", "checks", "graded_by"},
    outcome.NOT_REGRADED: {"flags", "scored"},
}


def of_records(records: Iterable[Line]) -> Iterator[str]:
    known, graded, voided = set[tuple[str, str]](), set[str](), set[str]()
    for record in records:
        kind, fields, where = record["kind"], tables.fields(record), f"record {record['seq']}"
        if key := {"version": "version", "episode": "episode", "started": "run"}.get(kind):
            if (key, fields[key]) in known:
                yield f"{where} takes the place of an earlier {key}, {fields[key]}"
            known.add((key, fields[key]))
        elif kind in ("executed", "graded") and record["run"] in graded:
            yield f"{where} gives the run {record['run']} another result, and is no revision"
        elif kind == "progress" and not voided.issuperset(fields.get("redo", ())):
            yield f"{where} replaces a run that was never voided"
        if kind == "graded":
            graded.add(record["run"])
        elif kind == "revision" and fields["action"] == "void":
            voided.add(record["run"])


def of_run(run: Run, revisions: list[Revision]) -> Iterator[str]:
    first = as_first_recorded(run)
    if run["ended"] is not None and not _follows_from_its_checks(run, first):
        yield f"was recorded as {labels.result(first)}, which is not what its ending and checks give"
    for number, revision in enumerate(revisions, 1):
        action, after = revision["action"], revision["after"]
        if revision["revision"] != number or not revision["changes"].keys() <= _MAY_CHANGE.get(action, set()):
            yield f"has a revision {number} that is out of order, or changes more than `{action}` may"
        elif action == "regrade" and not _follows_from_its_checks(run, after):
            yield f"was regraded as {labels.result(after)}, which is not what its new checks give"
        elif run["ended"] is not None and after["scored"] != _is_scored(run, after):
            yield f"is scored or unscored by revision {number}, for no reason that it gives"


def _is_scored(run: Run, judged: Judgement) -> bool:
    return not judged.get("voided") and outcome.is_scored(
        {"ended": run["ended"], "flags": judged["flags"]}, judged["checks"]
    )


def _follows_from_its_checks(run: Run, judged: Judgement) -> bool:
    decided = outcome.decide(run, judged["checks"], "fake_pass" in judged["flags"])
    is_as_decided = (judged["outcome"], judged["scored"]) == (decided, _is_scored(run, judged))
    return is_as_decided and scoring.follows(run, judged)
