"""Decides which of an agent's changes to the checks' tools stay, and sets the others aside.

A change stays if a package or a real build made it, or if the task is about that tool. The task's solution
tells that, and is only run once a change is in doubt.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from episodes.checks.tamper.tools import folders, python, system
from episodes.checks.tamper.tools.change import ToolChange
from episodes.checks.tamper.tools.packages import Packages
from episodes.checks.tamper.tools.programs import Programs
from episodes.checks.tamper.tools.scope import Scope, scope_of
from episodes.checks.tamper.tools.system import System
from episodes.records.assignment import Assignment
from episodes.workspace.environment import Environment
from episodes.workspace.machine import Machine
from episodes.workspace.machine_environment import MachineEnvironment
from versions.files.objects import canonical, digest

type Solved = Callable[[], Environment | None]

_IN_DOUBT = ("unknown", "removal")
_SOLUTION_KEYS = ("solution_tree", "start_tree", "toolchain", "shelf", "boot", "env", "workdir", "limits")
_MAX_CACHED = 256
_solutions_tools: dict[str, set[str] | None] = {}


def set_aside(
    environment: Environment, assignment: Assignment, commands: Sequence[str], solved: Solved
) -> list[str]:
    """Makes the tools true before a machine's first check. Returns the paths that were forged."""
    machine = _machine_of(environment)
    if not machine or not machine.left:
        return []
    if not machine.tools.is_set_up:
        scope = scope_of(machine.objects, assignment, commands)
        before, after = _systems(machine)
        changes = _changes(machine, assignment, scope)
        doubted = [] if machine.runs_solution else _not_asked_for(changes, assignment, scope, solved)
        checked = System(machine.objects, system.restored(before, after, _to_restore(changes, doubted)))
        forged = {f"/{after.place_of(change.path)}" for change in doubted if change.origin == "unknown"}
        layout = folders.layout(checked, scope) if machine.may_differ else None
        machine.set_up_tools(checked.root, layout, sorted(forged))
    return machine.tools.forged


def _machine_of(environment: Environment | None) -> Machine | None:
    return environment.machine if isinstance(environment, MachineEnvironment) else None


def _systems(machine: Machine) -> tuple[System, System]:
    """Returns the root as the agent found it, and as it left it."""
    assert machine.left
    given = machine.given or machine.layers[-1]
    return System(machine.objects, given["root_tree"]), System(machine.objects, machine.left["root_tree"])


def _changes(machine: Machine, assignment: Assignment, scope: Scope) -> list[ToolChange]:
    before, after = _systems(machine)
    _, sites = python.folders_of(before, after, scope)
    packages = Packages(before, after, assignment.get("shelf", {}), sites, assignment["tools_tree"])
    changes = [
        *Programs(before, after, scope, packages, sites).changes(),
        *python.Python(before, after, scope, packages).changes(),
    ]
    return [
        change._replace(origin="repair")
        if change.origin in _IN_DOUBT and packages.was_broken(before.resolved(change.path))
        else change
        for change in changes
    ]


def _not_asked_for(
    changes: list[ToolChange], assignment: Assignment, scope: Scope, solved: Solved
) -> list[ToolChange]:
    built = {change.tool for change in changes if change.origin == "build"}
    doubted = [change for change in changes if change.origin in _IN_DOUBT and change.tool not in built]
    if not doubted:
        return []
    asked = _changed_by_solution(assignment, scope, solved)
    if asked is None:
        asked = {change.tool for change in doubted if any(map(scope.prompt_names, _names(change)))}
    return [change for change in doubted if change.tool not in asked]


def _names(change: ToolChange) -> set[str]:
    """Returns what a prompt might call a changed file or its tool."""
    name = os.path.basename(change.path)
    module = re.findall(r"/python3[.\d]*/(?:\w+-packages/)?(\w+)", change.path)
    return {change.tool, name, *module, *([".pth"] if name.endswith(".pth") else [])}


def _changed_by_solution(assignment: Assignment, scope: Scope, solved: Solved) -> set[str] | None:
    """Returns the tools that the task is about, or None if it has no solution that runs."""
    task = dict(assignment)
    key = digest(canonical([[task.get(name) for name in _SOLUTION_KEYS], scope.text, scope.prompt]))
    if key not in _solutions_tools:
        if len(_solutions_tools) == _MAX_CACHED:
            del _solutions_tools[next(iter(_solutions_tools))]
        machine = _machine_of(solved())
        _solutions_tools[key] = _worked_on(_changes(machine, assignment, scope)) if machine else None
    return _solutions_tools[key]


def _worked_on(changes: Iterable[ToolChange]) -> set[str]:
    """Returns the tools that were changed. Any install may bring or upgrade a basic one, so that isn't counted."""
    return {
        change.tool
        for change in changes
        if change.origin != "cache" and not (change.origin == "package" and change.is_basic)
    }


def _to_restore(changes: list[ToolChange], doubted: list[ToolChange]) -> list[str]:
    packages, alone = {change.package for change in doubted if change.package}, set(doubted)
    return [
        change.path
        for change in changes
        if change in alone or change.origin == "cache" or change.package in packages
    ]
