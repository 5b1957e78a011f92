"""Runs a condition's script on a task's start, as intent-bench calls its treatments."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.harnesses.reference import runnable
from episodes.workspace import rooms
from episodes.workspace.room import RUNNER, Room
from versions.files import tree
from versions.files.objects import Objects
from versions.model.recipes import ConditionRecipe

_SCRIPT, _FIXTURES = f"{RUNNER}/script", f"{RUNNER}/fixtures"  # names that say nothing of the arm


def build(builder: Builder, label: str, recipe: ConditionRecipe) -> str:
    return builder.start_once({"condition": recipe}, lambda: jailed.in_worker(builder, _apply, label, recipe))


def _apply(objects: Objects, label: str, recipe: ConditionRecipe) -> str:
    with _room(objects, recipe) as room:
        jailed.run_command(room, [_SCRIPT, "validate"], f"{label} (`validate`)")
    with _room(objects, recipe) as room:
        jailed.run_command(
            room, [_SCRIPT, "setup", recipe["workdir"], recipe["task"], _FIXTURES], f"{label} (`setup`)"
        )
        return jailed.keep_workspace(room, label)


@contextmanager
def _room(objects: Objects, recipe: ConditionRecipe) -> Iterator[Room]:
    with rooms.of(objects, recipe) as room:
        room.lay(recipe["start_tree"])
        room.show_tools(recipe["tools_tree"])
        room.show(recipe["fixtures_tree"] or tree.EMPTY, _FIXTURES)
        room.give("script", runnable(objects.get(recipe["script_blob"])), executable=True)
        yield room
