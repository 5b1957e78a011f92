"""Runs a machine (a sandbox with a writable root) from stored layers, and stores its changes as a new
layer."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import sandbox.machine
from episodes.records.machine import MachineLeft
from episodes.workspace import machine_files, machine_tools, shelf
from episodes.workspace.jail import RUNNER
from episodes.workspace.machine_files import Folder
from sandbox import users
from sandbox.machine.root import Root
from sandbox.scratch import MAX_NEW_FILES
from versions.files import tree, tree_cache
from versions.files.capture import Substitute
from versions.files.objects import Objects, canonical, digest
from versions.model.manifest import Place, RootLayer
from versions.rootfs import overlay, root_layers

_TOO_LARGE = b"[past the size limit]\n"


class Machine:
    """A machine that comes up at `start` or `restore`, and lasts until its `with` block ends."""

    def __init__(self, objects: Objects, place: Place) -> None:
        self.objects = objects
        self._place = place
        self._cleanup = ExitStack()
        self.layers: list[RootLayer] = []
        self.needs_boot = False
        self.given: RootLayer | None = None  # what changed between `layers` and the agent's start
        self.left: RootLayer | None = None  # and between `layers` and the agent's end
        self.may_differ = False  # from `left`, as processes outlived the agent or files were skipped
        self.tools = machine_tools.Tools(objects)
        self._undo_put_back: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, workspace: str | None) -> None:
        """Brings up the toolchain's root, with `workspace` as its workdir if one is given."""
        toolchain = self._place["toolchain"]
        assert toolchain
        layers = toolchain["steps"]
        if workspace and workspace != root_layers.folder_in(
            self.objects, root_layers.root_of(layers), self._place["workdir"]
        ):
            layers = [*layers, _start_layer(self.objects, layers, self._place["workdir"], workspace)]
        self.needs_boot = "boot" in self._place
        self._launch(layers)

    def restore(self, stored: MachineLeft) -> None:
        """Brings up the files that an agent left. Nothing is running."""
        below = root_layers.root_of(stored["steps"])
        self.given, self.left = stored["given"], stored["left"]
        self._launch(
            stored["steps"],
            lambda upper: overlay.write(self.objects, upper, below, stored["left"], users.MACHINE_ROOT),
        )

    def _launch(self, layers: list[RootLayer], fill: Callable[[Path], None] | None = None) -> None:
        users.require()
        folders = [
            _cached(self.objects, root_layers.root_of(layers[:at]), layer) for at, layer in enumerate(layers)
        ]
        self.live = self._cleanup.enter_context(sandbox.machine.Machine(folders, fill))
        self.shelf = self._cleanup.enter_context(shelf.served(self.objects, self._place))
        self.layers, self._folders = layers, folders

    @property
    def runs_solution(self) -> bool:
        return dict(self._place).get("harness") == {"kind": "reference"}

    def workdir(self) -> str:
        """Returns where the workdir is just now."""
        return self._allowed_workdir(self.live.root.resolved(self._place["workdir"]))

    def workdir_after(self, layer: RootLayer | None) -> Folder:
        """Returns the workdir as it is with `layer` on top of the starting layers, or at the start."""
        layers = [*self.layers, layer] if layer else self.layers
        path = root_layers.resolved(
            self.objects, root_layers.root_of(layers), self._place["workdir"].encode()
        )
        return Folder(self.objects, layers, self._allowed_workdir(f"/{os.fsdecode(path)}"))

    def _allowed_workdir(self, leads_to: str) -> str:
        """Returns where the workdir leads, unless the agent linked it to a system or check-only folder."""
        hidden_at = dict(self._place).get("hidden_at", RUNNER)  # an assignment has one, and a build none
        closed = ("/dev", "/proc", "/sys", RUNNER, hidden_at)
        is_closed = leads_to == "/" or any(Path(leads_to).is_relative_to(str(folder)) for folder in closed)
        return self._place["workdir"] if is_closed else leads_to

    def add_tree(self, files: str) -> None:
        for root in filter(None, (self.live.root, self.tools.copy)):
            machine_files.add_tree(self.objects, root, files)

    def set_up_tools(self, checked: str, layout: machine_tools.Layout | None, forged: list[str]) -> None:
        """Turns the root that the agent left into `checked`. With a layout, the checks get a copy of its folders."""
        assert self.left
        self.tools.forged = forged
        given = Folder(self.objects, [*self.layers, *filter(None, [self.given])], "/")
        left, shared = self.left["root_tree"], checked
        if layout:
            copy = self._copy_of(self.left, layout)
            machine_files.change(copy, "/", left, checked, given)
            shared = machine_tools.with_folders_of(
                self.objects, checked, left, layout
            )  # services keep theirs
        machine_files.change(self.live.root, "/", left, shared, given)
        if layout:
            self.tools.keep_apart(self.live.root, copy, checked, layout)
        self.tools.is_set_up = True

    def _copy_of(self, left: RootLayer, layout: machine_tools.Layout) -> Root:
        below = root_layers.root_of(self.layers)
        layer = machine_tools.only_folders(self.objects, below, left, layout)
        return self._cleanup.enter_context(
            Root(
                self._folders,
                lambda upper: overlay.write(self.objects, upper, below, layer, users.MACHINE_ROOT),
            )
        )

    def change_workdir(self, before: str, after: str) -> None:
        """Changes the workdir's files. One that is replaced keeps the owner and mode that it started with."""
        machine_files.change(self.live.root, self.workdir(), before, after, self.workdir_after(None))

    def make_ready(self) -> None:
        """Prepares for a later command: reverses the last `put_back`, and makes sure of a workdir."""
        undo, self._undo_put_back = self._undo_put_back, lambda: None
        undo()
        with self.live.root.folder(self.workdir()):
            pass

    def put_back(
        self, guarded: Callable[[str, str], str], is_named: Callable[[list[bytes]], object], disk_bytes: int
    ) -> None:
        """Makes the workdir into `guarded(as it was given, as it is now)`, for one command.

        Paths that are named also get back the owners and modes that they were given.
        """
        path, given = self.workdir(), self.workdir_after(self.given)
        # A file that is too large to read still counts as changed, so it is put back if it is protected.
        layer, _ = self.read(disk_bytes, _only_folder(path), tree.file(self.objects, _TOO_LARGE))
        now = Folder(self.objects, [*self.layers, layer], path)
        checked = guarded(given.tree, now.tree)
        rights_changed = [
            name
            for name, has in now.last_written().items()
            if is_named(name.split(b"/")) and given.attributes.get(name, has).rights != has.rights
        ]
        machine_files.change(self.live.root, path, now.tree, checked, given, rights_changed)
        self._undo_put_back = lambda: machine_files.change(
            self.live.root, path, checked, now.tree, now, rights_changed
        )

    def read(
        self, disk_bytes: int, leave_out: Substitute | None = None, too_large: tree.Entry | None = None
    ) -> tuple[RootLayer, overlay.Reader]:
        """Returns the changes since the start as a layer. A folder that was renamed counts as new."""
        below = tree.root(self.objects, root_layers.root_of(self.layers))
        reader = overlay.Reader(
            self.objects,
            below.size + disk_bytes,
            below.count + MAX_NEW_FILES,
            leave_out,
            first_user=users.MACHINE_ROOT,
            holes_left=disk_bytes,
            too_large=too_large,
        )
        return reader.changes(self.live.root.path, self.live.root.upper, below.hash), reader


def _only_folder(folder: str) -> Substitute:
    """Returns a filter that leaves out everything but a folder, its contents and its ancestors."""
    wanted = os.fsencode(folder.strip("/")) + b"/"

    def leave_out(prefix: bytes, names: list[bytes]) -> dict[bytes, tree.Entry | None]:
        if prefix.startswith(wanted):
            return {}
        return {name: None for name in names if not wanted.startswith(prefix + name + b"/")}

    return leave_out


def _cached(objects: Objects, below: str | None, layer: RootLayer) -> Path:
    key = digest(canonical([below, layer, users.first_on_disk("uid"), users.first_on_disk("gid")]))
    return tree_cache.fetch_layer(
        objects, key, lambda folder: overlay.write(objects, folder, below, layer, users.MACHINE_ROOT)
    )


def _start_layer(objects: Objects, layers: Sequence[RootLayer], workdir: str, workspace: str) -> RootLayer:
    """Returns the layer that adds the workspace. It is cached, as it takes reading every layer's list."""
    known = _start_layers(objects.store)
    key = digest(canonical([layers, workdir, workspace]))
    if key not in known or not all(map(objects.has, (known[key]["root_tree"], known[key]["entries_blob"]))):
        placed = {workdir.strip("/").encode(): tree.root(objects, workspace)}
        known[key] = root_layers.layer_to(
            objects, layers, tree.edit(objects, root_layers.root_of(layers), placed).hash
        )
    return known[key]


@functools.cache
def _start_layers(store: Path) -> dict[str, RootLayer]:
    return {}
