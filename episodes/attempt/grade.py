"""Runs a task's checks on stored work and decides the outcome."""

import re

from episodes import checks
from episodes.checks.case import Case
from episodes.records import outcome
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.records.run import Execution, Grading
from episodes.workspace import changes
from versions.manifest import FrozenCheck
from versions.objects import Objects


def grade(objects: Objects, assignment: Assignment, execution: Execution) -> Grading:
    if execution["ended"] in outcome.UNSCORED:
        return unscored(execution)
    case = Case(objects, assignment, execution["workspace_tree"], execution["answer_blob"])
    results = [
        _diagnosed(check, case, result)
        for check in assignment["checks"]
        for result in checks.KINDS[check["kind"]].grade(check, case)
    ]
    unchanged = assignment["must_change"] and not any(
        changes.made(objects, assignment["start_tree"], case.workspace)
    )
    fake_pass = unchanged and outcome.decide(execution, results) == "pass"
    flags = {
        *execution["flags"],
        *case.flags,
        *(flag for result in results for flag in result.pop("flags", ())),
    }
    return {
        "outcome": outcome.decide(execution, results, fake_pass),
        "scored": True,
        "flags": sorted(flags | {"fake_pass"} if fake_pass else flags),
        "checks": results,
    }


def _diagnosed(check: FrozenCheck, case: Case, result: CheckResult) -> CheckResult:
    """Marks a failed check as broken, if it is.

    A check is broken only if it shows the same fault with nothing of the agent's in its jail.
    """
    if "run" not in check or not (sign := _sign(check, case, result)):
        return result
    untouched = Case(case.objects, case.assignment, case.assignment["start_tree"], case.objects.put(b""))
    if _sign(check, untouched, checks.KINDS[check["kind"]].grade(check, untouched)[0]) != sign:
        return result
    return result | {"detail": f"the check is broken: {sign[0]}", "flags": ["check_broken"]}


def _sign(check: FrozenCheck, case: Case, result: CheckResult) -> tuple[str, str] | None:
    if result["passed"] or result["timed_out"] or not result.get("output_blob"):
        return None
    code, assignment = result.get("exit_code"), case.assignment
    if check["kind"] == "command" and not assignment["hidden_tree"] and code not in (126, 127):
        return None
    from episodes.checks import broken, reports

    output = reports.plain(case.output(result, 1 << 16))
    own_path = "PATH" in dict(assignment["env"]) or re.search(
        r"\bPATH=|\b(npm|yarn|pnpm)\b", case.command(check)
    )
    return broken.sign(output, code, assignment["hidden_at"], bool(own_path))


def unscored(execution: Execution) -> Grading:
    return {"outcome": "error", "scored": False, "flags": execution["flags"], "checks": []}
