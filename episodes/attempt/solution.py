"""Applies a task's own solution as `reference` would, for comparison. Nothing of it is recorded."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodes.attempt import execute, grader
from episodes.checks.case import Case
from episodes.records.assignment import Assignment, as_reference
from episodes.workspace.environment_factory import create_environment
from episodes.workspace.jail import limits_of
from sandbox.output import Tail
from versions.files.objects import Objects

_MAX_ANSWER_BYTES = 1 << 20


class _Answer(Tail):
    """The end of what the solution printed on stdout."""

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        if stream == 1:
            super().write(stream, at_ms, data)


@contextmanager
def applied(objects: Objects, assignment: Assignment) -> Iterator[Case | None]:
    """Yields the solved task, or None if there is no solution or it doesn't exit with code 0."""
    if assignment["solution_tree"] is None:
        yield None
        return
    solving = as_reference(assignment)
    with create_environment(objects, solving) as environment:
        with environment.jail() as jail:
            launch = execute.prepare(jail, solving)
            ran = jail.run(launch.argv, limits_of(assignment["limits"]), answer := _Answer(_MAX_ANSWER_BYTES))
            left = jail.snapshot()
        answered = objects.put(answer.text.encode())
        solved = Case(
            objects,
            assignment,
            left.workspace_tree,
            answered,
            left.stamps_blob,
            environment,
            is_the_solution=True,
        )
        if (ran.ended, ran.exit_code) != ("exited", 0):
            yield None
            return
        with grader.case(solved, left.machine) as case:
            yield case
