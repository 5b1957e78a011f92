"""Writes stored trees to disk. Every operation goes through a folder's descriptor, so no link is followed."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from versions.files import tree, tree_cache
from versions.files.capture import open_folder
from versions.files.objects import Objects, write_all

# Trees hold no times. Fixed ones keep attempts alike, and a later one for changed files keeps make and
# Python's bytecode cache from trusting what was built before the change.
FROZEN_AT = 946_684_800  # 2000-01-01
CHANGED_AT = FROZEN_AT + 86_400


@dataclass(frozen=True)
class Unpacker:
    objects: Objects
    owner: int | None = None
    time: int | None = FROZEN_AT

    def apply(self, path: Path, before: str | None, after: str | None) -> None:
        """Turns a folder that holds `before` into one that holds `after`."""
        if (before or tree.EMPTY) != (after or tree.EMPTY):
            with open_folder(path) as fd:
                self._apply(fd, before, after)

    def _apply(self, parent: int, before: str | None, after: str | None) -> None:
        old, new = tree.read(self.objects, before), tree.read(self.objects, after)
        for name, entry in old.items():
            if new.get(name) != entry and not (tree.subtree(entry) and tree.subtree(new.get(name))):
                if entry.kind == tree.FOLDER:
                    shutil.rmtree(name, dir_fd=parent)
                else:
                    os.unlink(name, dir_fd=parent)
        for name, entry in new.items():
            if old.get(name) == entry:
                continue
            if entry.kind == tree.FOLDER:
                below = tree.subtree(old.get(name))
                if not below:
                    os.mkdir(name, dir_fd=parent)
                with open_folder(name, parent) as fd:
                    self._apply(fd, below, entry.hash)
                    self.set_attributes(fd, 0o755)
            else:
                self.make(parent, name, entry)

    def make(self, parent: int, name: bytes, entry: tree.Entry) -> None:
        """Makes a file or a link, where there is none."""
        if entry.kind == tree.LINK:
            os.symlink(self.objects.get(entry.hash), name, dir_fd=parent)
            if self.owner is not None:
                os.chown(name, self.owner, self.owner, dir_fd=parent, follow_symlinks=False)
            return
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            for chunk in self.objects.stream(entry.hash):
                write_all(fd, chunk)
            self.set_attributes(fd, 0o755 if entry.kind == tree.EXECUTABLE else 0o644)
        finally:
            os.close(fd)

    def set_attributes(self, fd: int, mode: int) -> None:
        if self.owner is not None:
            os.fchown(fd, self.owner, self.owner)
        os.fchmod(fd, mode)
        if self.time is not None:
            os.utime(fd, (self.time, self.time))

    def cached(self, name: str) -> Path:
        """Returns the path of the tree in the store's cache, unpacking it if needed. Never write to it."""

        def unpack(folder: Path) -> None:
            with open_folder(folder) as fd:
                self._apply(fd, None, name)
                self.set_attributes(fd, 0o755)

        expected = tree_cache.OwnerAndTime(os.geteuid() if self.owner is None else self.owner, self.time)
        return tree_cache.fetch(self.objects, name, expected, unpack)
