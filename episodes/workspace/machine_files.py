"""Writes stored files into a running machine, safely even while the agent's processes change its folders."""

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

_SPARE_BYTES = 16 << 20  # disk space for Coldbench's own writes, beyond the size of the files


@dataclass(frozen=True)
class Folder:
    """A folder of a machine, as a stack of layers has it."""

    objects: Objects
    layers: Sequence[RootLayer]
    path: str  # with no link on the way

    @property
    def tree(self) -> str:
        root = root_layers.root_of(self.layers)
        return (
            root if self.path == "/" else root_layers.folder_in(self.objects, root, self.path)
        ) or tree.EMPTY

    @functools.cached_property
    def attributes(self) -> root_layers.AttributesByPath:
        """The owners, modes and times of its contents, by relative path."""
        return self._within(root_layers.attributes_in(self.objects, self.layers))

    def last_written(self) -> root_layers.AttributesByPath:
        return self._within(root_layers.written_by(self.objects, self.layers[-1]))

    def _within(self, listed: root_layers.AttributesByPath) -> root_layers.AttributesByPath:
        prefix = os.fsencode(f"{self.path.strip('/')}/".lstrip("/"))
        return {path.removeprefix(prefix): each for path, each in listed.items() if path.startswith(prefix)}


def add_tree(objects: Objects, root: roots.Root, files: str) -> None:
    """Copies a tree over the root, following links to folders."""

    def lay(path: str, name: str) -> None:
        with root.folder(root.resolved(path)) as fd:
            for key, entry in tree.read(objects, name).items():
                if entry.kind == tree.FOLDER:
                    lay(f"{path}/{os.fsdecode(key)}", entry.hash)
                else:
                    _replace(objects, fd, key, entry)

    if files != tree.EMPTY:
        root.scratch.set_disk_limit(tree.root(objects, files).size + _SPARE_BYTES)
        lay("", files)


def ensure(objects: Objects, root: roots.Root, path: str, entry: tree.Entry) -> None:
    """Makes a path into a file or a link, unless it is that link already."""
    folder, name = os.path.split(os.fsencode(path))
    with root.folder(os.fsdecode(folder)) as fd:
        with contextlib.suppress(OSError):
            if entry.kind == tree.LINK and os.readlink(name, dir_fd=fd) == objects.get(entry.hash):
                return
        root.scratch.set_disk_limit(entry.size + _SPARE_BYTES)
        _replace(objects, fd, name, entry)


def change(
    root: roots.Root, path: str, before: str, after: str, like: Folder, also: Iterable[bytes] = ()
) -> None:
    """Writes what differs between two trees into a folder, over whatever it finds there.

    What it writes, and the paths in `also`, get the owners and modes that they have in `like`.
    """
    objects, written = like.objects, set(also)
    if before == after and not written:
        return
    root.scratch.set_disk_limit(tree.root(objects, after).size + _SPARE_BYTES)
    with root.folder(path) as fd:
        written.update(_write(objects, fd, b"", before, after))
        was, now = tree.finder(objects, like.tree), tree.finder(objects, after)
        for name in sorted(written):
            old, new = was(name), now(name)
            if (
                old
                and new
                and name in like.attributes
                and (old.kind == new.kind or (old.is_file and new.is_file))
            ):
                _set_attributes(fd, name, like.attributes[name].fitted_to(new))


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


def _set_attributes(folder: int, path: bytes, attributes: root_layers.Attributes) -> None:
    """Sets a path's owner and mode. Links, and paths that a process has just removed, are skipped."""
    *above, name = path.split(b"/")
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        for each in above:
            folder = stack.enter_context(open_folder(each, folder))
        stack.callback(os.close, fd := os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder))
        overlay.set_attributes(fd, attributes, users.MACHINE_ROOT)
