"""Turns a held system call into a `Call`: what a process is about to do, and to which file."""

import ctypes
import errno
import os
import resource
import struct
from typing import Literal, NamedTuple

from sandbox.mount_namespace import libc
from sandbox.watch.listener import TAG_LIMIT, Notice
from sandbox.watch.paths import Paths

MESSAGE = "/run/runner/guard\x1f"  # opening a path that begins so sends the rest to the judge

type Action = Literal["read", "write", "remove", "move", "link", "execute", "message"]

_FIRST_TAG = 1 << 30  # a limit can only be lowered, so tags count down from here
_MAX_PATH, _MAX_ARGUMENTS, _SHORT = 4096, 1024, 256
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CWD = -100 & 0xFFFFFFFF
_LINK_FOLLOWS = 0x400
# Each call's action, and whether a folder's descriptor comes before each of its paths.
_CALLS: dict[str, tuple[Action, bool]] = {
    "open": ("read", False),
    "openat": ("read", True),
    "openat2": ("read", True),
    "creat": ("write", False),
    "truncate": ("write", False),
    "unlink": ("remove", False),
    "unlinkat": ("remove", True),
    "rename": ("move", False),
    "renameat": ("move", True),
    "renameat2": ("move", True),
    "link": ("link", False),
    "linkat": ("link", True),
    "execve": ("execute", False),
    "execveat": ("execute", True),
}


class Call(NamedTuple):
    action: Action
    path: str  # absolute, with no link in it; for a message, its text
    pid: int
    paths: Paths
    new_path: str = ""  # of `move` and `link`
    argv: tuple[str, ...] = ()  # of `execute`

    @property
    def tag(self) -> int:
        """The number last given to this process, or to an ancestor before it forked. It is 0 at first."""
        limit = resource.prlimit(self.pid, TAG_LIMIT)[1]
        return _FIRST_TAG - limit if 0 <= limit < _FIRST_TAG else 0

    def set_tag(self, tag: int) -> None:
        """Gives the process a higher tag than it has. Nothing in the jail can change it."""
        resource.prlimit(self.pid, TAG_LIMIT, (_FIRST_TAG - tag,) * 2)

    def resolve(self, path: str) -> str | None:
        """Returns where a path leads for this process. It need not exist."""
        return self.paths.resolve(self.pid, None, os.fsencode(path))


class Decoder:
    def __init__(self, init: int) -> None:
        self._paths = Paths(init)
        self._buffer = ctypes.create_string_buffer(8 * _MAX_ARGUMENTS)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 0)
        self._remote = (ctypes.c_size_t * 2)()

    def close(self) -> None:
        self._paths.close()

    def decode(self, notice: Notice) -> Call | None:
        """Returns None for a call that will fail anyway, or that reopens a file which the process can read."""
        pid, (action, has_folders) = notice.pid, _CALLS[notice.name]
        folder, address, *rest = notice.arguments if has_folders else (_CWD, *notice.arguments)
        named = self._text(pid, address)
        if action == "read":
            if named.startswith(MESSAGE.encode()):
                return Call("message", os.fsdecode(named[len(MESSAGE) :]), pid, self._paths)
            flags = (
                rest[0] if notice.name != "openat2" else int.from_bytes(self._read(pid, rest[0], 8), "little")
            )
            action = "write" if flags & _WRITES else "read"
        follows = action in ("read", "write", "execute") or (
            notice.name == "linkat" and rest[2] & _LINK_FOLLOWS
        )
        find = self._paths.existing if action in ("read", "execute") else self._paths.resolve
        if (path := find(pid, _descriptor(folder), named, bool(follows))) is None:
            return None
        if action in ("move", "link"):
            folder, address = rest[:2] if has_folders else (_CWD, rest[0])
            new_path = self._paths.resolve(pid, _descriptor(folder), self._text(pid, address), False)
            return Call(action, path, pid, self._paths, new_path) if new_path else None
        return Call(
            action, path, pid, self._paths, argv=self._argv(pid, rest[0]) if action == "execute" else ()
        )

    def _argv(self, pid: int, address: int) -> tuple[str, ...]:
        table = self._read(pid, address, 8 * _MAX_ARGUMENTS)
        pointers = [*struct.unpack_from(f"{len(table) // 8}Q", table), 0]
        return tuple(os.fsdecode(self._text(pid, pointer)) for pointer in pointers[: pointers.index(0)])

    def _text(self, pid: int, address: int) -> bytes:
        text, end, _ = self._read(pid, address, _SHORT).partition(b"\0")
        return text if end else self._read(pid, address, _MAX_PATH).partition(b"\0")[0]

    def _read(self, pid: int, address: int, size: int) -> bytes:
        """Returns a process's memory, up to the first page that it lacks."""
        self._remote[0], self._remote[1], self._local[1] = address, size, size
        if (count := libc.process_vm_readv(pid, self._local, 1, self._remote, 1, 0)) >= 0:
            return ctypes.string_at(self._buffer, count)
        if (cause := ctypes.get_errno()) == errno.EFAULT:
            return b""
        raise OSError(cause, os.strerror(cause))


def _descriptor(argument: int) -> int | None:
    return None if argument & 0xFFFFFFFF == _CWD else argument & 0xFFFFFFFF
