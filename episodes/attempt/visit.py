"""A person's command in the agent's jail or a check's. It runs in a worker, and nothing of it is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from episodes.attempt import execute, solution
from episodes.checks.case import Case
from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from episodes.workspace.room import Room, limits_of
from sandbox import console, jail
from sandbox.workers import report
from versions import stamps
from versions.errors import InputError
from versions.manifest import FrozenCheck, rules_in
from versions.objects import Objects

_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class Visit:
    assignment: Assignment
    check: FrozenCheck | None  # None for the agent's jail
    left: Execution | None  # the work to start from


class _Reported:
    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        report(("output", (stream, at_ms, data)))


def pay(objects: Objects, visit: Visit, argv: list[str], term: str | None) -> jail.Result:
    """Reports `ready` with the pid of the jail's init, and then its `output`. `term` asks for a terminal."""
    limits = replace(limits_of(visit.assignment["limits"]), time_ms=_NO_LIMIT, output_bytes=_NO_LIMIT)
    with _case(objects, visit).room(visit.check) if visit.check else _agents_room(objects, visit) as room:
        if term:
            room.env["TERM"] = term
        return room.run(
            argv,
            limits,
            _Reported(),
            on_ready=lambda init: report(("ready", console.pid_of(init))),
            stdin="terminal" if term else "pipe",
        )


@contextmanager
def _agents_room(objects: Objects, visit: Visit) -> Iterator[Room]:
    with Room(objects, visit.assignment) as room:
        launch = execute.prepare(room, visit.assignment)
        if left := visit.left:
            stamped = stamps.read(objects, left.get("stamps_blob"))
            if stamped.mode is not None:
                stamped.mode |= 0o700  # or the jail could not start in it
            laid = launch.workspace or visit.assignment["start_tree"]
            room.change(
                laid, left["workspace_tree"], stamped if rules_in(visit.assignment).keeps_stamps else None
            )
        yield room


def _case(objects: Objects, visit: Visit) -> Case:
    assignment = visit.assignment
    if left := visit.left:
        return Case(objects, assignment, left["workspace_tree"], left["answer_blob"], left.get("stamps_blob"))
    if assignment["harness"]["kind"] != "reference":
        return Case(objects, assignment, assignment["start_tree"], objects.put(b""))
    if not (solved := solution.applied(objects, assignment)):
        raise InputError("the task has no solution that ends with exit code 0", "runner validate BENCH")
    return solved
