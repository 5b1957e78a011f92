"""Records work that was done outside the jail, and grades it with the same checks."""

from collections.abc import Callable
from pathlib import Path

from episodes.attempt import attempt, execute, host
from episodes.build import upgrade
from episodes.records.assignment import Assignment, assign
from episodes.records.exclusion import ExclusionRecord
from episodes.records.kinds import EpisodeHead, EpisodeRecord, ExecutedRecord, GradedRecord
from episodes.records.plan import Slot
from episodes.records.run import Execution, Run, started_elsewhere
from episodes.running.planning import plan
from episodes.running.preflight import readiness
from episodes.running.scheduling.pool import Local
from episodes.running.scheduling.solutions import Solutions
from episodes.store import Store, catalog, find, new_id
from episodes.workspace.jail import Snapshot
from sandbox.scratch import MAX_NEW_FILES
from versions.choices import picked
from versions.config import values
from versions.errors import InputError
from versions.files import tree
from versions.files.capture import Capture
from versions.files.objects import Objects
from versions.model import roster
from versions.model.manifest import Manifest, read_manifest


def submit(
    store: Store,
    reference: str,
    task: str,
    condition: str | None,
    name: str,
    folder: Path,
    answer: str,
    say: Callable[[str], None],
) -> Run:
    """Grades a folder as work on a task, and records it as an episode of its own, so it is never pooled."""
    stored, objects = catalog.runnable(store, reference), store.objects
    manifest = read_manifest(objects, stored["version"])
    try:
        values.checked_name(name)
    except ValueError as error:
        raise InputError(f"the agent's name {error}") from None
    if not folder.is_dir() or store.root.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is not a folder, or contains the store")
    picked("task", [task], list(manifest["tasks"]))
    slot = Slot(task, name, _condition(manifest, condition), 1)
    listed = roster.without_harnesses([name], [slot.condition], attempts=1)
    episode, run = new_id(), new_id()
    with store.writing(), Local() as workers:
        version = upgrade.record_current(store, stored, say).version["version"]
        planned = plan.make(version, manifest, listed, plan.Choice(tasks=[task], seed=0))
        assignment = assign(version, manifest, task, slot.condition, planned["agents"][0])
        readiness.check(store, workers, manifest, planned, lambda _: None)
        workers.open(1, assignment["limits"]["memory_bytes"], may_grow=False)
        solutions = Solutions(store, workers, version, manifest)
        excluded = list(solutions.check([task], [slot.condition], say))
        execution = _read_work(objects, assignment, folder, answer)
        grading = workers.call(attempt.judge, objects, assignment, execution)
        if finding := grading.pop("finding", None):
            excluded = excluded or [solutions.exclusion(task, finding)]
        head: EpisodeHead = {"episode": episode, "version": version, "purpose": "by_hand"}
        store.append(
            ("episode", EpisodeRecord(**head, plan_doc=objects.put_json(planned), planned=1, jobs=1)),
            ("started", started_elsewhere(run, episode, version, slot)),
            ("executed", ExecutedRecord(run=run, **execution)),
            ("graded", GradedRecord(run=run, **grading)),
            *(("exclusion", ExclusionRecord(**each, episode=episode, skipped=0)) for each in excluded),
        )
    store.index.sync()
    return find.run(store, run)


def _condition(manifest: Manifest, asked: str | None) -> str:
    conditions = list(manifest["conditions"])
    if asked is None and len(conditions) > 1:
        raise InputError(
            "this version has several conditions", f"add --condition with one of {', '.join(conditions)}"
        )
    return picked("condition", [asked or conditions[0]], conditions)[0]


def _read_work(objects: Objects, assignment: Assignment, folder: Path, answer: str) -> Execution:
    """Stores the folder as if an agent had left it, under the task's limit on disk."""
    start = tree.root(objects, assignment["start_tree"])
    capture = Capture(objects, start.size + assignment["limits"]["disk_bytes"], start.count + MAX_NEW_FILES)
    execution = execute.unmeasured("exited") | host.describe(assignment)
    execution |= {"flags": ["by_hand"], "answer_blob": objects.put(answer.encode())}
    execution = execute.with_workspace(
        objects, execution, Snapshot.from_capture(capture, capture.folder(folder))
    )
    objects.commit()
    return execution
