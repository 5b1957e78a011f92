"""Executes a run again from the store alone, and says where it went differently. Nothing is recorded."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypedDict

from episodes.attempt import attempt
from episodes.records import outcome
from episodes.records.assignment import Assignment, assign
from episodes.records.plan import read_plan
from episodes.records.run import Execution, Grading, Run, as_first_recorded
from episodes.running.preflight import readiness
from episodes.store import Store, find, new_id
from episodes.store.ledger import references
from episodes.transcript import read
from sandbox.workers import Workers
from versions.diff import differences
from versions.errors import HostError, InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model import protocol
from versions.model.manifest import read_manifest


class Replayed(TypedDict):
    run: str
    protocol: int  # under which the run was made; a replay follows the current one
    same: bool
    same_workspace: bool
    same_checks: bool
    workspace_hash: str
    replayed_workspace_hash: str
    ended: str | None  # the replay
    first_difference: str | None
    differences: list[str]


def assignment_of(store: Store, run: Run) -> Assignment:
    episode, objects = find.episode(store, run["episode"]), store.objects
    if (
        episode["purpose"] in ("imported", "by_hand")
        or run["state"] != "graded"
        or not outcome.was_checked(run)
    ):
        raise InputError(f"run {run['run']} can't be replayed: Coldbench did not execute it to its end")
    agent = next(a for a in read_plan(objects, episode["plan_doc"])["agents"] if a["name"] == run["agent"])
    manifest = read_manifest(objects, run["version"])
    assignment = assign(run["version"], manifest, run["task"], run["condition"], agent)
    if agent["provider"]:  # even with no traffic, so that a replay never reaches a provider or reads a key
        assignment["replay_blob"] = run.get("traffic_blob") or tree.EMPTY
    return assignment | {"masked": episode.get("masked", [])}


def require_objects(store: Store, run: Run) -> None:
    """Raises Missing unless the store has all that a replay needs. Only `reference` needs the solution."""
    assignment = assignment_of(store, run)
    for _, name in references.Walk(store.objects)(_without_withheld_solution(store, assignment)):
        store.objects.size(name)


def _without_withheld_solution(store: Store, assignment: Assignment) -> Assignment:
    solution = assignment["solution_tree"]
    is_withheld = solution and not store.objects.has(store.objects.successor(solution))
    needs_it = assignment["harness"]["kind"] == "reference"
    return assignment | {"solution_tree": None} if is_withheld and not needs_it else assignment


def replay(store: Store, run: Run, say: Callable[[str], None]) -> Replayed:
    objects, assignment = store.objects, _without_withheld_solution(store, assignment_of(store, run))
    if (followed := read_manifest(objects, run["version"])["protocol"] or 0) != protocol.CURRENT:
        say(protocol.upgrade_note(f"run {run['run'][:8]}", followed))
    with store.writing(), Workers() as workers:
        readiness.refuse_redacted(store, [assignment, {"manifest_blob": run["version"]}])
        execution, grading = attempt.unrecorded(workers, objects, new_id(), assignment)
        if execution["ended"] == "sandbox_fault":
            raise HostError(execution["fault"], "runner doctor")
        return _compared(objects, run, followed, execution, grading)


def _compared(objects: Objects, run: Run, followed: int, again: Execution, grading: Grading) -> Replayed:
    before, after = (
        {c["name"]: c["passed"] for c in side["checks"]} for side in (as_first_recorded(run), grading)
    )
    if run["ended"] == again["ended"] == "time_limit" and not after:
        before = {}  # protocol 1 ran the checks after every time-out, though they decided nothing
    checks = [
        f"the check “{name}” {'passed' if after.get(name) else 'failed'} this time"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    changed = islice(differences.of_trees(objects, run["workspace_tree"], again["workspace_tree"]), 20)
    files = [f"{difference.path} was {difference.change} in the replay" for difference in changed]
    found = (
        [*islice(_differing_tool_calls(objects, run, again), 1), *files, *checks] if files or checks else []
    )
    return {
        "run": run["run"],
        "protocol": followed,
        "same": not found,
        "same_workspace": not files,
        "same_checks": not checks,
        "workspace_hash": run["workspace_tree"],
        "replayed_workspace_hash": again["workspace_tree"],
        "ended": again["ended"],
        "first_difference": found[0] if found else None,
        "differences": found,
    }


def _differing_tool_calls(objects: Objects, run: Run, again: Execution) -> Iterator[str]:
    """Describes the tool calls whose results differ in more than their numbers, which hold times and process ids."""
    if not run.get("traffic_blob"):
        return
    from sandbox.gateway.errors import without_numbers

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
        elif (without_numbers(call.text), call.status) != (without_numbers(other.text), other.status):
            yield f"{named} gave {other.text[:200]!r}, not {call.text[:200]!r}"
