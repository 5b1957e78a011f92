"""Runs a user's command in the agent's jail or a check's, for `runner shell`. Nothing is recorded."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

from episodes.attempt import execute, solution, stored
from episodes.checks.case import Case
from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from episodes.workspace.environment_factory import create_environment
from episodes.workspace.jail import Jail, limits_of
from sandbox import console
from sandbox.jail import JailResult
from sandbox.workers import report
from versions.errors import InputError
from versions.files import stamps
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck

_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class InteractiveCommand:
    assignment: Assignment
    check: FrozenCheck | None  # None for the agent's jail
    left: Execution | None  # the work to start from


class _ReportingOutput:
    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        report(("output", (stream, at_ms, data)))


def run_command(
    objects: Objects, command: InteractiveCommand, argv: list[str], term: str | None
) -> JailResult:
    """Runs a command, reporting `ready` with the pid of the jail's init, and then its `output`.
    `term` asks for a terminal."""
    limits = replace(limits_of(command.assignment["limits"]), time_ms=_NO_LIMIT, output_bytes=_NO_LIMIT)
    with (
        _checks_jail(objects, command, command.check)
        if command.check
        else _agents_jail(objects, command) as jail
    ):
        if term:
            jail.env["TERM"] = term
        return jail.run(
            argv,
            limits,
            _ReportingOutput(),
            on_ready=lambda init: report(("ready", console.pid_of(init))),
            stdin="terminal" if term else "pipe",
        )


@contextmanager
def _agents_jail(objects: Objects, command: InteractiveCommand) -> Iterator[Jail]:
    assignment, left = command.assignment, command.left
    with create_environment(objects, assignment) as environment:
        is_restored = left is not None and environment.restore(left)
        with environment.jail() as jail:
            launch = execute.prepare(jail, assignment)
            if left and not is_restored:
                stamped = stamps.read(objects, left.get("stamps_blob"))
                if stamped.mode is not None:
                    stamped.mode |= 0o700  # or the jail could not start in it
                loaded = launch.workspace or assignment["start_tree"]
                jail.update_workspace(loaded, left["workspace_tree"], stamped)
            yield jail


@contextmanager
def _checks_jail(objects: Objects, command: InteractiveCommand, check: FrozenCheck) -> Iterator[Jail]:
    with _case(objects, command) as case:
        if not case:
            raise InputError("the task has no solution that ends with exit code 0", "runner validate BENCH")
        with case.jail(check) as jail:
            yield jail


def _case(objects: Objects, command: InteractiveCommand) -> AbstractContextManager[Case | None]:
    assignment = command.assignment
    if command.left:
        return stored.case(objects, assignment, command.left)
    if assignment["harness"]["kind"] == "reference":
        return solution.applied(objects, assignment)
    return nullcontext(stored.untouched(objects, assignment))
