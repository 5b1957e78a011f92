"""Writes trees into a machine that is up, among files that an agent may have arranged and may still be changing."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sandbox import users
from sandbox.machine import root as roots
from versions.files import tree
from versions.files.capture import open_folder
from versions.files.objects import Objects
from versions.files.unpack import Unpacker
from versions.model.manifest import RootLayer
from versions.rootfs import overlay, root_layers

_FOR_FURNITURE = 16 << 20  # room for what Coldbench itself writes, beyond the size of the files


@dataclass(frozen=True)
class Folder:
    """A folder of a machine, as it stood after some steps."""

    objects: Objects
    layers: Sequence[RootLayer]
    path: str  # with no link on the way

    @property
    def tree(self) -> str:
        return root_layers.folder_in(self.objects, root_layers.root_of(self.layers), self.path) or tree.EMPTY

    @functools.cached_property
    def attributes(self) -> root_layers.AttributesByPath:
        """By paths within it."""
        return self._within(root_layers.attributes_in(self.objects, self.layers))

    def last_written(self) -> root_layers.AttributesByPath:
        return self._within(root_layers.written_by(self.objects, self.layers[-1]))

    def _within(self, listed: root_layers.AttributesByPath) -> root_layers.AttributesByPath:
        prefix = os.fsencode(self.path.strip("/")) + b"/"
        return {path.removeprefix(prefix): each for path, each in listed.items() if path.startswith(prefix)}


def furnish(objects: Objects, root: roots.Root, files: str) -> None:
    """Lays a tree over the root. A folder of it goes where a link of that name leads."""

    def lay(path: str, name: str) -> None:
        with root.folder(root.resolved(path)) as fd:
            for key, entry in tree.read(objects, name).items():
                if entry.kind == tree.FOLDER:
                    lay(f"{path}/{os.fsdecode(key)}", entry.hash)
                else:
                    _replace(objects, fd, key, entry)

    if files != tree.EMPTY:
        root.scratch.set_disk_limit(tree.root(objects, files).size + _FOR_FURNITURE)
        lay("", files)


def change(
    root: roots.Root, path: str, before: str, after: str, like: Folder, also: Iterable[bytes] = ()
) -> None:
    """Writes what differs between two trees into a folder, over whatever it finds there.

    What it writes, and the paths in `also`, get the owners and modes that they have in `like`.
    """
    objects, settled = like.objects, set(also)
    if before == after and not settled:
        return
    root.scratch.set_disk_limit(tree.root(objects, after).size + _FOR_FURNITURE)
    with root.folder(path) as fd:
        settled.update(_write(objects, fd, b"", before, after))
        was, now = tree.finder(objects, like.tree), tree.finder(objects, after)
        for name in sorted(settled):
            old, new = was(name), now(name)
            if (
                old
                and new
                and name in like.attributes
                and (old.kind == new.kind or (old.is_file and new.is_file))
            ):
                _settle(fd, name, like.attributes[name].fitted_to(new))


def _write(objects: Objects, parent: int, prefix: bytes, before: str | None, after: str) -> Iterator[bytes]:
    """Yields the path of each entry that it makes."""
    old, new = tree.read(objects, before), tree.read(objects, after)
    for name in old.keys() - new.keys():
        roots.remove(parent, name)
    for name, entry in new.items():
        if old.get(name) == entry:
            continue
        if entry.kind == tree.FOLDER:
            with contextlib.ExitStack() as stack:
                stack.callback(os.close, fd := roots.open_or_make(parent, name))
                yield from _write(objects, fd, prefix + name + b"/", tree.subtree(old.get(name)), entry.hash)
        else:
            _replace(objects, parent, name, entry)
        if not (tree.subtree(entry) and tree.subtree(old.get(name))):
            yield prefix + name


def _replace(objects: Objects, parent: int, name: bytes, entry: tree.Entry) -> None:
    roots.remove(parent, name)
    Unpacker(objects, users.MACHINE_ROOT, time=None).make(parent, name, entry)


def _settle(folder: int, path: bytes, attributes: root_layers.Attributes) -> None:
    """A link keeps its owner, and what a process has just taken away needs none."""
    *above, name = path.split(b"/")
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        for each in above:
            folder = stack.enter_context(open_folder(each, folder))
        stack.callback(os.close, fd := os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder))
        overlay.set_attributes(fd, attributes, users.MACHINE_ROOT)
