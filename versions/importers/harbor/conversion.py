"""Converts one Harbor or Terminal-Bench task into a task folder, as a machine if a plain jail won't do."""

import re
from collections.abc import Iterator
from pathlib import Path

from versions import shell, units
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import (
    compose,
    layouts,
    machine_choice,
    network,
    programs,
    shelving,
    users,
)
from versions.importers.harbor.adapting import Adapter
from versions.importers.harbor.container import Container, small_files
from versions.importers.harbor.grader import Grader
from versions.importers.harbor.installs import Registry
from versions.importers.harbor.preinstalls import Preinstalls
from versions.importers.harbor.solutions import Solution
from versions.importers.harbor.verifier import Launch, Verifier

_START = "/opt/imported-start"  # what the image had in its workdir, which the workspace is mounted over
_LOGS = ["/logs/agent", "/logs/artifacts", "/logs/verifier"]
_MACHINE_DISK, _LARGE_DISK = 4 << 30, 10 << 30
_LARGE_PACKAGE = re.compile(r"(?i)(py)?torch|tensorflow|vllm|sentence.transformers")  # with CUDA's libraries


class Conversion:
    def __init__(self, path: Path, target_dir: Path, real_images: bool) -> None:
        self._target = target_dir
        self._layout = layout = layouts.read(path)
        compose.apply(path, layout)
        self._container = container = Container(layout, target_dir / "toolchain", real_images)
        self._stage, self._base, self._workdir = container.stage, container.base, container.workdir
        self._grader = None
        if layout.grader:
            compose.apply(path, layout.grader)
            self._grader = Grader(layout.grader, container, target_dir / "grader", real_images)
        self._adapter = Adapter(self._base, is_offline=True)
        self._verifier = Verifier(path, layout)
        self._solution = Solution(layout, self._adapter)
        self._boot = container.boot(programs.KEPT)
        self._texts = small_files(container.files)
        if not self._verifier.is_in_image:
            self._texts += small_files(self._verifier.folder)
        if layout.is_harbor:
            self._texts += small_files(layout.solution.parent)
        self._notes = [*container.notes(self._texts), *self._notes_on_network(), *layout.notes]

    def write(self, always_machine: bool) -> list[str]:
        """Fills the task's folder, and returns the notes."""
        moved = Preinstalls(self._verifier.folder, self._base)
        try:
            scripts = {name: moved.taken_from(text) for name, text in self._verifier.scripts.items()}
            commands = moved.commands()
        except InputError as error:
            own = self._machine(self._reason_in_settings() or str(error))
        else:
            reason = "--machines asks for one" if always_machine else self._reason_for_machine(scripts)
            own = self._machine(reason) if reason else self._ordinary(moved, scripts, commands)
        if not self._layout.solution.exists():
            name = self._layout.solution.name
            self._notes.append(f"it has no {name}, so `reference` fails and `validate` can't vouch for it")
        # Both tools run the tests on what an agent left when its time ran out.
        task = {"grade_timeouts": True, "env": self._container.env} | own | self._layout.treatment
        notes = [*self._notes, *self._adapter.notes]
        source.write_task(self._target, self._layout.prompt, task, notes)
        return notes

    def _notes_on_network(self) -> Iterator[str]:
        if places := network.fetched_by_python(self._solution.script):
            yield f"its solution is likely to need a network, for {', '.join(places)}"
        # `validate` can't tell, as a solution may just write the answer.
        if places := sorted(set(network.hosts(self._layout.prompt))):
            yield f"its instructions name {', '.join(places)}, which the agent can't reach"

    def _reason_in_settings(self) -> str | None:
        if self._grader:
            return "its tests run in a container of their own"
        if self._layout.test_user not in ("", "root"):
            return "its tests run as a user of their own"
        if not self._base.is_stand_in:
            return "it starts from a real image"
        if self._boot:
            return "it starts a program beside the agent"
        if self._layout.mounts:
            return "it mounts a folder"
        return None

    def _reason_for_machine(self, scripts: dict[str, str]) -> str | None:
        if reason := self._reason_in_settings():
            return reason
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
            "toolchain": self._container.toolchain(set(), run),
            "checks": [self._verifier.write(self._target / "hidden", scripts, None)],
        }

    def _machine(self, reason: str) -> Json:
        layout, verifier, container = self._layout, self._verifier, self._container
        scripts = self._offline_tests()
        self._notes.append(f"it is a machine with no network, as {reason}")
        texts = [layout.prompt, self._solution.script]
        if not self._grader:
            texts += [*verifier.python.values(), *verifier.scripts.values()]
        self._notes += users.make_agent_root(container, texts)
        task: Json = {"machine": True, **self._machine_workdir()}
        # The checks' own /tests would hide what the image has there.
        fills_tests = any(f"{path}/".startswith("/tests/") for path in self._stage.destinations)
        task["writable"] = [] if fills_tests or verifier.is_in_image else ["/tests"]
        task["writable"] += _LOGS[-1:] if layout.is_harbor else []
        if self._boot:
            task["boot"] = self._boot
            programs.write_named(self._boot, programs.KEPT, container.files / programs.KEPT[1:])
        shelved = {} if verifier.is_in_image else verifier.python | scripts
        if shelf := self._shelf(shelved):
            task["shelf"] = shelf
        folders = _LOGS[:-1] if layout.is_harbor else ["/logs", "/agent-logs"]
        self._solution.write(self._target / "solution", is_machine=True)
        task["limits"] = self._machine_limits(shelf.get("pip", []))
        task["toolchain"] = container.toolchain(
            self._adapter.uv_releases, [["mkdir", "-p", "-m", "777", *folders]]
        )
        if self._grader:
            task["grader"] = self._grader.table(verifier)
            self._notes += self._grader.notes
        launch = self._grader.launch() if self._grader else Launch(users.of_shared_tests(container))
        return task | {"checks": [verifier.write(self._target / "hidden", scripts, launch)]}

    def _offline_tests(self) -> dict[str, str]:
        """Returns the test scripts for a machine. Raises if they fetch what no shelf can hold."""
        # What a verifier's own image needs is no part of the agent's.
        adapter = Adapter(self._base, is_offline=True) if self._verifier.is_in_image else self._adapter
        scripts = {name: adapter.adapted(text) for name, text in self._verifier.scripts.items()}
        if fetch := next(filter(None, map(network.fetch_in, scripts.values())), None):
            raise InputError(f"its tests need a network: {fetch}")
        return self._verifier.scripts if self._verifier.is_in_image else scripts

    def _machine_workdir(self) -> Json:
        if self._workdir not in ("", "/"):
            return {"workdir": self._workdir}
        cause = "it has no WORKDIR, so" if self._workdir else "if its image has no WORKDIR,"
        who = "the agent starts" if self._grader else "the agent and the tests start"
        self._notes.append(f"{cause} {who} in /workspace and not in /")
        return {}

    def _shelf(self, test_code: dict[str, str]) -> dict[str, list[str]]:
        python = [text for name, text in test_code.items() if name.endswith(".py")]
        tests = [text for name, text in test_code.items() if not name.endswith(".py")]
        in_python = [line for text in python for line in shelving.commands_in(text)]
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
        named = set(re.findall(r"[\w.-]+\.sh\b", "\n".join([*scripts, *python])))
        scripts += [text for name, text in self._texts if name in named - self._verifier.scripts.keys()]
        return shelving.shelf(scripts, files, self._base, needed)

    def _machine_limits(self, shelved: list[str]) -> Json:
        """Returns the limits with the disk added to the memory, as a machine's writes are held in memory."""
        max_disk = _LARGE_DISK if any(map(_LARGE_PACKAGE.match, shelved)) else _MACHINE_DISK
        try:
            limits = self._grader.limits(self._layout.limits) if self._grader else self._layout.limits
            disk = units.size(limits.get("disk", f"{max_disk >> 20}MiB"))
            memory = units.size(limits.get("memory", "4GiB")) + min(disk, max_disk)
        except ValueError as error:
            raise InputError(f"its memory or storage: {error}") from None
        if "memory" in limits:
            self._notes.append(
                f"its memory is {memory >> 20}MiB and not {limits['memory']}, as it holds the disk"
            )
        return limits | {"memory": f"{memory >> 20}MiB", "disk": f"{disk >> 20}MiB", "processes": 4096}
