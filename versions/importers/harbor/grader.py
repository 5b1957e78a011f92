"""Converts Harbor's separate verifier into a task's `[grader]`, and the commands that prepare its tests."""

import shlex
from pathlib import Path
from typing import cast

from versions import shell, units
from versions.config import artifact_paths
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import installs, programs, shelving, startup
from versions.importers.harbor.container import Container, small_files
from versions.importers.harbor.layouts import Layout
from versions.importers.harbor.preinstalls import Preinstalls
from versions.importers.harbor.programs import HIDDEN
from versions.importers.harbor.verifier import REWARDS_FOLDER, Launch, Verifier
from versions.model.manifest import TaskRules

_DEFAULT_LIMITS = {"memory": "4GiB", "disk": "4GiB"}  # of an imported machine


class Grader:
    def __init__(self, layout: Layout, agent: Container, files: Path, real_images: bool) -> None:
        self._layout, self._agent = layout, agent
        self._own = Container(layout, files, real_images) if layout.has_tests else None
        self._stage = (self._own or agent).stage
        self._env = self._stage.env | layout.env
        if odd := [name for name in self._env if not (name.isascii() and name.isidentifier())]:
            raise InputError(f"its verifier has a variable that no shell can set: {odd[0][:60]!r}")
        self.notes: list[str] = []
        if self._own:
            self.notes += [f"in its grader, {note}" for note in self._own.notes(small_files(files))]
            self.notes.append("its grader's workdir also has the files that the agent started with")
            if self._own.boot(HIDDEN):
                self.notes.append(
                    "its grader starts any ENTRYPOINT after the artifacts arrive, in the tests' time"
                )

    def table(self, verifier: Verifier) -> Json:
        """Returns `[grader]`."""
        table: Json = {"artifacts": [artifact.path for artifact in self._layout.artifacts]}
        self._refuse_uncarriable(table["artifacts"])
        if not self._own:
            return table
        if not self._layout.is_offline:
            self._move_installs(self._own, verifier)
        return table | {"toolchain": self._own.toolchain(set(), [])}

    def launch(self) -> Launch:
        layout, stage = self._layout, self._stage
        before = [
            shlex.join(["sh", f"{HIDDEN}/artifact.sh", artifact.path, *artifact.excluded])
            for artifact in layout.artifacts
        ]
        if self._own:
            before.insert(0, self._own.boot(HIDDEN))
        elif layout.healthcheck != self._agent.layout.healthcheck:
            before.insert(0, startup.wait_until_healthy(layout, stage, HIDDEN))
        # A grader starts with the task's `env`, which is that of the agent's container.
        changes = [name for name in self._agent.env if name not in self._env]
        changes += [
            f"{name}={value}" for name, value in self._env.items() if self._agent.env.get(name) != value
        ]
        return Launch(
            user=layout.test_user or layout.container_user or stage.user,
            folder=layout.workdir or stage.workdir,
            before=[command for command in before if command],
            variables=changes,
        )

    def limits(self, agents: Json) -> Json:
        """Returns the agent's limits, raised where the verifier's are higher, as a grader has its task's."""
        limits = dict(agents)
        for key, amount in (("cpus", int), ("memory", units.size), ("disk", units.size)):
            own, given = self._layout.limits.get(key), agents.get(key)
            least = given or _DEFAULT_LIMITS.get(key)
            if own and least and amount(own) > amount(least):
                limits[key] = own
            if own != given:
                self.notes.append(f"its agent and its grader get the same {key}, the larger of theirs")
        return limits

    def _refuse_uncarriable(self, paths: list[str]) -> None:
        graded = {
            "machine": True,
            "toolchain": None,
            "workdir": self._agent.workdir or "/",
            "env": list(self._agent.env.items()),
            "hidden_at": "/hidden",
            "writable": [REWARDS_FOLDER] if self._own else [REWARDS_FOLDER, "/tests"],
        }
        artifact_paths.require_carriable(paths, cast(TaskRules, graded), "an artifact can't be carried over")

    def _move_installs(self, own: Container, verifier: Verifier) -> None:
        """Has the build install what the tests would, as a grader with its own toolchain has no shelf."""
        moved = Preinstalls(verifier.folder, own.base)
        try:
            for text in verifier.scripts.values():
                if (edited := moved.taken_from(text)) != text:
                    _replace_copies(own.files, text, edited)
            commands = moved.commands()
            for line in (line for text in verifier.python.values() for line in shelving.commands_in(text)):
                if command := next((one for one in shell.all_commands(line) if installs.read(one)), None):
                    raise InputError(f"its tests run `{command}` from Python")
        except InputError as error:
            raise InputError(f"its separate verifier installs packages as it runs: {error}") from None
        variables = [f"{name}={value}" for name, value in self._env.items()]
        for line in commands:
            own.stage.add(["env", *variables, "PIP_BREAK_SYSTEM_PACKAGES=1", "sh", "-c", line])
        self.notes += moved.notes


def _replace_copies(files: Path, text: str, edited: str) -> None:
    """Edits a test script wherever the Dockerfile copies it."""
    scripts = [path for path in files.rglob("*.sh") if path.is_file() and not path.is_symlink()]
    if not (copies := [path for path in scripts if source.read(path) == text]):
        raise InputError("its test script comes with the image, where it can't be edited")
    for path in copies:
        programs.write(path, edited)
