"""Decides whether an agent changed anything, for a task with `must_change`."""

import math
import re

from episodes.attempt import execute
from episodes.checks import baseline_cache
from episodes.checks.case import Case
from episodes.records.assignment import Assignment
from episodes.records.machine import MachineLeft
from episodes.records.run import Execution
from episodes.workspace import changes
from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import limits_of
from sandbox.output import Tail
from versions.files import stamps
from versions.files.objects import Objects

_LONGEST_WAIT_S = 64


def changed_anything(objects: Objects, assignment: Assignment, execution: Execution) -> bool:
    """What a machine's services write by themselves is found by leaving another machine idle for as long."""
    case = Case(
        objects,
        assignment,
        execution["workspace_tree"],
        execution["answer_blob"],
        execution.get("stamps_blob"),
    )
    paths = _changed_paths(objects, assignment, execution)
    if "machine_doc" not in execution:
        is_cache = changes.cache_matcher(objects, assignment["start_tree"], case.workspace)
        return bool(paths) or not all(
            map(is_cache, stamps.with_own_mode(stamps.read(objects, case.stamps_blob)))
        )
    left: MachineLeft = objects.get_json(execution["machine_doc"])
    if (
        left.get("daemons_changed", left["processes"] != left["given_processes"])
        or "skipped_doc" in execution
    ):
        return True
    if paths and left["given_processes"]:
        # A power of two, so that attempts of about the same length share one wait.
        seconds = min(2 ** math.ceil(math.log2((execution["wall_ms"] or 0) / 1000 + 1)), _LONGEST_WAIT_S)
        paths -= baseline_cache.get_or_compute(
            case, ("idle", str(seconds)), lambda: _changed_when_idle(objects, assignment, seconds)
        )
    return bool(paths)


def _changed_when_idle(objects: Objects, assignment: Assignment, seconds: int) -> set[bytes]:
    with single_jail(objects, assignment) as jail:
        jail.load_workspace(assignment["start_tree"])
        jail.run(["sleep", str(seconds)], limits_of(assignment["limits"]), Tail())
        idle = execute.with_workspace(objects, execute.unmeasured("exited"), jail.snapshot())
    return _changed_paths(objects, assignment, idle)


def _changed_paths(objects: Objects, assignment: Assignment, execution: Execution) -> set[bytes]:
    """Returns the changed paths outside caches, with every number as 0, since a log may be named by the time."""
    start = execution.get("booted_tree", assignment["start_tree"])
    made = list(changes.made(objects, start, execution["workspace_tree"]))
    if "machine_doc" in execution:
        from episodes.workspace import system_changes

        left: MachineLeft = objects.get_json(execution["machine_doc"])
        made += [each.change for each in system_changes.list_changes(objects, left, assignment["workdir"])[0]]
    return {re.sub(rb"\d+", b"0", change.path) for change in made}
