"""Runs a task's checks on stored work and decides the outcome."""

from episodes.attempt import broken_checks, stored
from episodes.checks import kinds
from episodes.checks.case import Case, result
from episodes.records import outcome
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.records.machine import LOST, MachineLeft, why_not_rebuilt
from episodes.records.run import Execution, Grading
from episodes.workspace import changes
from episodes.workspace.environment import Environment
from sandbox.errors import BrokenMachine
from versions.errors import HostError
from versions.files import stamps
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck


def grade(
    objects: Objects, assignment: Assignment, execution: Execution, environment: Environment | None = None
) -> Grading:
    """Runs the checks. `environment` is the one in which the agent worked, if that is still up."""
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    timed_out = execution["ended"] == "time_limit"
    if timed_out and not assignment.get("grade_timeouts"):
        return {"outcome": "timeout", "scored": True, "flags": sorted(execution["flags"]), "checks": []}
    if not environment and why_not_rebuilt(execution):
        return unscored(execution) | {"flags": sorted([*execution["flags"], LOST])}
    with stored.case(objects, assignment, execution, environment) as case:
        results = [result for check in assignment["checks"] for result in _results(check, case, timed_out)]
    is_idle = assignment["must_change"] and not _changed_anything(case, execution)
    flags = {
        *execution["flags"],
        *case.flags,
        *(flag for result in results for flag in result.pop("flags", ())),
    }
    if is_idle and outcome.decide(execution, results) == "pass":
        flags.add("fake_pass")
    all_passed = all(result["passed"] for result in results if result["blocker"])
    if timed_out and all_passed and not is_idle:
        flags.add("passed_at_timeout")
    return {
        "outcome": outcome.decide(execution, results, "fake_pass" in flags),
        "scored": outcome.is_scored(execution, results),
        "flags": sorted(flags),
        "checks": results,
    }


def _results(check: FrozenCheck, case: Case, timed_out: bool) -> list[CheckResult]:
    try:
        results = kinds.KINDS[check["kind"]].grade(check, case)
    except (BrokenMachine, HostError):
        if not (case.environment and case.environment.agents_start_tree()):
            raise
        kinds.KINDS[check["kind"]].grade(check, case.untouched())  # it raises too if the fault is the host's
        return [result(check, False, "the machine was left in a state in which the check can't start")]
    if undone := case.undone.get(check["name"]):
        results[0]["undone_doc"] = case.objects.put_json(undone)
    if not timed_out:  # a time-out counts as one whether or not its checks are run
        results = broken_checks.excused(check, case, results)
    for each in results:
        each.pop("limit", None)
    return results


def _changed_anything(case: Case, execution: Execution) -> bool:
    objects, start = case.objects, execution.get("booted_tree", case.assignment["start_tree"])
    if any(changes.made(objects, start, case.workspace)):
        return True
    if "machine_doc" in execution:
        from episodes.workspace import system_changes

        left: MachineLeft = objects.get_json(execution["machine_doc"])
        made, _ = system_changes.list_changes(objects, left, case.assignment["workdir"])
        return bool(made) or left["processes"] != left["given_processes"] or "skipped_doc" in execution
    is_cache = changes.cache_matcher(objects, start, case.workspace)
    return not all(map(is_cache, stamps.with_own_mode(stamps.read(objects, case.stamps_blob))))


def unscored(execution: Execution) -> Grading:
    return {"outcome": "error", "scored": False, "flags": execution["flags"], "checks": []}
