"""Finds the file that a path names for a process in a jail, from outside it."""

import ctypes
import errno
import os
import posixpath
import re
import stat
import struct

from sandbox.mount_namespace import libc
from versions.files import links

_OPENAT2 = 437  # on every architecture
_NO_LINKS_IN_ROOT = 0x04 | 0x10
_FIND = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _NO_LINKS_IN_ROOT)
_READ = struct.pack("3Q", os.O_NONBLOCK | os.O_CLOEXEC, 0, _NO_LINKS_IN_ROOT)
_SELF = ([b"proc", b"self"], [b"proc", b"thread-self"])
_HOW_BYTES = ctypes.c_size_t(len(_FIND))


class Unresolvable(Exception):
    """A process has closed its descriptors to the watcher, as one that can't be dumped has for an ordinary user."""


class Paths:
    """Paths are those of the jail's own root, whatever root a process has changed to."""

    def __init__(self, init: int) -> None:
        self._root = os.open(f"/proc/{init}/root", os.O_PATH | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self._root)

    def existing(self, pid: int, folder: int | None, path: bytes, follows: bool = True) -> str | None:
        """Like `resolve`, but None if there is no such file, or if it is one that the process has open."""
        if (whole := _absolute(pid, folder, path)) is None:
            return None
        if (cause := self._fault(whole)) != errno.ELOOP:
            return None if cause else _plain(whole)
        found, is_open = self._follow(pid, whole, follows)
        return None if is_open or self._fault(found) else os.fsdecode(found)

    def resolve(self, pid: int, folder: int | None, path: bytes, follows: bool = True) -> str | None:
        """Returns where a path leads from a folder's descriptor, or else from the working directory."""
        if (whole := _absolute(pid, folder, path)) is None:
            return None
        if self._fault(whole) != errno.ELOOP:
            return _plain(whole)
        return os.fsdecode(self._follow(pid, whole, follows)[0])

    def is_folder(self, path: str) -> bool:
        return not self._fault(os.fsencode(path) + b"/.")

    def content(self, path: str, sizes: set[int]) -> bytes | None:
        """Returns what a regular file holds, if it has one of these sizes."""
        if (fd := self._open(os.fsencode(path), _FIND)) < 0:
            return None
        status = os.fstat(fd)
        os.close(fd)
        if not stat.S_ISREG(status.st_mode) or status.st_size not in sizes:
            return None
        if (fd := self._open(os.fsencode(path), _READ)) < 0:
            return None
        try:
            return os.read(fd, status.st_size)
        except OSError:
            return None
        finally:
            os.close(fd)

    def _open(self, path: bytes, how: bytes) -> int:
        return int(libc.syscall(_OPENAT2, self._root, path, how, _HOW_BYTES))

    def _fault(self, path: bytes) -> int:
        """Returns 0 if the path exists, ELOOP if a link is on the way, or another errno."""
        if (fd := self._open(path, _FIND)) < 0:
            cause = ctypes.get_errno()
            return (
                errno.ELOOP if cause in (errno.EAGAIN, errno.ENAMETOOLONG) else cause
            )  # try it name by name
        os.close(fd)
        return 0

    def _follow(self, pid: int, path: bytes, follows: bool) -> tuple[bytes, bool]:
        """Returns the path without its links, and whether the last was one of the process's descriptors."""
        own: list[bytes] = []
        open_files: list[bytes] = []

        def read_link(names: list[bytes]) -> bytes | None:
            if names in _SELF:
                own.append(_id_in_jail(pid))
                return own[0]
            try:
                target = os.readlink(b"/".join(names), dir_fd=self._root)
            except OSError:
                return None
            if own and names[:-1] == [b"proc", own[0], b"fd"]:
                open_files.append(target)
            return target

        above, name = (path, b"") if follows else posixpath.split(path.rstrip(b"/"))
        found = b"/" + b"/".join(filter(None, [*links.resolve(above, read_link), name]))
        return found, found in open_files


def _absolute(pid: int, folder: int | None, path: bytes) -> bytes | None:
    start = "root" if path.startswith(b"/") else "cwd" if folder is None else f"fd/{folder}"
    try:
        return os.readlink(b"/proc/%d/%s" % (pid, start.encode())) + (b"/" + path if path else b"")
    except PermissionError:
        raise Unresolvable from None
    except OSError:
        return None


def _plain(path: bytes) -> str:
    return "/" + posixpath.normpath(os.fsdecode(path)).lstrip("/")


def _id_in_jail(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            found = re.search(rb"(?m)^NStgid:.*\s(\d+)$", file.read())
    except OSError:
        found = None
    return found[1] if found else b"0"
