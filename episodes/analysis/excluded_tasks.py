"""Says which tasks are missing from a result because they are broken or flaky, and which nobody has passed."""

from collections.abc import Iterable, Mapping, Sequence

from episodes.analysis.report_types import ExcludedTasks, Verdict
from episodes.records.exclusion import Exclusion
from episodes.records.kinds import Episode
from episodes.records.run import Run, grader_of
from episodes.store import Store, version_facts
from episodes.store import runs as stored_runs
from versions.files.objects import Objects
from versions.model.manifest import shared_manifest

_MAX_NAMED = 20
_MAX_OUTPUT_BYTES = 1 << 16


def among(
    store: Store, episodes: Iterable[Episode], hashes: Mapping[str, str] | None = None
) -> dict[str, Exclusion]:
    """Returns the tasks that leave the pooled results of these episodes, which are given oldest first.

    A flaky task leaves for good. A broken one may be broken on one host only, and so returns once it is scored again.
    With `hashes`, only findings about those revisions of the tasks count.
    """
    found: dict[str, Exclusion] = {}
    for episode in episodes:
        if broken := {task for task, each in found.items() if each["reason"] == "broken"}:
            for task, grader in stored_runs.graders(store, episode["episode"]):
                scored_as = version_facts.task_hashes(store.objects, grader)[task]
                if task in broken and task in found and scored_as == found[task]["task_hash"]:
                    del found[task]
        for task, each in episode["excluded"].items():
            is_wanted = hashes is None or hashes.get(task) == each["task_hash"]
            if is_wanted and (task not in found or found[task]["reason"] == "broken"):
                found[task] = each
    return dict(sorted(found.items()))


def warnings(excluded: Mapping[str, Exclusion]) -> list[str]:
    lines = [
        f"The task {task} is {each['reason']}, and is not scored for any arm: {each['detail']}."
        for task, each in list(excluded.items())[:_MAX_NAMED]
    ]
    if rest := list(excluded)[_MAX_NAMED:]:
        lines.append(f"These tasks are broken or flaky too: {', '.join(rest)}.")
    return lines


def for_report(objects: Objects, excluded: Mapping[str, Exclusion], with_tests: bool) -> ExcludedTasks:
    """Lists the excluded tasks by reason. The names of tests are as private as the hidden files."""
    return {
        "broken_tasks": [task for task, each in excluded.items() if each["reason"] == "broken"],
        "flaky_tasks": [
            {"task": task, "detail": each["detail"], "tests": _tests(objects, each) if with_tests else []}
            for task, each in excluded.items()
            if each["reason"] == "flaky"
        ],
    }


def evidence(objects: Objects, excluded: Exclusion) -> str:
    """Returns what the solution and its checks printed, or the tests that varied. It is private too."""
    if blob := excluded.get("output_blob"):
        return objects.text(blob, _MAX_OUTPUT_BYTES) if objects.has(objects.successor(blob)) else ""
    return "".join(f"varied: {test}\n" for test in _tests(objects, excluded))


def _tests(objects: Objects, excluded: Exclusion) -> list[str]:
    doc = excluded["tests_doc"]
    return list(objects.get_json(doc)) if objects.has(objects.successor(doc)) else []  # an export lacks it


def verdicts(excluded: Mapping[str, Exclusion], planned: Sequence[str]) -> list[Verdict]:
    """Returns a gate's line on the missing tasks, if there are any. It fails only if no task is left."""
    if not excluded:
        return []
    named = ", ".join(f"{task} ({each['reason']})" for task, each in sorted(excluded.items()))
    any_left = not excluded.keys() >= set(planned)
    return [
        {
            "kind": "tasks",
            "text": "every task is scored",
            "verdict": "skipped" if any_left else "missed",
            "detail": f"left out: {named}" + ("" if any_left else "; no task is left"),
            "runs": [],
        }
    ]


def never_passed(store: Store, runs: Sequence[Run]) -> list[str]:
    """Returns a warning on the scored tasks that have no solution, and that no run in the store has passed."""
    passed_here = {run["task"] for run in runs if run["scored"] and run["outcome"] == "pass"}
    graded = {
        (run["task"], grader_of(run)) for run in runs if run["scored"] and run["task"] not in passed_here
    }
    unproven = set()
    for task, version in graded:
        if shared_manifest(store.objects, version)["tasks"][task].get("solution_tree", "imported") is None:
            versions = stored_runs.graders_of_passes(store, task)
            passed = {version_facts.task_hashes(store.objects, name)[task] for name in versions}
            if version_facts.task_hashes(store.objects, version)[task] not in passed:
                unproven.add(task)
    if not unproven:
        return []
    return [
        f"Nobody has ever passed these tasks, and they have no solution, so they may be broken: {', '.join(sorted(unproven))}."
    ]
