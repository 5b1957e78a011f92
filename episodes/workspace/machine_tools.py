"""Keeps the tools of a machine's checks out of reach of the processes that the agent left running.

The checks get a copy of the tools' folders, made from the stored files and mounted for them alone. What can't
be copied, because it is a link or shares a folder with the system's settings, is watched.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from episodes.workspace import machine_files
from sandbox.config import Mount
from sandbox.errors import BrokenMachine
from sandbox.machine.root import Root
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import RootLayer
from versions.rootfs import root_layers


class Layout(NamedTuple):
    """Paths with no slash in front, and no link on the way."""

    own: list[str]  # folders that the checks have a copy of
    shared: list[str]  # folders within those that stay the machine's
    reset: list[str]  # files that start as the agent left them, and that a check may change
    fixed: list[str]  # links and files that must stay as the agent left them; a missing file is empty


@dataclass
class Tools:
    """The state of the checks' tools on one machine."""

    objects: Objects
    is_set_up: bool = False
    forged: list[str] = field(default_factory=list)  # paths that were set aside, or disturbed during a check
    copy: Root | None = None
    _fixed: dict[str, tree.Entry] = field(default_factory=dict)

    def keep_apart(self, root: Root, copy: Root, checked: str, layout: Layout) -> None:
        """From now on, checks take the layout's folders from `copy`. `checked` is the root that they expect."""
        self.copy = copy
        root.lend_to_checks(copy, layout.own, layout.shared)
        find, empty = tree.finder(self.objects, checked), tree.file(self.objects, b"")
        for path in (*layout.reset, *layout.fixed):
            entry = find(os.fsencode(path)) or empty
            if path in layout.fixed:
                self._fixed[path] = entry
            if entry.kind != tree.FOLDER and (path in layout.fixed or entry != empty):
                machine_files.ensure(self.objects, root, path, entry)

    @contextlib.contextmanager
    def watched(self, root: Root, mounts: Sequence[Mount]) -> Iterator[None]:
        """Raises BrokenMachine after a check during which its tools or mounts were moved or replaced."""
        if not self.copy:
            yield
            return
        with root.watch(mounts, list(self._fixed)) as watch:
            changed = [
                f"/{path}"
                for path, entry in self._fixed.items()
                if watch.content(path, entry.size + 1) != self.objects.get(entry.hash)
            ]
            if not changed:
                yield
            if changed := changed or watch.disturbed():
                self.forged += changed
                raise BrokenMachine("a check's tools were replaced while it ran")


def with_folders_of(objects: Objects, base: str | None, other: str, layout: Layout) -> str:
    """Returns the root `base`, with the checks' own folders as `other` has them."""

    def taken_from(root: str | None, paths: list[str]) -> dict[bytes, tree.Entry | None]:
        return {path: tree.find(objects, root, path) for path in map(os.fsencode, paths)}

    edited = tree.edit(objects, base, taken_from(other, layout.own)).hash
    return tree.edit(objects, edited, taken_from(base, layout.shared)).hash


def only_folders(objects: Objects, below: str | None, left: RootLayer, layout: Layout) -> RootLayer:
    """Returns the part of a layer that changes the checks' own folders."""
    edited = with_folders_of(objects, below, left["root_tree"], layout)
    own, shared = (tuple(os.fsencode(f"{path}/") for path in each) for each in (layout.own, layout.shared))
    written = {
        path: attributes
        for path, attributes in root_layers.written_by(objects, left).items()
        if (path + b"/").startswith(own) and not (path + b"/").startswith(shared)
    }
    return root_layers.store_layer(objects, edited, written)
