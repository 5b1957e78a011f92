"""Validates the results that a worker, perhaps on another host, reports before they go into the ledger."""

from collections.abc import Mapping

from episodes.records import outcome, scoring
from episodes.records.machine import LOST, why_not_rebuilt
from episodes.records.run import Execution, Grading, Run
from versions.errors import HostError


def execution(run: Run, reported: Execution) -> Execution:
    reported.pop("host", None)  # the `started` record says where it ran
    _refuse_unless_sound(run, reported, reported["ended"] in outcome.ENDINGS)
    return reported


def grading(run: Run, reported: Grading) -> Grading:
    """Returns a reported grading, or raises if its outcome or score doesn't follow from its checks."""
    is_lost = LOST in reported["flags"] and why_not_rebuilt(run)
    judged = run | {"flags": [LOST]} if is_lost else run
    decided = outcome.decide(judged, reported["checks"], "fake_pass" in reported["flags"])
    scored = outcome.is_scored(judged, reported["checks"])
    agrees = (reported["scored"], reported["outcome"]) == (scored, decided) and scoring.follows(run, reported)
    _refuse_unless_sound(run, reported, run["ended"] in outcome.UNSCORED or agrees)
    return reported


def _refuse_unless_sound(run: Run, fields: Mapping[str, object], consistent: bool) -> None:
    """Raises if a result is inconsistent, or would overwrite a field that is already recorded."""
    taken = run.keys() - {"flags"} | {"format", "kind", "seq", "prev", "seal", "at"}
    if not consistent or not taken.isdisjoint(fields):
        raise HostError(
            f"the host {run.get('host')} returned a result for run {run['run']} that contradicts itself or the plan"
        )
