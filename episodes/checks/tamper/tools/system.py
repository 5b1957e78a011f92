"""Reads a stored root as its own processes would, following links. Paths have no slash in front."""

import functools
import os
from collections.abc import Iterator

from versions.files import links, tree
from versions.files.objects import Objects

_MAX_TEXT_BYTES = 16 << 20


class System:
    def __init__(self, objects: Objects, root: str) -> None:
        self.objects, self.root = objects, root
        self._find = tree.finder(objects, root)
        self._target = functools.cache(objects.get)

    def at(self, path: str) -> tree.Entry | None:
        """Returns the entry at a path, without following any link."""
        return self._find(os.fsencode(path))

    def _read_link(self, names: list[bytes]) -> bytes | None:
        entry = self._find(b"/".join(names))
        return self._target(entry.hash) if entry and entry.kind == tree.LINK else None

    def resolved(self, path: str) -> str:
        return os.fsdecode(b"/".join(links.resolve(os.fsencode(path), self._read_link)))

    def place_of(self, path: str) -> str:
        """Returns the path with every link followed but a final one."""
        folder, name = os.path.split(path)
        return os.path.join(self.resolved(folder), name)

    def steps_to(self, path: str) -> Iterator[str]:
        """Yields each folder, link and file that is looked up on the way to where a path leads."""
        for folder, name in links.trace(os.fsencode(path), self._read_link):
            if name not in (None, b".."):
                yield os.fsdecode(b"/".join([*folder, name or b""]))

    def entry(self, path: str) -> tree.Entry | None:
        return self.at(self.resolved(path))

    def folder(self, path: str) -> str | None:
        return tree.subtree(self.entry(path))

    def listing(self, path: str) -> dict[str, tree.Entry]:
        entries = tree.read(self.objects, self.folder(path))
        return {os.fsdecode(name): entry for name, entry in entries.items()}

    def text(self, path: str) -> str:
        entry = self.entry(path)
        return self.objects.text(entry.hash, _MAX_TEXT_BYTES) if entry and entry.is_file else ""


def restored(before: System, after: System, paths: list[str]) -> str:
    """Returns the root of `after`, in which each path leads to what it did in `before`, or to nothing."""
    edits: dict[str, tree.Entry | None] = {}
    for path in paths:
        if not before.at(before.place_of(path)):
            edits[after.place_of(path)] = None
            continue
        for step in before.steps_to(path):
            old, new = before.at(step), after.at(step)
            if old != new and not (tree.subtree(old) and tree.subtree(new)):
                edits[step] = old
    return tree.edit(after.objects, after.root, {os.fsencode(p): entry for p, entry in edits.items()}).hash
