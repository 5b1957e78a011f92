"""Replays a run in a worker, and stores or grades its work as it stood after a turn."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from episodes.attempt import execute, grade
from episodes.records.assignment import Assignment
from episodes.records.run import Execution, Grading
from episodes.workspace.environment_factory import create_environment
from episodes.workspace.jail import Snapshot
from versions.files.objects import Objects

_TRIES = 5  # of a snapshot, while a process in the background removes files


class Replay(NamedTuple):
    execution: Execution
    after: dict[int, Snapshot]  # by turn, where 0 is the start; the last is in `execution`


def replay(objects: Objects, assignment: Assignment, turns: list[int]) -> Replay:
    """Takes a snapshot whenever the harness asks for a reply, as the last turn's tools have finished by then.

    `turns` has the numbers of the exchanges that are turns.
    """
    after: dict[int, Snapshot] = {}
    with (
        _unrecorded(objects) as run,
        create_environment(objects, assignment) as environment,
        environment.jail() as jail,
    ):

        def take_snapshot(served: set[int]) -> None:
            for _ in range(_TRIES):
                with suppress(FileNotFoundError, NotADirectoryError):
                    after[len(served.intersection(turns))] = jail.snapshot()
                    return

        ran = execute.execute(jail, run, assignment, execute.prepare(jail, assignment), take_snapshot)
        execution = execute.snapshot(jail, assignment, ran)
    objects.commit()
    return Replay(execution, after)


def replay_and_grade(objects: Objects, assignment: Assignment, checked: Assignment, answer: str) -> Grading:
    """Grades a machine where the assignment's prefix ends. What runs on one can't be stored, so each point is a replay."""
    with _unrecorded(objects) as run, create_environment(objects, assignment) as environment:
        execution = execute.run_agent(environment, run, assignment)
        grading = grade.grade(objects, checked, as_finished(execution) | {"answer_blob": answer}, environment)
    objects.discard()
    return grading


def grade_stored(objects: Objects, checked: Assignment, execution: Execution) -> Grading:
    grading = grade.grade(objects, checked, as_finished(execution))
    objects.discard()
    return grading


def run_only(objects: Objects, assignment: Assignment) -> Execution:
    with _unrecorded(objects) as run, create_environment(objects, assignment) as environment:
        execution = execute.run_agent(environment, run, assignment)
    objects.commit()
    return execution


def as_finished(execution: Execution) -> Execution:
    """Returns the execution as if the agent had stopped there by itself, unless the host failed."""
    return (
        execution
        if execution["ended"] == "sandbox_fault"
        else execution | {"ended": "exited", "exit_code": 0}
    )


@contextmanager
def _unrecorded(objects: Objects) -> Iterator[str]:
    try:
        yield (run := os.urandom(8).hex())
    finally:
        execute.forget(objects, run)
