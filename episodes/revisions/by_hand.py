"""Records work that was done outside the jail, and grades it with the same checks."""

from pathlib import Path

from episodes.attempt import attempt, execute, host
from episodes.running import plan, preflight
from episodes.store import Store, catalog, find, new_id
from sandbox.scratch import MAX_NEW_FILES
from sandbox.workers import Workers
from versions import roster, tree, values
from versions.capture import Capture
from versions.errors import InputError
from versions.objects import Json


def submit(
    store: Store, reference: str, task: str, condition: str | None, name: str, folder: Path, answer: str
) -> Json:
    """Each submission is an episode of its own, so it is never pooled with the runs of another."""
    version, objects = catalog.runnable(store, reference)["version"], store.objects
    manifest = objects.get_json(version)
    try:
        values.checked_name(name)
    except ValueError as error:
        raise InputError(f"the agent's name {error}") from None
    if not folder.is_dir() or store.root.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is not a folder, or contains the store")
    plan.picked("task", [task], list(manifest["tasks"]))
    if condition is None and len(manifest["conditions"]) > 1:
        raise InputError(
            "this version has several conditions",
            f"add --condition with one of {', '.join(manifest['conditions'])}",
        )
    [condition] = plan.picked(
        "condition", [condition or next(iter(manifest["conditions"]))], list(manifest["conditions"])
    )
    listed = {
        "agents": [roster.built_in(name)],
        "attempts": 1,
        "conditions": [condition],
        "retries": 0,
        "claims": [],
        "red_lines": [],
    }
    planned = plan.make(version, manifest, listed, plan.Choice(tasks=[task], seed=0))
    work = plan.attempt_manifest(version, manifest, task, condition, planned["agents"][0])
    with store.writing(), Workers() as workers:
        preflight.check(store, workers, manifest, planned, lambda _: None)
        start = tree.root(objects, work["start_tree"])
        capture = Capture(objects, start.size + work["limits"]["disk_bytes"], start.count + MAX_NEW_FILES)
        execution = (
            execute.unmeasured("exited")
            | host.describe(work)
            | {"flags": ["by_hand"], "answer_blob": objects.put(answer.encode())}
        )
        execution = execute.with_workspace(objects, execution, capture.folder(folder).hash, capture.skipped)
        objects.commit()
        grading = workers.call(attempt.judge, objects, work, execution)
        named = {"episode": new_id(), "version": version}
        run = {"run": new_id()}
        store.append(
            (
                "episode",
                named
                | {"purpose": "by_hand", "plan_doc": objects.put_json(planned), "planned": 1, "jobs": 1},
            ),
            (
                "started",
                run
                | named
                | plan.Slot(task, name, condition, 1)._asdict()
                | {"input_hash": None, "retry_of": None},
            ),
            ("executed", run | execution),
            ("graded", run | grading),
        )
    store.index.sync()
    return find.run(store, run["run"])
