"""Keeps what each task's checks did with its solution in the store's cache, for the guard to go by."""

import json
from pathlib import Path

from episodes.attempt import host
from episodes.checks.guard.baseline import Baseline, Baselines
from episodes.records.assignment import Assignment
from versions.files.objects import Objects, canonical, digest

# The agent and the condition don't change what the checks hand to the work.
_NOT_THE_TASKS = (
    "input_hash",
    "harness",
    "agent",
    "options",
    "replay_blob",
    "prefix",
    "masked",
    "start_tree",
    "tools_tree",
)


def load(objects: Objects, assignment: Assignment) -> Baselines | None:
    try:
        stored = json.loads(_path(objects, assignment).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return Baselines({name: Baseline.from_stored(each) for name, each in stored.items()})


def save(objects: Objects, assignment: Assignment, learnt: Baselines) -> None:
    path, draft = _path(objects, assignment), Path(objects.temporary())
    draft.write_text(json.dumps({name: each.stored() for name, each in learnt.by_check.items()}))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


def _path(objects: Objects, assignment: Assignment) -> Path:
    task = {key: value for key, value in assignment.items() if key not in _NOT_THE_TASKS}
    return objects.store / "cache/baselines" / digest(canonical([task, host.identity()]))
