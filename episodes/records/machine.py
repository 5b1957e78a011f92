"""What a run records about the machine (a sandbox with a writable root) that its agent worked on."""

from typing import NotRequired, TypedDict

from episodes.records.run import Execution
from versions.model.manifest import RootLayer, TaskRules

MACHINE = "machine"  # the flag of each such run: its agent could alter the programs that checked it
# Processes outlived the agent, so the checks saw more than the stored files.
LEFT_RUNNING = "left_running"
REBUILT = "machine_rebuilt"  # the checks ran on the stored files, and not on the machine itself
LOST = "machine_lost"  # its runner stopped before the checks, and the machine can't be made again


class MachineLeft(TypedDict):
    steps: list[RootLayer]  # what it started from
    given: RootLayer  # from there to the moment before the agent started: the harness's settings, and `boot`
    left: RootLayer  # also from `steps`, to the moment that the agent stopped
    processes: int  # that were still running then
    given_processes: int  # that `boot` had left running
    daemons_changed: NotRequired[bool]  # one was started or stopped; absent before protocol 3


def as_graded(execution: Execution, task: TaskRules) -> Execution:
    """Returns the execution without the flag `machine` if the task has a grader, which no agent can alter."""
    if "grader" not in task:
        return execution
    return execution | {"flags": [flag for flag in execution["flags"] if flag != MACHINE]}


def why_not_rebuilt(execution: Execution) -> str | None:
    """Says why a run's stored files are not the machine that it left, if they aren't."""
    flags = execution.get("flags", ())
    if MACHINE in flags and LEFT_RUNNING in flags:
        return "it left processes running on its machine, and those can't be brought back"
    if MACHINE in flags and "files_skipped" in flags:
        return "not all of its machine could be stored"
    return None
