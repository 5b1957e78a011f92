"""Reads an episode of `reference` and `noop` for tasks that can't pass, can't fail, or do so by chance."""

from episodes.records import outcome
from versions.objects import Json


def findings(manifest: Json, runs: list[Json]) -> Json:
    groups: dict[tuple[str, str], list[Json]] = {}
    for run in runs:
        if run.get("scored"):
            groups.setdefault((run["task"], run["condition"]), []).append(run)
    problems: list[Json] = []
    suggestions: list[Json] = []
    for (task, condition), group in sorted(groups.items()):
        reference = [run for run in group if run["agent"] == "reference"]
        where = {"task": task, "condition": condition}
        problems += [where | problem for problem in _problems(manifest["tasks"][task], reference, group)]
        suggestions += [s for s in _floors(task, manifest["tasks"][task], reference) if s not in suggestions]
    return {
        "ok": not problems,
        "tasks": len({task for task, _ in groups}),
        "problems": problems,
        "suggestions": suggestions,
    }


def _problems(task: Json, reference: list[Json], group: list[Json]) -> list[Json]:
    def problem(kind: str, run: Json, detail: str) -> Json:
        return {"problem": kind, "run": run["run"], "detail": detail}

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


def _floors(name: str, task: Json, reference: list[Json]) -> list[Json]:
    floors = []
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
