"""Builds the `Case` that checks grade from an agent's stored work, restoring its machine if needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from episodes.attempt import grader
from episodes.checks.case import Case
from episodes.records.assignment import Assignment, for_checks
from episodes.records.machine import REBUILT
from episodes.records.run import Execution
from episodes.workspace.environment import Environment
from episodes.workspace.environment_factory import create_environment
from versions.files.objects import Objects


@contextmanager
def case(
    objects: Objects, assignment: Assignment, execution: Execution, environment: Environment | None = None
) -> Iterator[Case]:
    with ExitStack() as stack:
        flags = set()
        if environment is None and "grader" not in assignment:
            rebuilt = stack.enter_context(create_environment(objects, assignment))
            if rebuilt.restore(execution):  # otherwise each check starts afresh, from the workspace
                environment = rebuilt
                flags.add(REBUILT)

        @cache
        def solved() -> Case | None:
            from episodes.attempt import solution

            return stack.enter_context(solution.applied(objects, assignment))

        workspace, answer = execution["workspace_tree"], execution["answer_blob"]
        work = Case(
            objects,
            assignment,
            workspace,
            answer,
            execution.get("stamps_blob"),
            environment,
            solved,
            flags,
            execution=execution,
            is_the_solution=assignment["harness"]["kind"] == "reference",
        )
        has_machine = "grader" in assignment and "machine_doc" in execution
        yield stack.enter_context(
            grader.case(work, objects.get_json(execution["machine_doc"]) if has_machine else None)
        )


def untouched(objects: Objects, assignment: Assignment) -> Case:
    """Returns a task with no work done on it, as its checks get it."""
    graded = for_checks(objects, assignment)
    return Case(objects, graded, graded["start_tree"], objects.put(b""))
