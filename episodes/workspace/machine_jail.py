"""One command's jail on a machine. Unlike an ordinary jail, it sees what earlier commands left."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from episodes.records.machine import MachineLeft
from episodes.workspace.jail import GIT_EMAIL, Jail, Snapshot, limits_of
from episodes.workspace.machine import Machine
from episodes.workspace.shelf import settings as shelf_settings
from episodes.workspace.traits import MACHINE, traits_of
from sandbox import config, users
from sandbox.errors import SandboxError
from sandbox.jail import JailResult
from sandbox.output import Output, Tail
from sandbox.scratch import Scratch, read_back
from versions.files import stamps, tree
from versions.files.capture import Stamp
from versions.files.objects import Objects
from versions.files.unpack import Unpacker
from versions.model.manifest import Boot, Place
from versions.rootfs import root_layers

_MAX_COMPARED_BYTES = 16 << 20


class MachineJail(Jail):
    TRAITS = MACHINE

    def __init__(self, objects: Objects, place: Place, machine: Machine) -> None:
        super().__init__(objects, place)
        self._unpacker = Unpacker(objects, users.MACHINE_ROOT)
        self.machine = machine
        self._home_folder = traits_of(place).home
        self._is_reused = bool(self.machine.layers)
        self._given_processes, self._given_daemons = 0, set[str]()
        self._added_files = tree.EMPTY  # to lay over the machine's root before the command
        self._change: tuple[str, str] | None = None  # to make in the workdir, once the machine has booted
        self._home = self._home_folder.strip("/").encode()
        self.env |= {"HOME": self._home_folder, "USER": "root"}

    def __enter__(self) -> Self:
        users.require()
        with ExitStack() as stack:
            self._set_up(stack.enter_context(Scratch(users.MACHINE_ROOT)))
            if self._is_reused:
                self.machine.make_ready()
            self._give_git_an_identity()
            if not self._is_reused:
                self.add_system_files(shelf_settings.system_files(self.objects, self._place))
            self._cleanup = stack.pop_all()
        return self

    def load_workspace(self, start: str, then: str | None = None, stamped: Stamp | None = None) -> None:
        """Starts the machine with this workspace. One that is already up has it, and is left alone."""
        if not self.machine.layers:
            self.machine.start(start)
            self._change = (start, then) if then else None

    def update_workspace(self, start: str, then: str, stamped: Stamp | None = None) -> None:
        self._change = (self._change[0] if self._change else start, then)

    def put_back(
        self, guarded: Callable[[str, str], str], is_named: Callable[[list[bytes]], object], disk_bytes: int
    ) -> None:
        if self._is_reused:
            self.machine.put_back(guarded, is_named, disk_bytes)

    def _give_git_an_identity(self) -> None:
        """Configures git through variables. Any settings file overrides EMAIL, and git takes the name from
        /etc/passwd. Its index was written on another disk."""
        settings = {"core.checkStat": "minimal", "core.trustctime": "false"}
        variables = {"EMAIL": GIT_EMAIL, "GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self.env |= {name: value for name, value in variables.items() if name not in dict(self._place["env"])}

    def add_system_files(self, files: Mapping[str, str]) -> None:
        """Adds text files anywhere, by absolute path. They don't count among the agent's changes."""
        entries = {
            path.strip("/").encode(): tree.file(self.objects, text.encode(), text.startswith("#!"))
            for path, text in files.items()
        }
        self._added_files = tree.edit(self.objects, self._added_files, entries).hash

    def add_home_files(self, files: Mapping[str, str]) -> None:
        self.add_system_files({f"{self._home_folder}/{name}": text for name, text in files.items()})

    def overlay_home(self, name: str, files: Mapping[str, str]) -> None:
        home = tree.edit(self.objects, None, {self._home: tree.root(self.objects, name)}).hash
        self._added_files = tree.lay_over(self.objects, self._added_files, home).hash
        self.add_home_files(files)

    def is_changed_on_system(self, path: str) -> bool:
        """Goes by the content, since a check's `chmod` of its own script also copies that to the upper layer."""
        root = self.machine.live.root
        if not os.path.lexists(f"{root.upper}{path}"):
            return False
        was = self._as_given(path)
        if not was or not was.is_file or was.size > _MAX_COMPARED_BYTES:
            return True
        return read_back(root.path, path.lstrip("/"), was.size + 1) != self.objects.get(was.hash)

    def was_on_system(self, path: str) -> bool:
        return self._as_given(path) is not None

    def _as_given(self, path: str) -> tree.Entry | None:
        given = self.machine.given or self.machine.layers[-1]
        return tree.find(self.objects, given["root_tree"], os.fsencode(path.lstrip("/")))

    def read_file(self, path: str, limit: int) -> bytes | None:
        return read_back(self.machine.live.root.path, f"{self.machine.workdir()[1:]}/{path}", limit)

    def home_on_host(self) -> tuple[Path, str]:
        return self.machine.live.root.path, self._home_folder.strip("/")

    def _launch(
        self,
        spec: config.JailSpec,
        output: Output,
        on_ready: Callable[[int], None] | None,
        stop_fd: int | None,
    ) -> JailResult:
        machine = self.machine
        machine.add_tree(self._added_files)
        if machine.needs_boot:
            machine.needs_boot = False
            self._boot(self._place["boot"], output)
        if not self._is_reused:
            machine.live.root.prepare(spec.mounts)
            machine.given, _ = machine.read(spec.limits.disk_bytes)
            self._given_processes = machine.live.count_processes()
            self._given_daemons = machine.live.daemons()
        if self._change:
            machine.change_workdir(*self._change)
        spec = replace(spec, role="check" if self._is_reused else "agent")
        if machine.tools.copy:
            machine.tools.copy.scratch.set_disk_limit(spec.limits.disk_bytes)
        with machine.tools.watched(machine.live.root, spec.mounts):
            return machine.shelf.beside(
                lambda ready: machine.live.run(spec, output, ready, stop_fd), on_ready
            )

    def _boot(self, boot: Boot, output: Output) -> None:
        """Runs the task's `boot` command, and shows its output only if it fails."""
        with _BootJail(self.objects, self._place, self.machine) as jail:
            ran = jail.run(boot["run"], limits_of(boot["limits"], "check_time_ms"), printed := Tail())
        if (ran.ended, ran.exit_code) != ("exited", 0):
            output.write(2, 0, printed.data)
            how = (
                f"met its {ran.ended.replace('_', ' ')}"
                if ran.ended != "exited"
                else f"exited with code {ran.exit_code}"
            )
            raise SandboxError(f"the task's `boot` {how}", "see what it prints with `runner shell BENCH`")

    def snapshot(self) -> Snapshot:
        machine = self.machine
        is_running = machine.live.count_processes() > 0  # first, as one may write a file and then end
        left, reader = machine.read(self._disk_bytes)
        machine.left, machine.may_differ = left, is_running or reader.skipped_count > 0
        for name in os.listdir(machine.live.root.shared_memory):
            reader.skip(b"/dev/shm/" + os.fsencode(name), "in shared memory")
        stored = MachineLeft(
            steps=machine.layers,
            given=machine.given or machine.layers[-1],
            left=left,
            processes=machine.live.count_processes(),
            given_processes=self._given_processes,
            daemons_changed=machine.live.daemons() != self._given_daemons,
        )
        workdir, booted = machine.workdir_after(left), machine.workdir_after(machine.given).tree
        kept = stamps.write(self.objects, _stamps(workdir.last_written()))
        booted_tree = None if booted == machine.workdir_after(None).tree else booted
        return Snapshot(workdir.tree, kept, reader.skipped, reader.skipped_count, stored, booted_tree)


class _BootJail(MachineJail):
    """The jail of the `boot` command. Unlike a check's, its processes are open to the agent."""

    def _launch(
        self,
        spec: config.JailSpec,
        output: Output,
        on_ready: Callable[[int], None] | None,
        stop_fd: int | None,
    ) -> JailResult:
        self.machine.add_tree(self._added_files)
        spec = replace(spec, role="boot")
        return self.machine.shelf.beside(lambda ready: self.machine.live.run(spec, output, ready), None)


def _stamps(written: root_layers.AttributesByPath) -> Stamp:
    """Returns the modes and times of what was written in the workdir, as any other run keeps them."""
    root = Stamp()
    for path, attributes in written.items():
        if not stat.S_ISLNK(attributes.mode):
            stamp = root
            for name in path.split(b"/"):
                stamp = stamp.inside.setdefault(name, Stamp())
            own = Stamp.with_mode(attributes.mode, attributes.time_ns)
            stamp.mode, stamp.time_ns = own.mode, own.time_ns
    return root
