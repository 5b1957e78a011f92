"""A machine made from the store: started from frozen steps, written to from trees, and read back as a step."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import sandbox.machine
from episodes.records.machine import MachineLeft
from episodes.workspace import shelf
from sandbox import users
from sandbox.machine import root as roots
from sandbox.scratch import MAX_NEW_FILES
from versions import layer, system, tree, tree_cache
from versions.capture import Substitute
from versions.manifest import Place, Step
from versions.objects import Objects, canonical, digest
from versions.unpack import Unpacker

_FOR_FURNITURE = 16 << 20  # room for what Coldbench itself writes, beyond the size of the files


class Machine:
    """It comes up at `start` or `restore`, and lasts as long as its block."""

    def __init__(self, objects: Objects, place: Place) -> None:
        self.objects = objects
        self._place = place
        self._cleanup = ExitStack()
        self.steps: list[Step] = []
        self.workspace = tree.EMPTY  # what the workdir held when it was last read or written
        self.needs_boot = False
        self.given: Step | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, workspace: str | None) -> None:
        """Brings up the toolchain's root, with `workspace` as its workdir if one is given."""
        toolchain = self._place["toolchain"]
        assert toolchain
        steps = toolchain["steps"]
        if workspace and workspace != self.workspace_in(steps[-1]):
            steps = [*steps, _start_step(self.objects, steps, self._place["workdir"], workspace)]
        self.needs_boot = "boot" in self._place
        self.workspace = self.workspace_in(steps[-1]) or tree.EMPTY
        self._come_up(steps)

    def restore(self, stored: MachineLeft) -> None:
        """Brings up the files that an agent left. Nothing is running."""
        below = system.root_of(stored["steps"])
        self.workspace = self.workspace_in(stored["left"]) or tree.EMPTY
        self._come_up(
            stored["steps"],
            lambda upper: layer.write(self.objects, upper, below, stored["left"], users.FIRST),
        )

    def _come_up(self, steps: list[Step], fill: Callable[[Path], None] | None = None) -> None:
        users.require()
        layers = [_cached(self.objects, system.root_of(steps[:at]), step) for at, step in enumerate(steps)]
        self.live = self._cleanup.enter_context(sandbox.machine.Machine(layers, fill))
        self.shelf = self._cleanup.enter_context(shelf.served(self.objects, self._place))
        self.steps = steps

    def workspace_in(self, step: Step) -> str | None:
        return system.folder_in(self.objects, step["root_tree"], self._place["workdir"])

    def put(self, folder: str, before: str | None, after: str | None) -> None:
        """Writes what differs between two trees into a folder, over whatever it finds there."""
        if (before or tree.EMPTY) != (after or tree.EMPTY):
            self.live.root.scratch.seal(tree.root(self.objects, after).size + _FOR_FURNITURE)
            with self.live.root.folder(folder) as fd:
                self._put(fd, before, after)

    def _put(self, parent: int, before: str | None, after: str | None) -> None:
        old, new = tree.read(self.objects, before), tree.read(self.objects, after)
        for name in old.keys() - new.keys():
            roots.remove(parent, name)
        for name, entry in new.items():
            if old.get(name) == entry:
                continue
            if entry.kind == tree.FOLDER:
                with ExitStack() as stack:
                    stack.callback(os.close, fd := roots.open_or_make(parent, name))
                    self._put(fd, tree.subtree(old.get(name)), entry.hash)
            else:
                roots.remove(parent, name)
                Unpacker(self.objects, users.FIRST, time=None).make(parent, name, entry)

    def put_workspace(self, workspace: str) -> None:
        self.put(self._place["workdir"], self.workspace, workspace)
        self.workspace = workspace

    def read(self, disk_bytes: int, leave_out: Substitute | None = None) -> tuple[Step, layer.Reader]:
        """Returns the step from the start to the present. A folder that was renamed counts as new."""
        below = tree.root(self.objects, system.root_of(self.steps))
        reader = layer.Reader(
            self.objects,
            below.size + disk_bytes,
            below.count + MAX_NEW_FILES,
            leave_out,
            first_user=users.FIRST,
        )
        return reader.changes(self.live.root.path, self.live.root.upper, below.hash), reader


def _cached(objects: Objects, below: str | None, step: Step) -> Path:
    key = digest(canonical([below, step, users.first_on_disk("uid"), users.first_on_disk("gid")]))
    return tree_cache.fetch_layer(
        objects, key, lambda folder: layer.write(objects, folder, below, step, users.FIRST)
    )


def _start_step(objects: Objects, steps: Sequence[Step], workdir: str, workspace: str) -> Step:
    """Working it out means reading every step's list, so a worker keeps it for as long as the store does."""
    known = _start_steps(objects.store)
    key = digest(canonical([steps, workdir, workspace]))
    if key not in known or not all(map(objects.has, (known[key]["root_tree"], known[key]["entries_blob"]))):
        placed = {workdir.strip("/").encode(): tree.root(objects, workspace)}
        known[key] = system.step_to(objects, steps, tree.edit(objects, system.root_of(steps), placed).hash)
    return known[key]


@functools.cache
def _start_steps(store: Path) -> dict[str, Step]:
    return {}
