"""Cached task hashes of stored versions, which tell whether two runs are of the same task."""

import functools
from collections.abc import Mapping

from episodes.records import identity
from episodes.records.run import Run, grader_of
from versions.files.objects import Objects
from versions.model.manifest import read_manifest


@functools.lru_cache(512)
def task_hashes(objects: Objects, version: str) -> Mapping[str, str]:
    manifest = read_manifest(objects, version)
    return {task: identity.task_hash(manifest, task) for task in manifest["tasks"]}


def graded_as(objects: Objects, run: Run) -> str:
    """Returns the hash of a run's task in the version that graded it. Runs pool only if this is equal."""
    return task_hashes(objects, grader_of(run))[run["task"]]
