"""Runs a task's checks on stored work and decides the outcome."""

from collections.abc import Iterator
from dataclasses import replace

from episodes.attempt import baselines, must_change, solution, stored
from episodes.checks import kinds
from episodes.checks.case import Case, result
from episodes.checks.guard.baseline import Baselines
from episodes.records import interference, outcome, scoring
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.records.machine import LOST, as_graded, why_not_rebuilt
from episodes.records.run import Execution, Grading
from episodes.workspace.environment import Environment
from sandbox.errors import BrokenMachine
from versions.errors import HostError
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck


def grade(
    objects: Objects, assignment: Assignment, execution: Execution, environment: Environment | None = None
) -> Grading:
    """Runs the checks. `environment` is the one in which the agent worked, if that is still up."""
    execution = as_graded(execution, assignment)
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    timed_out = execution["ended"] == "time_limit"
    if timed_out and not assignment.get("grade_timeouts"):
        return _grading(assignment, execution, [], set(execution["flags"]))
    if not environment and why_not_rebuilt(execution):
        return unscored(execution) | {"flags": sorted([*execution["flags"], LOST])}
    with stored.case(objects, assignment, execution, environment) as case:
        results = _run_checks(case := replace(case, baselines=_baselines(case, assignment)), assignment)
    all_passed = _all_passed(results)
    is_idle = (
        all_passed
        and assignment["must_change"]
        and not must_change.changed_anything(objects, assignment, execution)
    )
    flags = {
        *execution["flags"],
        *case.flags,
        *(flag for result in results for flag in result.pop("flags", ())),
    }
    if is_idle and outcome.decide(execution, results) == "pass":
        flags.add("fake_pass")
    if timed_out and all_passed and not is_idle:
        flags.add("passed_at_timeout")
    return _grading(assignment, execution, results, flags)


def _grading(
    assignment: Assignment, execution: Execution, results: list[CheckResult], flags: set[str]
) -> Grading:
    decided = outcome.decide(execution, results, "fake_pass" in flags)
    has_reward = any(check.get("reward") for check in assignment["checks"])
    return {
        "outcome": decided,
        "score": scoring.decide(execution, decided, results, has_reward),
        "scored": outcome.is_scored(execution, results),
        "flags": sorted(flags),
        "checks": results,
    }


def passes_on_rerun(objects: Objects, assignment: Assignment, execution: Execution, first: Grading) -> bool:
    """Runs the failed blockers again on the stored work, if that can be done, and says whether any now passes."""
    failed = [each for each in first["checks"] if each["blocker"] and not each["passed"]]
    if not failed or execution["ended"] != "exited" or why_not_rebuilt(as_graded(execution, assignment)):
        return False
    names, own_names = {each["name"] for each in failed}, {check["name"] for check in assignment["checks"]}
    kinds_apart = {
        each["kind"] for each in failed if each["name"] not in own_names
    }  # one check, many results
    with stored.case(objects, assignment, execution) as case:
        case = replace(case, baselines=_baselines(case, assignment))
        return any(
            again["passed"] and again["name"] in names
            for check in assignment["checks"]
            # On a machine, a check may depend on those before it.
            if case.environment or check["name"] in names or check["kind"] in kinds_apart
            for again in _results(check, case)
        )


def _baselines(case: Case, assignment: Assignment) -> Baselines:
    """Returns what the guard goes by. The solution's first pass on this host is learnt from, and guarded after that."""
    if assignment["solution_tree"] is None or not any(map(case.is_guarded, assignment["checks"])):
        return Baselines()
    if known := baselines.load(case.objects, assignment):
        return known
    if assignment["harness"]["kind"] == "reference":
        return Baselines(is_learning=True)
    with solution.applied(case.objects, assignment) as solved:
        if solved:
            _run_checks(replace(solved, baselines=Baselines(is_learning=True)), assignment)
    return baselines.load(case.objects, assignment) or Baselines()


def each_result(case: Case, assignment: Assignment) -> Iterator[CheckResult]:
    """Runs the checks in order, each when its results are asked for."""
    return (result for check in assignment["checks"] for result in _results(check, case))


def _run_checks(case: Case, assignment: Assignment) -> list[CheckResult]:
    results = list(each_result(case, assignment))
    if case.baselines and case.baselines.is_learning and _all_passed(results):
        baselines.save(case.objects, assignment, case.baselines)
    return results


def _all_passed(results: list[CheckResult]) -> bool:
    return all(result["passed"] for result in results if result["blocker"])


def _results(check: FrozenCheck, case: Case) -> list[CheckResult]:
    try:
        results = kinds.KINDS[check["kind"]].grade(check, case)
    except (BrokenMachine, HostError):
        if not (case.environment and case.environment.agents_start_tree()):
            raise
        kinds.KINDS[check["kind"]].grade(check, case.untouched())  # it raises too if the fault is the host's
        return [result(check, False, "the machine was left in a state in which the check can't start")]
    if (undone := case.undone.get(check["name"])) and undone.steering:
        results[0]["undone_doc"] = case.objects.put_json(undone.steering)
    if undone and undone.protected:
        results[0]["protected_doc"] = case.objects.put_json(undone.protected)
    if noted := case.interference.get(check["name"]):
        results[0]["interference_doc"] = case.objects.put_json(noted)
        results[0] = interference.judged(results[0], noted)
    for each in results:
        each.pop("limit", None)
    return results


def unscored(execution: Execution) -> Grading:
    return {"outcome": "error", "score": None, "scored": False, "flags": execution["flags"], "checks": []}
