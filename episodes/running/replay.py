"""Executes a run again from the store alone, and says where it went differently. Nothing is recorded."""

from collections.abc import Iterator
from itertools import islice
from typing import TypedDict

from episodes.attempt import attempt
from episodes.records import outcome
from episodes.records.assignment import assign
from episodes.records.plan import read_plan
from episodes.records.run import Execution, Grading, Run, as_first_recorded
from episodes.running import preflight
from episodes.store import Store, find, new_id
from episodes.transcript import read
from sandbox.workers import Workers
from versions import diff
from versions.errors import HostError, InputError
from versions.manifest import read_manifest
from versions.objects import Objects


class Replayed(TypedDict):
    run: str
    same: bool
    same_workspace: bool
    same_checks: bool
    workspace_hash: str
    replayed_workspace_hash: str
    ended: str | None  # the replay
    first_difference: str | None
    differences: list[str]


def replay(store: Store, run: Run) -> Replayed:
    episode = find.episode(store, run["episode"])
    if (
        episode["purpose"] in ("imported", "by_hand")
        or run["state"] != "graded"
        or run["ended"] in outcome.UNSCORED
    ):
        raise InputError(f"run {run['run']} can't be replayed: Coldbench did not execute it to its end")
    objects = store.objects
    with store.writing(), Workers() as workers:
        agent = next(
            a for a in read_plan(objects, episode["plan_doc"])["agents"] if a["name"] == run["agent"]
        )
        assignment = assign(
            run["version"], read_manifest(objects, run["version"]), run["task"], run["condition"], agent
        )
        if recorded := run.get("traffic_blob"):
            assignment["replay_blob"] = recorded
        preflight.refuse_redacted(store, [assignment, {"manifest_doc": run["version"]}])
        execution, grading = attempt.unrecorded(
            workers, objects, new_id(), assignment | {"masked": episode.get("masked", [])}
        )
        if execution["ended"] == "sandbox_fault":
            raise HostError(execution["fault"], "runner doctor")
        return _compared(objects, run, execution, grading)


def _compared(objects: Objects, run: Run, again: Execution, grading: Grading) -> Replayed:
    before, after = (
        {c["name"]: c["passed"] for c in side["checks"]} for side in (as_first_recorded(run), grading)
    )
    checks = [
        f"the check “{name}” {'passed' if after.get(name) else 'failed'} this time"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    changed = islice(diff.of_trees(objects, run["workspace_tree"], again["workspace_tree"]), 20)
    files = [f"{difference.path} was {difference.change} in the replay" for difference in changed]
    differences = [*islice(_steps(objects, run, again), 1), *files, *checks] if files or checks else []
    return {
        "run": run["run"],
        "same": not differences,
        "same_workspace": not files,
        "same_checks": not checks,
        "workspace_hash": run["workspace_tree"],
        "replayed_workspace_hash": again["workspace_tree"],
        "ended": again["ended"],
        "first_difference": differences[0] if differences else None,
        "differences": differences,
    }


def _steps(objects: Objects, run: Run, again: Execution) -> Iterator[str]:
    """Describes the tool calls whose results differ in more than their numbers, which hold times and process ids."""
    if not run.get("traffic_blob"):
        return
    from sandbox.gateway.recorded import steady

    first, second = (
        [e for e in read.of_execution(objects, side, run["harness_kind"]).conversation if e.kind == "tool"]
        for side in (run, again)
    )
    replayed = {call.call: call for call in second}
    for number, call in enumerate(first, 1):
        other = replayed.get(call.call)
        named = f"tool call {number} ({call.name}: {call.brief_arguments[:80]})"
        if other is None:
            yield f"{named} was not reached"
        elif (steady(call.text), call.status) != (steady(other.text), other.status):
            yield f"{named} gave {other.text[:200]!r}, not {call.text[:200]!r}"
