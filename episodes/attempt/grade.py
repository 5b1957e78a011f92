"""Runs a task's checks on stored work and decides the outcome."""

from dataclasses import replace
from functools import cache

from episodes import checks
from episodes.attempt import diagnosis
from episodes.checks.case import Case
from episodes.records import outcome
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.records.run import Execution, Grading
from episodes.workspace import changes
from versions import stamps
from versions.manifest import FrozenCheck, rules_in
from versions.objects import Objects


def grade(objects: Objects, assignment: Assignment, execution: Execution) -> Grading:
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    timed_out = execution["ended"] == "time_limit"
    if timed_out and not (assignment.get("grade_timeouts") or rules_in(assignment).always_grades_timeouts):
        return {"outcome": "timeout", "scored": True, "flags": sorted(execution["flags"]), "checks": []}
    case = _case(objects, assignment, execution)
    results = [result for check in assignment["checks"] for result in _results(check, case, timed_out)]
    is_idle = assignment["must_change"] and not _changed_anything(case)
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


def _case(objects: Objects, assignment: Assignment, execution: Execution) -> Case:
    case = Case(
        objects,
        assignment,
        execution["workspace_tree"],
        execution["answer_blob"],
        execution.get("stamps_blob"),
    )

    @cache
    def solved() -> Case | None:
        from episodes.attempt import solution

        return solution.applied(objects, assignment)

    return replace(case, solved=solved)


def _results(check: FrozenCheck, case: Case, timed_out: bool) -> list[CheckResult]:
    results = checks.KINDS[check["kind"]].grade(check, case)
    rules = rules_in(case.assignment)
    if (undone := case.undone.get(check["name"])) and "leave" not in rules.lacks_keys:
        results[0]["undone_doc"] = case.objects.put_json(undone)
    if not rules.excuses_broken_checks:
        return [diagnosis.flagged(check, case, result) for result in results]
    # A time-out counts as one whether or not its checks are run.
    return results if timed_out else diagnosis.excused(check, case, results)


def _changed_anything(case: Case) -> bool:
    objects, start = case.objects, case.assignment["start_tree"]
    if any(changes.made(objects, start, case.workspace)):
        return True
    is_cache = changes.cache_test(objects, start, case.workspace)
    return not all(map(is_cache, stamps.with_own_mode(stamps.read(objects, case.stamps_blob))))


def unscored(execution: Execution) -> Grading:
    return {"outcome": "error", "scored": False, "flags": execution["flags"], "checks": []}
