"""Notices when a path that a check relies on is moved or replaced while the check runs.

A mount protects what is in it, but not its place: a process in another mount namespace may rename or remove
the folder that it is mounted on, or one above that, and put its own there.
"""

import contextlib
import os
import stat
import struct
from typing import Self

from sandbox import mount_namespace
from sandbox.errors import SandboxError

_MODIFY, _ATTRIB, _DELETE_SELF, _MOVE_SELF = 0x2, 0x4, 0x400, 0x800
_EVENT = struct.Struct("iIII")
_PLACE = os.O_PATH | os.O_NOFOLLOW


class Watch:
    def __init__(self, root: int) -> None:
        """`root` is a descriptor of the machine's root, with nothing mounted on it."""
        self._root = root
        self._watched: dict[int, str] = {}
        self._held: dict[str, int] = {}

    def __enter__(self) -> Self:
        self._events = mount_namespace.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._events < 0:
            raise SandboxError("can't watch a machine's files", "raise fs.inotify.max_user_instances")
        return self

    def __exit__(self, *_: object) -> None:
        for fd in (self._events, *self._held.values()):
            os.close(fd)

    def add(self, path: str) -> None:
        """Watches a path, which has no link on the way, and the folders above it. Raises OSError if it is gone."""
        if not (path := path.strip("/")) or path in self._held:
            return
        folder, name = os.path.split(path)
        self.add(folder)
        self._held[path] = fd = os.open(name, _PLACE, dir_fd=self._held.get(folder, self._root))
        # Losing its name counts as a change of a file's attributes. A folder's contents are free to change.
        events = _MOVE_SELF | (0 if stat.S_ISDIR(os.fstat(fd).st_mode) else _MODIFY | _ATTRIB | _DELETE_SELF)
        number = mount_namespace.libc.inotify_add_watch(self._events, b"/proc/self/fd/%d" % fd, events)
        if number < 0:
            raise SandboxError("can't watch a machine's files", "raise fs.inotify.max_user_watches")
        self._watched[number] = path

    def content(self, path: str, limit: int) -> bytes | None:
        """Returns the start of a watched file, or a watched link's target."""
        fd = self._held[path.strip("/")]
        if stat.S_ISLNK(mode := os.fstat(fd).st_mode):
            return os.readlink(b"", dir_fd=fd)
        if not stat.S_ISREG(mode):
            return None
        try:
            with open(os.open(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file.read(limit)
        except OSError:  # a process holds a lease on it
            return None

    def disturbed(self) -> list[str]:
        """Returns the paths that were moved, removed or written to, even if they are now back."""
        found = {path for path in self._held if not self._is_in_place(path)}
        with contextlib.suppress(BlockingIOError):
            events = os.read(self._events, 1 << 16)  # none has a name, as no folder's contents are watched
            found.update(self._watched.get(number, "") for number, *_ in _EVENT.iter_unpack(events))
        return sorted(f"/{path}" for path in found if path)

    def _is_in_place(self, path: str) -> bool:
        folder, name = os.path.split(path)
        try:
            now = os.lstat(name, dir_fd=self._held.get(folder, self._root))
        except OSError:
            return False
        return os.path.samestat(now, os.fstat(self._held[path]))
