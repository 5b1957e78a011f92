"""An agent's work as a case for the checks: on the machine that it left, or made again from the store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from episodes.checks.case import Case
from episodes.records.assignment import Assignment
from episodes.records.machine import REBUILT
from episodes.records.run import Execution
from episodes.workspace import rooms
from versions.files.objects import Objects

if TYPE_CHECKING:
    from episodes.workspace.machine import Machine


@contextmanager
def case(
    objects: Objects, assignment: Assignment, execution: Execution, machine: "Machine | None" = None
) -> Iterator[Case]:
    with ExitStack() as stack:
        flags = set()
        if not machine and "machine_doc" in execution:  # for work by hand, each check starts a machine
            machine = stack.enter_context(rooms.machine_for(objects, assignment))
            assert machine
            machine.restore(objects.get_json(execution["machine_doc"]))
            flags.add(REBUILT)

        @cache
        def solved() -> Case | None:
            from episodes.attempt import solution

            return stack.enter_context(solution.applied(objects, assignment))

        workspace, answer = execution["workspace_tree"], execution["answer_blob"]
        yield Case(
            objects, assignment, workspace, answer, execution.get("stamps_blob"), machine, solved, flags
        )
