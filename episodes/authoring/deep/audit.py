"""Audits tasks side by side in workers, and sets aside the findings that their authors accept."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from episodes.attempt import host
from episodes.authoring.deep import leaks, source_code, unstated_names, weak_tests
from episodes.authoring.deep.finding import Finding
from episodes.authoring.deep.solved_task import SolvedTask
from episodes.build import freezing
from episodes.records.assignment import Assignment, assign
from episodes.store import Store
from sandbox import workers
from versions.config import benchmark_spec, task_spec
from versions.config.location import benchmark_toml
from versions.files.objects import Objects
from versions.importers.imported import Note
from versions.model.manifest import Manifest
from versions.model.roster import built_in
from versions.units import plural


class Audit(TypedDict):
    findings: list[Finding]
    accepted: list[Finding]
    not_audited: list[Note]  # what the bounds on the work left out


def audit(
    store: Store,
    manifest: Manifest,
    tasks: Sequence[str],
    accept: Mapping[str, Sequence[str]],
    jobs: int | None,
    say: Callable[[str], None],
) -> Audit:
    found: Audit = {"findings": [], "accepted": [], "not_audited": []}
    memory = max(task["limits"]["memory_bytes"] for task in manifest["tasks"].values())
    waiting, at_once, done = deque(tasks), jobs or host.default_jobs(memory), 0
    with store.writing(), workers.Workers() as pool:
        while done < len(tasks):
            while waiting and len(tasks) - len(waiting) - done < at_once:
                task = waiting.popleft()
                starts = manifest["tasks"][task]["starts"]
                distinct = {
                    (start["start_tree"], start["tools_tree"]): name
                    for name, start in reversed(starts.items())
                }
                assignments = [
                    assign("", manifest, task, name, built_in("reference")) for name in distinct.values()
                ]
                pool.start(task, _of_task, store.objects, task, assignments)
            for event in pool.events(60):
                if event.kind == "failed":
                    raise event.value
                if event.kind == "report":
                    say(f"  {event.job}: {event.value}")
                    continue
                (findings, notes), done = event.value, done + 1
                say(f"[{done}/{len(tasks)}] Audited {event.job}: {plural(len(findings), 'finding')}")
                found["not_audited"] += [{"task": event.job, "note": note} for note in notes]
                for each in findings:
                    is_accepted = not {each["kind"], each["id"]}.isdisjoint(accept.get(event.job, ()))
                    found["accepted" if is_accepted else "findings"].append(each)
    found["findings"].sort(key=lambda each: each["task"])
    return found


def accepted_in(target: str, tasks: Sequence[str]) -> dict[str, list[str]]:
    """Returns each task's `accept`. It is no part of a version, so only a folder has it."""
    if not (path := benchmark_toml(Path(target))).exists():
        return {}
    shared = benchmark_spec.load(path, freezing.KINDS)
    return {
        task: task_spec.load(path.parent / "tasks" / task / "task.toml", freezing.KINDS, shared).keys.accept
        for task in tasks
    }


def _of_task(objects: Objects, name: str, assignments: list[Assignment]) -> tuple[list[Finding], list[str]]:
    """Tries variants under the first condition, and looks for leaks under each."""
    try:
        solved = [task for each in assignments if (task := SolvedTask.solve(objects, name, each))]
        if not solved:
            return [], ["its solution doesn't pass"]
        hunks, terms = weak_tests.hunks(solved[0]), unstated_names.candidates(solved[0])
        notes = [
            f"only {most} of its {len(every)} {what} were tried"
            for every, most, what in (
                (hunks, weak_tests.MAX_HUNKS, "hunks"),
                (terms, unstated_names.MAX_TERMS, "new names"),
            )
            if len(every) > most
        ]
        if not any(source_code.is_program(change.path, change.after) for change in solved[0].changes):
            notes.append("its solution leaves no code in the workdir")
        hunks, terms = hunks[: weak_tests.MAX_HUNKS], terms[: unstated_names.MAX_TERMS]
        workers.report(f"trying {plural(len(hunks), 'hunk')} and {plural(len(terms), 'name')}")
        leaked = {each["detail"]: each for task in solved for each in leaks.find(task)}
        return [
            *weak_tests.find(solved[0], hunks),
            *unstated_names.find(solved[0], terms),
            *leaked.values(),
        ], notes
    finally:
        objects.discard()
