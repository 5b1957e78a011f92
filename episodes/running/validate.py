"""Reads an episode of `reference` and `noop` for tasks that can't pass, can't fail, or do so by chance."""

from typing import TypedDict

from episodes.records import outcome
from episodes.records.run import Run
from versions.manifest import FrozenTask, Manifest


class Flaw(TypedDict):
    task: str
    condition: str
    problem: str  # cannot_pass, cannot_fail or flaky
    run: str  # one that shows it
    detail: str


class Suggestion(TypedDict):
    task: str
    check: str
    min_tests: int


class Validation(TypedDict):
    ok: bool
    tasks: int
    problems: list[Flaw]
    suggestions: list[Suggestion]


def findings(manifest: Manifest, runs: list[Run]) -> Validation:
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        if run.get("scored"):
            groups.setdefault((run["task"], run["condition"]), []).append(run)
    problems: list[Flaw] = []
    suggestions: list[Suggestion] = []
    for (task, _), group in sorted(groups.items()):
        reference = [run for run in group if run["agent"] == "reference"]
        problems += _problems(manifest["tasks"][task], reference, group)
        suggestions += [s for s in _floors(task, manifest["tasks"][task], reference) if s not in suggestions]
    return {
        "ok": not problems,
        "tasks": len({task for task, _ in groups}),
        "problems": problems,
        "suggestions": suggestions,
    }


def _problems(task: FrozenTask, reference: list[Run], group: list[Run]) -> list[Flaw]:
    def problem(kind: str, run: Run, detail: str) -> Flaw:
        return {
            "task": run["task"],
            "condition": run["condition"],
            "problem": kind,
            "run": run["run"],
            "detail": detail,
        }

    found = []
    failed = [run for run in reference if run["outcome"] != "pass"]
    verdicts = {(check["name"], check["passed"]) for run in reference for check in run["checks"]}
    unsteady = sorted(name for name, passed in verdicts if passed and (name, False) in verdicts)
    if broken := [run for run in group if "check_broken" in run["flags"]]:
        faults = "; ".join(f"{c['name']}: {c['detail']}" for c in broken[0]["checks"] if not c["passed"])
        found.append(problem("cannot_pass", broken[0], faults))
    elif task["solution_tree"] is None:
        found.append(problem("cannot_pass", reference[0], "it has no solution/ folder"))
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


def _floors(name: str, task: FrozenTask, reference: list[Run]) -> list[Suggestion]:
    floors: list[Suggestion] = []
    for check in task["checks"]:
        counts = [
            c.get("tests_passed") or 0
            for run in reference
            for c in run["checks"]
            if c["name"] == check["name"]
        ]
        if check["kind"] == "tests" and counts and min(counts) > check["min_tests"]:
            floors.append({"task": name, "check": check["name"], "min_tests": min(counts)})
    return floors
