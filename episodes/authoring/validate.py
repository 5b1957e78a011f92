"""`runner validate`: finds tasks that can't pass, can't fail or are flaky, from `reference` and `noop`
runs."""

from typing import TypedDict

from episodes.checks.kinds.tests import names_its_tests
from episodes.records import outcome
from episodes.records.check_result import CheckResult, ListedTest
from episodes.records.exclusion import FLAKY_WORK
from episodes.records.run import Run
from versions.files.objects import Objects
from versions.model.manifest import FrozenTask, Manifest

_MAX_TESTS = 100


class Flaw(TypedDict):
    task: str
    condition: str
    problem: str  # cannot_pass, cannot_fail or flaky
    run: str  # one that shows it
    detail: str
    tests: list[str]  # the first of those that failed for `reference`
    leave: list[str]  # paths that the solution changed and a failed check reverted as tampering


class Suggestion(TypedDict):
    task: str
    check: str
    min_tests: int


class Validation(TypedDict):
    ok: bool
    tasks: int
    problems: list[Flaw]
    suggestions: list[Suggestion]


def findings(objects: Objects, manifest: Manifest, runs: list[Run]) -> Validation:
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        if run["state"] == "graded" and outcome.fills_its_slot(run) and not run["voided"]:
            groups.setdefault((run["task"], run["condition"]), []).append(run)
    problems: list[Flaw] = []
    suggestions: list[Suggestion] = []
    for (task, _), group in sorted(groups.items()):
        reference = [run for run in group if run["agent"] == "reference"]
        problems += _problems(objects, manifest["tasks"][task], reference, group)
        suggestions += [
            s for s in _suggest_min_tests(task, manifest["tasks"][task], reference) if s not in suggestions
        ]
    return {
        "ok": not problems,
        "tasks": len({task for task, _ in groups}),
        "problems": problems,
        "suggestions": suggestions,
    }


def _problems(objects: Objects, task: FrozenTask, reference: list[Run], group: list[Run]) -> list[Flaw]:
    def problem(kind: str, run: Run, detail: str) -> Flaw:
        failed = [check for check in run["checks"] if not check["passed"] and run["agent"] == "reference"]
        undone = (
            path
            for check in failed
            if "undone_doc" in check
            for path in objects.get_json(check["undone_doc"])
        )
        return {
            "task": run["task"],
            "condition": run["condition"],
            "problem": kind,
            "run": run["run"],
            "detail": detail,
            "tests": [name for check in failed for name in _failing(objects, check)][:_MAX_TESTS],
            "leave": sorted(set(undone)),
        }

    found = []
    failed = [run for run in reference if run["outcome"] != "pass"]
    verdicts = {(check["name"], check["passed"]) for run in reference for check in run["checks"]}
    unsteady = sorted(name for name, passed in verdicts if passed and (name, False) in verdicts)
    if task["solution_tree"] is None:
        found.append(problem("cannot_pass", reference[0], "it has no solution/ folder"))
    elif varied := next((run for run in failed if FLAKY_WORK in run["flags"]), None):
        found.append(
            problem("flaky", varied, "a check failed for `reference`, and passed when it was run again")
        )
    elif len(failed) == len(reference):
        faults = "".join(
            f" {c['name']}: {c['detail']}." for c in failed[0]["checks"] if not c["passed"] and c["detail"]
        )
        found.append(
            problem(
                "cannot_pass",
                failed[0],
                f"`reference` got {failed[0]['outcome']}. {outcome.why(failed[0])}{faults}",
            )
        )
    elif failed or unsteady:
        what = f"the check “{unsteady[0]}”" if unsteady else "`reference`"
        found.append(
            problem(
                "flaky",
                (failed or reference)[0],
                f"{what} passed in some of {len(reference)} runs and not in others",
            )
        )
    # A fake pass is caught only because nothing changed; any change at all would have passed.
    if passed := [
        run
        for run in group
        if run["agent"] == "noop" and (run["outcome"] == "pass" or "fake_pass" in run["flags"])
    ]:
        found.append(
            problem("cannot_fail", passed[0], "every blocker check passes for `noop`, which does nothing")
        )
    return found


def _failing(objects: Objects, check: CheckResult) -> list[str]:
    listed: list[ListedTest] = objects.get_json(doc) if (doc := check.get("tests_doc")) else []
    return [test["name"] for test in listed if test["status"] == "failed"]


def _suggest_min_tests(name: str, task: FrozenTask, reference: list[Run]) -> list[Suggestion]:
    suggested: list[Suggestion] = []
    for check in task["checks"]:
        results = [one for run in reference for one in run["checks"] if one["name"] == check["name"]]
        if check["kind"] != "tests" or names_its_tests(check) or not all(one["passed"] for one in results):
            continue
        if (fewest := min((one.get("tests_passed") or 0 for one in results), default=0)) > check["min_tests"]:
            suggested.append({"task": name, "check": check["name"], "min_tests": fewest})
    return suggested
