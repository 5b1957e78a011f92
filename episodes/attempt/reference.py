"""Runs a task's own solution, to find out whether a failure is the task's fault. No run is recorded."""

import os
from collections import defaultdict
from collections.abc import Iterable

from episodes.attempt import execute, grade
from episodes.records import outcome
from episodes.records.assignment import Assignment, as_reference
from episodes.records.check_result import ListedTest
from episodes.records.exclusion import Finding
from episodes.records.run import Execution, Grading
from episodes.workspace.environment_factory import create_environment
from versions.files.objects import Objects
from versions.text import without_codes

TRIES = 2
GRADINGS = 10
_OUTPUT_BYTES = 4000  # of the solution, and of each check


def check_solution(objects: Objects, assignments: list[Assignment]) -> Finding | None:
    """Returns None if the solution passes under any of these conditions, or else why the task can't be scored."""
    for number in range(TRIES):
        for assignment in map(as_reference, assignments):
            execution, grading = _attempt(objects, assignment)
            passed = grading["outcome"] == "pass"
            if passed and number == 0:
                objects.discard()
                return None
            varied = passed or grade.passes_on_rerun(objects, assignment, execution, grading)
            detail, output = _failure(objects, execution, grading)
            if varied and ((finding := find_flakiness(objects, assignment)) or passed):
                return finding
    objects.discard()
    blob = objects.put(output.encode())
    objects.commit()
    return {"reason": "broken", "detail": f"its solution failed twice: {detail}", "output_blob": blob}


def find_flakiness(objects: Objects, assignment: Assignment) -> Finding | None:
    """Grades the solution ten times. Returns a finding if a blocker passes in some of them and fails in others."""
    assignment = as_reference(assignment)
    execution, first = _attempt(objects, assignment)
    gradings = [first]
    for _ in range(GRADINGS - 1):
        if "machine_doc" in execution:  # a rebuilt machine is not quite the same: it has no sockets, for one
            gradings.append(_attempt(objects, assignment)[1])
        else:
            gradings.append(grade.grade(objects, assignment, execution))
    blockers = [check for grading in gradings for check in grading["checks"] if check["blocker"]]
    checks = _varying((check["name"], check["passed"]) for check in blockers)
    listed: list[ListedTest] = [
        test
        for check in blockers
        if check["name"] in checks and (doc := check.get("tests_doc"))
        for test in objects.get_json(doc)
    ]
    tests = _varying((test["name"], test["status"] == "passed") for test in listed)
    objects.discard()
    if not checks:
        return None
    passes = sum(grading["outcome"] == "pass" for grading in gradings)
    names = ", ".join(f"“{name}”" for name in checks)
    detail = f"its solution passed {passes} of {GRADINGS} gradings, and the verdict of {names} varied"
    doc = objects.put_json(tests)
    objects.commit()
    return {"reason": "flaky", "detail": detail, "tests_doc": doc}


def _varying(verdicts: Iterable[tuple[str, bool]]) -> list[str]:
    seen: dict[str, set[bool]] = defaultdict(set)
    for name, passed in verdicts:
        seen[name].add(passed)
    return [name for name, both in seen.items() if len(both) > 1]


def _attempt(objects: Objects, assignment: Assignment) -> tuple[Execution, Grading]:
    run = os.urandom(8).hex()
    with create_environment(objects, assignment) as environment:
        try:
            execution = execute.run_agent(environment, run, assignment)
        finally:
            execute.forget(objects, run)
        return execution, grade.grade(objects, assignment, execution, environment)


def _failure(objects: Objects, execution: Execution, grading: Grading) -> tuple[str, str]:
    """Returns why the solution did not pass, in Coldbench's words, and the end of what was printed."""
    failed = [check for check in grading["checks"] if check["blocker"] and not check["passed"]]
    faults = [f"“{check['name']}”: {check['detail'] or 'failed'}" for check in failed]
    if execution["ended"] != "exited":
        faults.insert(0, execution.get("fault") or f"it {outcome.ENDINGS[execution['ended'] or '']}")
    elif execution["exit_code"]:
        faults.insert(0, f"it exited with code {execution['exit_code']}")
    if "fake_pass" in grading["flags"]:
        faults.append("it changes nothing, and the task has `must_change`")
    printed = [("the solution", execution[stream]) for stream in ("stdout_blob", "stderr_blob")]
    printed += [(f"“{check['name']}”", blob) for check in failed if (blob := check.get("output_blob"))]
    ends = ((who, _end_of(objects, blob)) for who, blob in printed)
    return "; ".join(faults), "".join(f"{who} printed:\n{text}\n" for who, text in ends if text)


def _end_of(objects: Objects, blob: str) -> str:
    start = max(objects.size(blob) - _OUTPUT_BYTES, 0)
    return without_codes(objects.text(blob, _OUTPUT_BYTES, start)).strip()
