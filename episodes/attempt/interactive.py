"""A person's command in the agent's jail or a check's. It runs in a worker, and nothing of it is kept."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

from episodes.attempt import execute, solution, stored
from episodes.checks.case import Case
from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from episodes.workspace import rooms
from episodes.workspace.room import Room, limits_of
from sandbox import console, jail
from sandbox.workers import report
from versions.errors import InputError
from versions.files import stamps
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck, rules_in

_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class InteractiveCommand:
    assignment: Assignment
    check: FrozenCheck | None  # None for the agent's jail
    left: Execution | None  # the work to start from


class _Reported:
    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        report(("output", (stream, at_ms, data)))


def run_command(
    objects: Objects, visit: InteractiveCommand, argv: list[str], term: str | None
) -> jail.JailResult:
    """Reports `ready` with the pid of the jail's init, and then its `output`. `term` asks for a terminal."""
    limits = replace(limits_of(visit.assignment["limits"]), time_ms=_NO_LIMIT, output_bytes=_NO_LIMIT)
    with _checks_room(objects, visit, visit.check) if visit.check else _agents_room(objects, visit) as room:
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
def _agents_room(objects: Objects, visit: InteractiveCommand) -> Iterator[Room]:
    assignment, left = visit.assignment, visit.left
    with rooms.machine_for(objects, assignment) as machine:
        if machine and left and "machine_doc" in left:
            machine.restore(objects.get_json(left["machine_doc"]))
        with rooms.of(objects, assignment, machine) as room:
            launch = execute.prepare(room, assignment)
            if left and machine:
                if "machine_doc" not in left:  # work by hand
                    machine.change_workdir(assignment["start_tree"], left["workspace_tree"])
            elif left:
                stamped = stamps.read(objects, left.get("stamps_blob"))
                if stamped.mode is not None:
                    stamped.mode |= 0o700  # or the jail could not start in it
                laid = launch.workspace or assignment["start_tree"]
                room.change(
                    laid, left["workspace_tree"], stamped if rules_in(assignment).keeps_stamps else None
                )
            yield room


@contextmanager
def _checks_room(objects: Objects, visit: InteractiveCommand, check: FrozenCheck) -> Iterator[Room]:
    with _case(objects, visit) as case:
        if not case:
            raise InputError("the task has no solution that ends with exit code 0", "runner validate BENCH")
        with case.room(check) as room:
            yield room


def _case(objects: Objects, visit: InteractiveCommand) -> AbstractContextManager[Case | None]:
    assignment = visit.assignment
    if visit.left:
        return stored.case(objects, assignment, visit.left)
    if assignment["harness"]["kind"] == "reference":
        return solution.applied(objects, assignment)
    return nullcontext(Case(objects, assignment, assignment["start_tree"], objects.put(b"")))
