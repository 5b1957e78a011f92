"""Refuses to freeze a benchmark in which an agent has options that its harness doesn't support."""

from pathlib import Path

from episodes import harnesses
from episodes.harnesses import command, skills
from episodes.harnesses.interface import LaunchContext
from episodes.records.assignment import assign, options_for
from versions.config.location import benchmark_toml
from versions.config.values import MAX_ARGUMENT_BYTES
from versions.errors import InputError
from versions.files.objects import Objects, canonical
from versions.freeze.benchmark_reader import Frozen
from versions.model.options import options_of


def check(objects: Objects, frozen: Frozen, folder: Path) -> None:
    manifest = frozen.manifest
    # A harness is started in another way for a task with `allow_commands`, skills or servers.
    tasks = {
        (bool(task["allow_commands"]), *options_of(task)): name for name, task in manifest["tasks"].items()
    }.values()
    for agent in frozen.roster["agents"]:
        for name, condition in manifest["conditions"].items():
            for task in (task for task in tasks if options_for(manifest, task, name, agent)):
                try:
                    _check(LaunchContext(objects, assign(frozen.version, manifest, task, name, agent)))
                except InputError as error:
                    own = manifest["tasks"][task]
                    arm = f"`agents.{agent.get('matrix', agent['name'])}`"
                    arm += (
                        f" with `conditions.{name}`"
                        if options_of(condition) or options_of(own["starts"][name])
                        else ""
                    )
                    arm += f" on the task {task}" if options_of(own) else ""
                    raise InputError(f"{benchmark_toml(folder)}: {arm}: {error.message}", error.fix) from None


def _check(setting: LaunchContext) -> None:
    harnesses.launch(setting)
    named: dict[str, str] = {}
    for given in skills.of_arm(setting):
        if (first := named.setdefault(given.skill.name, given.origin)) != given.origin:
            raise InputError(f"{first} and {given.origin} have the same `name`, so a harness would drop one")
    added = [setting.system_prompt, *setting.args, *map("=".join, setting.env.items())]
    # As JSON, which is how some harnesses take the system prompt.
    if len(canonical(added)) > MAX_ARGUMENT_BYTES:
        raise InputError(
            f"`system_prompt`, `args` and `env` are together longer than {MAX_ARGUMENT_BYTES:,} bytes",
            "put long text in a file in `home`",
        )
    if setting.assignment["harness"]["kind"] == "command":
        command.refuse_unread(setting)
