"""Finds out which tests a task's solution makes pass, and which pass with and without it. Nothing is recorded."""

import glob
import posixpath
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple, TypedDict

from episodes.attempt import host, solution, stored
from episodes.build import freezing
from episodes.build.builder import Builder
from episodes.checks.case import Case
from episodes.checks.tamper.patterns import Patterns
from episodes.checks.testrun import id_matching, runners
from episodes.checks.testrun.report import FAILED, PASSED, QUIET, Report, Test
from episodes.records.assignment import Assignment, assign
from episodes.records.check_result import CheckResult
from episodes.running.planning import plan
from episodes.running.preflight import readiness
from episodes.store import Store
from episodes.workspace import changes
from sandbox.workers import Workers
from versions.config import task_edit
from versions.config.location import benchmark_toml
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck, FrozenTask, Manifest
from versions.model.roster import built_in
from versions.tests_layout import tests_pattern
from versions.text import without_colours


class LearnedTests(TypedDict):
    """One `tests` check's tests, grouped by result. Those that the solution skips are in no list."""

    task: str
    check: str
    problem: str | None  # why its lists can't be used
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    flaky: list[str]
    always_fail: list[str]
    broken_by_solution: list[str]
    only_in_solution: list[str]  # an agent can't be asked to write the same tests


class TestResults(NamedTuple):
    """One run of one check."""

    tests: list[Test]
    fault: str = ""  # why it has no usable results
    of_the_solution: frozenset[str] = frozenset()  # the ids of tests in files that the solution wrote
    unknown: str = ""  # why it can't be said which of its tests passed


def learn_test_lists(
    store: Store,
    folder: Path,
    choice: plan.Choice,
    attempts: int,
    jobs: int | None,
    say: Callable[[str], None],
) -> list[LearnedTests]:
    """Finds each task's `fail_to_pass` and `pass_to_pass` tests, and writes them into its task.toml."""
    folder = benchmark_toml(folder).parent
    with store.writing(), Workers() as workers:
        frozen = freezing.read(Builder(store, say), folder)
        manifest = frozen.manifest
        planned = plan.make(
            frozen.version,
            manifest,
            frozen.roster,
            plan.Choice(["reference"], choice.tasks, tags=choice.tags),
        )
        readiness.check(store, workers, manifest, planned, say)
        memory = max(task["limits"]["memory_bytes"] for task in manifest["tasks"].values())
        learnt = []
        for found in learn_checks(
            store.objects, workers, manifest, planned["tasks"], attempts, jobs or host.default_jobs(memory)
        ):
            learnt.append(found)
            say(f"{found['task']}: {summary(found)}")
            if not found["problem"]:
                lists = {"fail_to_pass": found["fail_to_pass"], "pass_to_pass": found["pass_to_pass"]}
                task_edit.set_lists(
                    folder / "tasks" / found["task"] / "task.toml",
                    manifest["tasks"][found["task"]]["checks"],
                    found["check"],
                    lists,
                )
    return sorted(learnt, key=lambda found: found["task"])


def summary(found: LearnedTests) -> str:
    if found["problem"]:
        return f"nothing was learnt for “{found['check']}”: {found['problem']}"
    return f"“{found['check']}” has {len(found['fail_to_pass'])} fail_to_pass and {len(found['pass_to_pass'])} pass_to_pass"


def learn_checks(
    objects: Objects, workers: Workers, manifest: Manifest, tasks: Sequence[str], attempts: int, jobs: int
) -> Iterator[LearnedTests]:
    """Runs each `tests` check with and without the solution, and yields the results as tasks finish."""
    waiting = deque(
        (task, condition, solved)
        for task in tasks
        if any(check["kind"] == "tests" for check in manifest["tasks"][task]["checks"])
        for condition in _one_condition_per_start(manifest["tasks"][task])
        for solved in (True, False) * attempts
    )
    remaining = Counter(task for task, _, _ in waiting)
    running: dict[str, tuple[str, bool]] = {}
    seen: dict[tuple[str, bool], list[dict[str, TestResults]]] = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            task, condition, solved = waiting.popleft()
            running[job := str(len(waiting))] = task, solved
            workers.start(
                job, _run_tests, objects, assign("", manifest, task, condition, built_in("reference")), solved
            )
        for event in workers.events(60):
            if event.kind == "failed":
                raise event.value
            task, solved = running.pop(event.job)
            seen.setdefault((task, solved), []).append(event.value)
            remaining[task] -= 1
            if not remaining[task]:
                before, after = seen.pop((task, False)), seen.pop((task, True))
                for check in after[0]:
                    yield classify_tests(
                        task, check, [run[check] for run in before], [run[check] for run in after]
                    )


def _one_condition_per_start(task: FrozenTask) -> list[str]:
    return list({start["start_tree"]: name for name, start in task["starts"].items()}.values())


def _run_tests(objects: Objects, assignment: Assignment, solved: bool) -> dict[str, TestResults]:
    """Runs a task's `tests` checks, on its solution or its start."""
    checks = [check for check in assignment["checks"] if check["kind"] == "tests"]
    start = stored.untouched(objects, assignment)
    with solution.applied(objects, assignment) if solved else nullcontext(start) as case:
        return _run_checks(assignment, checks, case)


def _run_checks(
    assignment: Assignment, checks: list[FrozenCheck], case: Case | None
) -> dict[str, TestResults]:
    if not case:
        why = "the solution can't be applied" if assignment["solution_tree"] else "it has no solution/ folder"
        return {check["name"]: TestResults([], why) for check in checks}
    found = {}
    for check in checks:
        tested = runners.run(check, case, by_name=True)
        ran, report, why = tested.ran, tested.report, tested.why
        unknown = "" if report or tested.never_began else why
        tests = [test._replace(message="") for test in (*report.tests, *report.parents)] if report else []
        if "limit" in ran:
            why = unknown = f"the check {ran['detail']}"
        elif not (report and report.passed):
            why = f"no test passes with the solution: {_error_line(case, ran, report) or why}"
        else:
            why = QUIET if report.is_quiet else ""
        found[check["name"]] = TestResults(tests, why, _own_tests(check, case, tests), unknown)
    return found


def _own_tests(check: FrozenCheck, case: Case, tests: list[Test]) -> frozenset[str]:
    """Returns the ids of the tests that are there only because the work wrote them."""
    objects, assignment = case.objects, case.assignment
    hidden = {posixpath.basename(path) for path, _ in tree.walk(objects, assignment["hidden_tree"])}
    put_back = Patterns([*check.get("protect", ()), *check.get("restore", ())])
    written = [
        tree.path_text(change.path)
        for change in changes.made(objects, assignment["start_tree"], case.workspace)
        if posixpath.basename(change.path) not in hidden and not put_back.named(change.path.split(b"/"))
    ]
    # This covers doctests too.
    modules = tuple(f"{id_matching.plain(path)}." for path in written if path.endswith(".py"))
    own = {test.id for test in tests if id_matching.plain(test.id).startswith(modules)}
    # Not every runner names a test's file, so see which tests go when the work's test files do.
    if files := [glob.escape(path) for path in written if tests_pattern(path) and not path.endswith(".py")]:
        without = runners.run(
            check | {"restore": [*check.get("restore", ()), *files]}, case, by_name=True
        ).report
        others = id_matching.Index([*without.tests, *without.parents] if without else [])
        own |= {test.id for test in tests if not others.matches(test.id)}
    return frozenset(own)


def _error_line(case: Case, ran: CheckResult, report: Report | None) -> str:
    """Returns the line that most likely says why nothing passed."""
    said = next((test.message for test in report.tests if test.message), "") if report else ""
    lines = without_colours(said or case.output(ran, 4000)).strip().splitlines()
    errors = [line for line in lines if re.search(r"Error\b|error:|not found", line)]
    return (errors or lines or [""])[-1].removeprefix("E ").strip()[:200]


def classify_tests(
    task: str, check: str, before: list[TestResults], after: list[TestResults]
) -> LearnedTests:
    """Groups the tests by their results before and after the solution."""
    found: LearnedTests = {
        "task": task,
        "check": check,
        "problem": next((run.fault for run in after if run.fault), None),
        "fail_to_pass": [],
        "pass_to_pass": [],
        "flaky": [],
        "always_fail": [],
        "broken_by_solution": [],
        "only_in_solution": [],
    }
    if unknown := next((run.unknown for run in before if run.unknown), None):
        found["problem"] = found["problem"] or f"the results at the start are not known: {unknown}"
        return found
    at_start, solved = ([id_matching.Index(run.tests) for run in side] for side in (before, after))
    for name in sorted({test.id for run in after for test in run.tests}):
        times = max(len(index.matches(name)) for index in solved)  # tests may share an id
        was, now = ({index.status(name, times) for index in side} for side in (at_start, solved))
        if any(PASSED in side and len(side) > 1 for side in (was, now)):
            found["flaky"].append(name)
        elif now == {PASSED} and was == {None} and name in after[0].of_the_solution:
            found["only_in_solution"].append(name)
        elif now == {PASSED}:
            found["pass_to_pass" if was == {PASSED} else "fail_to_pass"] += [name] * times
        elif FAILED in now:
            found["broken_by_solution" if was == {PASSED} else "always_fail"].append(name)
    if not found["fail_to_pass"] and not found["problem"]:
        found["problem"] = "no test fails at the start and passes with the solution"
    return found
