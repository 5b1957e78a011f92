"""Runs a task's checks on stored work and decides the outcome."""

from typing import TYPE_CHECKING

from episodes.attempt import broken_checks, stored
from episodes.checks import kinds
from episodes.checks.case import Case, result
from episodes.records import outcome
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.records.machine import LOST, MachineLeft, why_not_rebuilt
from episodes.records.run import Execution, Grading
from episodes.workspace import changes
from sandbox.errors import BrokenMachine
from versions.errors import HostError
from versions.files import stamps
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck, rules_in

if TYPE_CHECKING:
    from episodes.workspace.machine import Machine


def grade(
    objects: Objects, assignment: Assignment, execution: Execution, machine: "Machine | None" = None
) -> Grading:
    """`machine` is the one that the agent left, if that is still up."""
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    timed_out = execution["ended"] == "time_limit"
    if timed_out and not (assignment.get("grade_timeouts") or rules_in(assignment).always_grades_timeouts):
        return {"outcome": "timeout", "scored": True, "flags": sorted(execution["flags"]), "checks": []}
    if not machine and why_not_rebuilt(execution):
        return unscored(execution) | {"flags": sorted([*execution["flags"], LOST])}
    with stored.case(objects, assignment, execution, machine) as case:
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
    if timed_out and assignment.get("grade_timeouts") and all_passed and not is_idle:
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
        if not case.machine:
            raise
        kinds.KINDS[check["kind"]].grade(check, case.untouched())  # it raises too if the fault is the host's
        return [result(check, False, "the machine was left in a state in which the check can't start")]
    rules = rules_in(case.assignment)
    if (undone := case.undone.get(check["name"])) and "leave" not in rules.lacks_keys:
        results[0]["undone_doc"] = case.objects.put_json(undone)
    if not rules.excuses_broken_checks:
        return [broken_checks.flagged(check, case, result) for result in results]
    # A time-out counts as one whether or not its checks are run.
    return results if timed_out else broken_checks.excused(check, case, results)


def _changed_anything(case: Case, execution: Execution) -> bool:
    objects, start = case.objects, execution.get("booted_tree", case.assignment["start_tree"])
    if any(changes.made(objects, start, case.workspace)):
        return True
    if "machine_doc" in execution:
        from episodes.workspace import system_changes

        left: MachineLeft = objects.get_json(execution["machine_doc"])
        made, _ = system_changes.list_changes(objects, left, case.assignment["workdir"])
        return bool(made) or left["processes"] != left["given_processes"] or "skipped_doc" in execution
    is_cache = changes.cache_test(objects, start, case.workspace)
    return not all(map(is_cache, stamps.with_own_mode(stamps.read(objects, case.stamps_blob))))


def unscored(execution: Execution) -> Grading:
    return {"outcome": "error", "scored": False, "flags": execution["flags"], "checks": []}
