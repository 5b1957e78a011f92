"""Runs an A/B condition's script on a task's starting files, with intent-bench's calling convention."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.harnesses.reference import runnable
from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import RUNNER, Jail
from versions.files import tree
from versions.files.objects import Objects
from versions.model.recipes import ConditionRecipe

_SCRIPT, _FIXTURES = f"{RUNNER}/script", f"{RUNNER}/fixtures"  # names that say nothing of the arm


def build(builder: Builder, label: str, recipe: ConditionRecipe) -> str:
    return builder.start_once({"condition": recipe}, lambda: jailed.in_worker(builder, _apply, label, recipe))


def _apply(objects: Objects, label: str, recipe: ConditionRecipe) -> str:
    with _jail(objects, recipe) as jail:
        jailed.run_command(jail, [_SCRIPT, "validate"], f"{label} (`validate`)")
    with _jail(objects, recipe) as jail:
        jailed.run_command(
            jail, [_SCRIPT, "setup", recipe["workdir"], recipe["task"], _FIXTURES], f"{label} (`setup`)"
        )
        return jailed.keep_workspace(jail, label)


@contextmanager
def _jail(objects: Objects, recipe: ConditionRecipe) -> Iterator[Jail]:
    with single_jail(objects, recipe) as jail:
        jail.load_workspace(recipe["start_tree"])
        jail.mount_tools(recipe["tools_tree"])
        jail.mount_tree(recipe["fixtures_tree"] or tree.EMPTY, _FIXTURES)
        jail.add_file("script", runnable(objects.get(recipe["script_blob"])), executable=True)
        yield jail
