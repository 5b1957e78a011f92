"""Edits a stored root file system in memory, reading folders on demand, and saves it as a new layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from versions.files import links, tree
from versions.files.objects import Objects
from versions.files.tree import Entry
from versions.model.manifest import RootLayer
from versions.rootfs import root_layers
from versions.rootfs.root_layers import Attributes


class Unreachable(Exception):
    """A path leads through a file, through a loop of links, or too deep."""


@dataclass
class Node:
    entry: Entry  # out of date for a folder that is written
    lower_path: bytes | None  # where the earlier layers have it; None if it is new
    given: Attributes | None = None
    written: bool = False
    inside: dict[bytes, "Node"] | None = None  # None until the folder is entered


class DraftLayer:
    def __init__(self, objects: Objects, layers: Sequence[RootLayer]) -> None:
        self._objects = objects
        self._earlier = root_layers.attributes_in(objects, layers)
        self._root = Node(tree.root(objects, root_layers.root_of(layers)), b"", written=True)

    def find(self, path: bytes) -> tuple[Entry, Attributes] | None:
        """Returns what is at a path. Links are followed on the way, but not at the end."""
        *above, name = path.split(b"/")
        try:
            node = self._inside(self._follow(above)[-1][1]).get(name)
        except Unreachable:
            return None
        return (node.entry, self._attributes(node)) if node else None

    def put(self, path: bytes, entry: Entry, attributes: Attributes) -> None:
        """Writes an entry, and makes the folders above it. A folder that meets a folder keeps what is in it."""
        *above, name = path.split(b"/")
        inside = self._inside(self._root)
        for folder_name, folder in self._follow(above)[1:]:
            inside[folder_name], folder.written = folder, True
            inside = self._inside(folder)
        if not (name in inside and inside[name].entry.kind == entry.kind == tree.FOLDER):
            inside[name] = Node(entry, None)
        inside[name].given, inside[name].written = attributes, True

    def remove(self, folder: bytes, name: bytes | None) -> None:
        """Removes one entry of a folder, or for None all of them. No link is followed."""
        trail = [self._root]
        for part in folder.split(b"/") if folder else ():
            if not (node := self._inside(trail[-1]).get(part)):
                return
            trail.append(node)
        inside = self._inside(trail[-1])
        for gone in [*inside] if name is None else inside.keys() & {name}:
            del inside[gone]
            for node in trail:
                node.written = True

    def finish(self) -> RootLayer:
        written: dict[bytes, Attributes] = {}

        def visit(path: bytes, node: Node) -> Entry:
            if not node.written:
                return node.entry
            written[path] = self._attributes(node)
            if node.inside is None or node.entry.kind != tree.FOLDER:
                return node.entry
            entries = {name: visit(_joined(path, name), inner) for name, inner in node.inside.items()}
            return tree.write(self._objects, entries)

        return root_layers.store_layer(self._objects, visit(b"", self._root).hash, written)

    def _attributes(self, node: Node) -> Attributes:
        lower = None if node.lower_path is None else self._earlier.get(node.lower_path)
        return node.given or lower or Attributes.implied(node.entry)

    def _inside(self, node: Node) -> dict[bytes, Node]:
        if node.inside is None:
            node.inside = {
                name: Node(entry, _joined(node.lower_path or b"", name))
                for name, entry in tree.read(self._objects, tree.subtree(node.entry)).items()
            }
        return node.inside

    def _follow(self, names: list[bytes]) -> list[tuple[bytes, Node]]:
        """Returns the folders from the root to a path, by name, as a process inside that root would reach them.

        A new folder, not yet attached, stands for one that is missing or is a file of an earlier layer.
        """
        resolved = links.resolve(b"/".join(names), self._read_link)
        if len(resolved) >= tree.MAX_DEPTH:
            raise Unreachable
        trail = [(b"", self._root)]
        for name in resolved:
            node = self._inside(trail[-1][1]).get(name)
            if node and node.entry.kind == tree.FOLDER:
                trail.append((name, node))
            elif (
                (node and (node.written or node.entry.kind == tree.LINK)) or len(name) > 255 or b"\0" in name
            ):
                raise Unreachable
            else:
                trail.append((name, Node(tree.write(self._objects, {}), None)))
        return trail

    def _read_link(self, names: list[bytes]) -> bytes | None:
        node = self._root
        for name in names:
            if node.entry.kind != tree.FOLDER or name not in self._inside(node):
                return None
            node = self._inside(node)[name]
        return self._objects.get(node.entry.hash) if node.entry.kind == tree.LINK else None


def _joined(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder else name
