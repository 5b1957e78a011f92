"""One command's place on a machine, furnished through the same methods as any other jail."""

import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from episodes.records.machine import MachineLeft
from episodes.workspace.machine import Machine
from episodes.workspace.room import Room, Snapshot, home_of, limits_of
from episodes.workspace.shelf import settings as shelf_settings
from sandbox import config, jail, users
from sandbox.errors import SandboxError
from sandbox.output import Output, Tail
from sandbox.scratch import Scratch, read_back
from versions import stamps, system, tree
from versions.capture import Stamp
from versions.manifest import Boot, Place
from versions.objects import Objects
from versions.unpack import Unpacker


class MachineRoom(Room):
    def __init__(self, objects: Objects, place: Place, machine: Machine | None = None) -> None:
        """With no machine, it has one of its own, which ends with it."""
        super().__init__(objects, place)
        self._unpacker = Unpacker(objects, users.FIRST)
        self._owns_machine = machine is None
        self.machine = machine or Machine(objects, place)
        self._follows_others = bool(self.machine.steps)
        self._furniture = tree.EMPTY  # to lay over the machine's root before the command
        self._home = home_of(place).strip("/").encode()
        self.env |= {"HOME": home_of(place), "USER": "root"}

    def __enter__(self) -> Self:
        users.require()
        with ExitStack() as stack:
            if self._owns_machine:
                stack.enter_context(self.machine)
            self._furnish(stack.enter_context(Scratch(users.FIRST)))
            if not self._follows_others:
                self._give_git_an_identity()
                self.furnish_system(shelf_settings.system_files(self.objects, self._place))
            self._cleanup = stack.pop_all()
        return self

    def lay(self, start: str, then: str | None = None, stamped: Stamp | None = None) -> None:
        """A machine that is up already has its workspace, with its modes and times."""
        if not self.machine.steps:
            self.machine.start(start)
        if then:
            self.machine.put_workspace(then)

    def furnish_system(self, files: Mapping[str, str]) -> None:
        """Adds text files anywhere, by absolute path. They don't count among the agent's changes."""
        entries = {
            path.strip("/").encode(): tree.file(self.objects, text.encode(), text.startswith("#!"))
            for path, text in files.items()
        }
        self._furniture = tree.edit(self.objects, self._furniture, entries).hash

    def furnish_home(self, files: Mapping[str, str]) -> None:
        self.furnish_system({f"{home_of(self._place)}/{name}": text for name, text in files.items()})

    def lay_home(self, name: str, files: Mapping[str, str]) -> None:
        home = tree.edit(self.objects, None, {self._home: tree.root(self.objects, name)}).hash
        self._furniture = tree.lay_over(self.objects, self._furniture, home).hash
        self.furnish_home(files)

    def read_back(self, path: str, limit: int) -> bytes | None:
        return read_back(self.machine.live.root.path, f"{self._place['workdir'][1:]}/{path}", limit)

    def _launch(
        self, spec: config.Jail, output: Output, on_ready: Callable[[int], None] | None, stop_fd: int | None
    ) -> jail.Result:
        machine = self.machine
        machine.put("/", None, self._furniture)
        if machine.needs_boot:
            machine.needs_boot = False
            self._boot(self._place["boot"], output)
        if not self._follows_others:
            machine.live.root.prepare(spec.mounts)
            machine.given, _ = machine.read(spec.limits.disk_bytes)
        spec = replace(spec, shielded=self._follows_others)
        return machine.shelf.beside(lambda ready: machine.live.run(spec, output, ready, stop_fd), on_ready)

    def _boot(self, boot: Boot, output: Output) -> None:
        """What it prints is shown only if it fails."""
        with _BootRoom(self.objects, self._place, self.machine) as room:
            ran = room.run(boot["run"], limits_of(boot["limits"], "check_time_ms"), printed := Tail())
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
        left, reader = machine.read(self._disk_bytes)
        machine.workspace = machine.workspace_in(left) or tree.EMPTY
        stored = MachineLeft(
            steps=machine.steps,
            given=machine.given or machine.steps[-1],
            left=left,
            processes=machine.live.count_processes(),
        )
        kept = stamps.write(self.objects, _stamps(reader.written, self._place["workdir"]))
        return Snapshot(machine.workspace, kept, reader.skipped, reader.skipped_count, stored)


class _BootRoom(MachineRoom):
    """The agent must be able to look into the task's services, so they aren't shielded as checks are."""

    def _launch(
        self, spec: config.Jail, output: Output, on_ready: Callable[[int], None] | None, stop_fd: int | None
    ) -> jail.Result:
        self.machine.put("/", None, self._furniture)
        return self.machine.shelf.beside(lambda ready: self.machine.live.run(spec, output, ready), None)


def _stamps(written: system.Listed, workdir: str) -> Stamp:
    """Returns the modes and times of what was written in the workdir, as any other run keeps them."""
    root, prefix = Stamp(), workdir.strip("/").encode() + b"/"
    for path, attributes in written.items():
        if path.startswith(prefix) and not stat.S_ISLNK(attributes.mode):
            stamp = root
            for name in path.removeprefix(prefix).split(b"/"):
                stamp = stamp.inside.setdefault(name, Stamp())
            own = Stamp.with_mode(attributes.mode, attributes.time_ns)
            stamp.mode, stamp.time_ns = own.mode, own.time_ns
    return root
