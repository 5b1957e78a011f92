"""Runs a task's `setup` command once, in a jail with a network. What it leaves is the task's start."""

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.workspace import python
from episodes.workspace.jail import Jail
from versions.files.objects import Objects
from versions.model.manifest import FrozenToolchain
from versions.model.recipes import SetupRecipe


def build(builder: Builder, label: str, recipe: SetupRecipe) -> str:
    def make() -> str:
        builder.say(f"Running {label}")
        return jailed.in_worker(builder, _run, label, recipe)

    return builder.start_once({"setup": recipe}, make)


def on_a_machine(builder: Builder, label: str, recipe: SetupRecipe) -> FrozenToolchain:
    """Returns the task's toolchain with all that `setup` changed, anywhere."""
    from episodes.build import rootfs

    def make() -> FrozenToolchain:
        builder.say(f"Running {label}")
        made = jailed.in_worker(
            builder, rootfs.run_commands, recipe, recipe["start_tree"], {label: recipe["run"]}
        )
        assert recipe["toolchain"]
        return recipe["toolchain"] | {"root_tree": made[-1]["root_tree"], "steps": made}

    return builder.once({"setup": recipe}, make)


def _run(objects: Objects, label: str, recipe: SetupRecipe) -> str:
    with Jail(objects, recipe) as jail:
        jail.load_workspace(recipe["start_tree"])
        jail.add_file(jailed.CERTIFICATES, jailed.certificates())
        jail.env |= jailed.network_settings()
        jail.env |= python.settings_for_pip(recipe["workdir"])
        jail.use_installs_of_setup()
        jailed.run_command(jail, recipe["run"], label, network=True)
        start = jailed.keep_workspace(jail, label)
    start = python.ignored_by_git(objects, start)
    objects.commit()
    return start
