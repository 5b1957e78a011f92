"""Converts one Harbor or Terminal-Bench task into a task folder, as a machine if a plain jail won't do."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from versions import units
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import (
    compose,
    layouts,
    machine_choice,
    network,
    programs,
    shell,
    shelving,
    startup,
    toolchain,
)
from versions.importers.harbor.adapting import Adapter
from versions.importers.harbor.context import Context
from versions.importers.harbor.dockerfile import Build
from versions.importers.harbor.installs import Registry
from versions.importers.harbor.preinstalls import Preinstalls
from versions.importers.harbor.solutions import Solution
from versions.importers.harbor.verifier import Verifier

_START = "/opt/imported-start"  # what the image had in its workdir, which the workspace is mounted over
_LOGS = ["/logs/agent", "/logs/artifacts", "/logs/verifier"]
_ABOUT_PERMISSIONS = re.compile(
    r"(?i)\b(sudo\w*|root|(un)?privilege\w*|permissions?|whoami|gete?uid|chmod +(-R +)?(0?[0-7][0-7]0|[goa]+-\w+))\b"
)
_SMALL_FILE = 1 << 18
_MACHINE_DISK, _LARGE_DISK = 4 << 30, 10 << 30
_LARGE_PACKAGE = re.compile(r"(?i)(py)?torch|tensorflow|vllm|sentence.transformers")  # with CUDA's libraries


class Conversion:
    def __init__(self, path: Path, target_dir: Path, real_images: bool) -> None:
        self._target, self._files = target_dir, target_dir / "toolchain"
        self._layout = layouts.read(path)
        compose.apply(path, self._layout)
        self._build = Build(self._layout, self._files, real_images)
        self._stage = self._build.last
        self._base = self._stage.base
        self._workdir = self._layout.workdir.rstrip("/") or self._stage.workdir
        self._adapter = Adapter(self._base, is_offline=True)
        self._verifier = Verifier(path, self._layout)
        self._solution = Solution(self._layout, self._adapter)
        self._boot = startup.boot(self._layout, self._stage)
        self._texts = [*_small_files(self._files), *_small_files(self._verifier.folder)]
        if self._layout.is_harbor:
            self._texts += _small_files(self._layout.solution.parent)
        self._notes = [*self._notes_on_image(), *self._notes_on_network()]
        self._notes += [*self._layout.notes, *self._build.notes]

    def write(self, always_machine: bool) -> list[str]:
        """Fills the task's folder, and returns the notes."""
        moved = Preinstalls(self._verifier.folder, self._base)
        try:
            scripts = {name: moved.taken_from(text) for name, text in self._verifier.scripts.items()}
            commands = moved.commands()
        except InputError as error:
            own = self._machine(str(error))
        else:
            reason = "--machines asks for one" if always_machine else self._reason_for_machine(scripts)
            own = self._machine(reason) if reason else self._ordinary(moved, scripts, commands)
        if not self._layout.solution.exists():
            name = self._layout.solution.name
            self._notes.append(f"it has no {name}, so `reference` fails and `validate` can't vouch for it")
        # Both tools run the tests on what an agent left when its time ran out.
        task = {"grade_timeouts": True, "env": self._stage.env | self._layout.env} | own
        notes = [*self._notes, *self._adapter.notes]
        source.write_task(self._target, self._layout.prompt, task, notes)
        return notes

    def _notes_on_image(self) -> list[str]:
        if self._base.is_stand_in:
            notes = [f"{self._base} stands in for {self._base.image}"]
        else:
            notes = [f"freezing it pulls {self._base.image}"]
            if not self._base.workdir and not (self._layout.image and self._layout.dockerfile.exists()):
                notes.append("an ENTRYPOINT or a USER that only its image names is not followed")
        for stage in self._build.earlier:
            if stage.base.suite != self._base.suite:
                notes.append(
                    f"Debian {self._base.suite} also stands in for {stage.base.image}, in an earlier stage"
                )
        scripts = [script for stage in (*self._build.earlier, self._stage) for script in stage.scripts]
        named = {word for script in scripts for word in re.findall(r"[\w.-]+", script)}
        started = [text for name, text in self._texts if name in named]
        if places := network.fetched_by_build(scripts, started, self._base.python):
            notes.append(f"freezing it fetches from {', '.join(places)}")
        return notes

    def _notes_on_network(self) -> Iterator[str]:
        if places := network.fetched_by_python(self._solution.script):
            yield f"its solution is likely to need a network, for {', '.join(places)}"
        # `validate` can't tell, as a solution may just write the answer.
        if places := sorted(set(network.hosts(self._layout.prompt))):
            yield f"its instructions name {', '.join(places)}, which the agent can't reach"

    def _reason_for_machine(self, scripts: dict[str, str]) -> str | None:
        if self._boot:
            return "it starts a program beside the agent"
        if self._layout.mounts:
            return "it mounts a folder"
        solution = "" if self._solution.typed else self._solution.script
        tests = scripts | self._verifier.python
        return machine_choice.needs_machine(self._stage, self._workdir, self._layout.prompt, solution, tests)

    def _ordinary(self, moved: Preinstalls, scripts: dict[str, str], commands: list[str]) -> Json:
        workdir = self._workdir
        self._notes.append(f"it runs as uid 1000 with no network, and only {workdir} reaches the checks")
        self._notes += moved.notes
        task: Json = {
            "workdir": workdir,
            "hidden_at": "/tests",
            "writable": _LOGS,
            "limits": self._layout.limits,
        }
        run = [["mkdir", "-p", workdir]]
        if self._stage.scripts or self._stage.destinations:
            run += [["mv", workdir, _START], ["mkdir", workdir]]
            task["setup"] = ["cp", "-R", f"{_START}/.", "."]
        if commands:
            run += [["env", "PIP_BREAK_SYSTEM_PACKAGES=1", "sh", "-c", command] for command in commands]
            packages = ", ".join(sorted({*moved.apt, *moved.pip, *moved.uv}))
            self._notes.append(
                f"what its tests install is there from the start, for the agent too: {packages}"
            )
        self._solution.write(self._target / "solution", is_machine=False)
        return task | {
            "toolchain": toolchain.table(self._build, self._files, set(), run),
            "checks": [self._verifier.write(self._target / "hidden", scripts, is_machine=False)],
        }

    def _machine(self, reason: str) -> Json:
        scripts = {name: self._adapter.adapted(text) for name, text in self._verifier.scripts.items()}
        if fetch := next(filter(None, map(network.fetch_in, scripts.values())), None):
            raise InputError(f"its tests need a network: {fetch}")
        self._notes.append(f"it is a machine with no network, as {reason}")
        self._refuse_unless_root_will_do()
        task: Json = {"machine": True}
        if self._workdir == "/":
            self._notes.append(
                "it has no WORKDIR, so the agent and the tests start in /workspace and not in /"
            )
        elif self._workdir:
            task["workdir"] = self._workdir
        # The checks' own /tests would hide what the image has there.
        fills_tests = any(f"{path}/".startswith("/tests/") for path in self._stage.destinations)
        task["writable"] = ([] if fills_tests else ["/tests"]) + (
            _LOGS[-1:] if self._layout.is_harbor else []
        )
        if self._boot:
            task["boot"] = self._boot
            programs.write(self._files / startup.BOOT[1:], programs.text("boot.sh"))
        if shelf := self._shelf(list(scripts.values())):
            task["shelf"] = shelf
        folders = _LOGS[:-1] if self._layout.is_harbor else ["/logs", "/agent-logs"]
        run = [["mkdir", "-p", "-m", "777", *folders], *self._mounted()]
        self._solution.write(self._target / "solution", is_machine=True)
        return task | {
            "limits": self._machine_limits(shelf.get("pip", [])),
            "toolchain": toolchain.table(self._build, self._files, self._adapter.uv_releases, run),
            "checks": [self._verifier.write(self._target / "hidden", scripts, is_machine=True)],
        }

    def _refuse_unless_root_will_do(self) -> None:
        """Raises if the task depends on its agent not being root, since a machine's agent is root."""
        if (user := self._layout.user or self._stage.user) in ("root", "0"):
            return
        texts = [
            self._layout.prompt,
            self._solution.script,
            *self._stage.scripts,
            *self._verifier.python.values(),
        ]
        if word := _ABOUT_PERMISSIONS.search("\n".join(texts)):
            raise InputError(
                f"its agent is the user {user} and not root, and rights matter in it: “{word[0]}”"
            )
        self._notes.append(f"its agent is root, and not the user {user}")

    def _shelf(self, tests: list[str]) -> dict[str, list[str]]:
        in_python = [line for text in self._verifier.python.values() for line in shelving.commands_in(text)]
        needed: dict[Registry, list[str]] = {}
        if (releases := self._adapter.uv_releases) and not self._base.has_python:
            needed["pip"] = ["uv" if release == "latest" else f"uv=={release}" for release in releases]
            has_apt = any(one.program in ("apt", "apt-get") for text in tests for one in shell.commands(text))
            if self._base.is_stand_in or has_apt:
                needed["debian"] = ["python3", "python3-pip-whl"]
                self._notes.append("where there is no Python, installing uv installs Debian's")
        files = [
            *self._texts,
            *(file for script in self._stage.scripts for file in shell.written_files(script)),
        ]
        scripts = [self._solution.script, *tests, *in_python]
        named = set(re.findall(r"[\w.-]+\.sh\b", "\n".join([*scripts, *self._verifier.python.values()])))
        scripts += [text for name, text in self._texts if name in named - self._verifier.scripts.keys()]
        return shelving.shelf(scripts, files, self._base, needed)

    def _mounted(self) -> list[list[str]]:
        """Returns the commands that put a copy of each mounted folder in its place."""
        run = []
        for number, (path, target) in enumerate(self._layout.mounts):
            kept = f"{programs.KEPT}/mount-{number}"
            if path.exists():
                Context(path.parent).copy(path, self._files / kept[1:] / "it")
            else:  # Docker makes it
                (self._files / kept[1:] / "it").mkdir(parents=True)
            steps = [
                ["mkdir", "-p", target],
                ["rm", "-rf", target],
                ["mv", f"{kept}/it", target],
                ["rmdir", kept],
            ]
            run.append(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])
        return run

    def _machine_limits(self, shelved: list[str]) -> Json:
        """Returns the limits with the disk added to the memory, as a machine's writes are held in memory."""
        limits = self._layout.limits
        max_disk = _LARGE_DISK if any(map(_LARGE_PACKAGE.match, shelved)) else _MACHINE_DISK
        try:
            disk = units.size(limits.get("disk", f"{max_disk >> 20}MiB"))
            memory = units.size(limits.get("memory", "4GiB")) + min(disk, max_disk)
        except ValueError as error:
            raise InputError(f"its memory or storage: {error}") from None
        if "memory" in limits:
            self._notes.append(
                f"its memory is {memory >> 20}MiB and not {limits['memory']}, as it holds the disk"
            )
        return limits | {"memory": f"{memory >> 20}MiB", "disk": f"{disk >> 20}MiB", "processes": 4096}


def _small_files(folder: Path) -> shelving.Files:
    return [
        (file.name, file.read_text("utf-8-sig", errors="replace"))
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.stat().st_size < _SMALL_FILE and "node_modules" not in file.parts
    ]
