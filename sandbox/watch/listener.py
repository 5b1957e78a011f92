"""The kernel's side of watching: the seccomp filter that holds calls, and the descriptor that answers them."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import struct
from typing import Literal, NamedTuple, Self

from sandbox import seccomp
from sandbox.mount_namespace import libc

# A resource limit that Linux doesn't use. A process inherits it and can't change it, so it holds a tag.
TAG_LIMIT = 10  # RLIMIT_LOCKS

_ALWAYS = "creat openat2 truncate unlink unlinkat rename renameat renameat2 link linkat execve execveat"
_FLAGS_AT = {"open": 1, "openat": 2}
_LIMIT_AT = {"setrlimit": 0, "prlimit64": 1}

# From linux/seccomp.h.
_NOTIFY, _SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLY, _CONTINUE = 0x7FC00000, 1, 8, 32, 1
_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS, _WAKE_ON_THIS_CORE = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104, 1
_NOTICE, _RESPONSE, _NEW_FD = struct.Struct("QI4xi12x6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")


class Notice(NamedTuple):
    id: int
    pid: int  # of the thread, as this process sees it
    name: str
    arguments: tuple[int, ...]


class Program(NamedTuple):
    instructions: bytes
    seccomp_call: int


@functools.cache
def _names() -> dict[int, str]:
    numbers = {name: seccomp.number_of(name) for name in (*_ALWAYS.split(), *_FLAGS_AT)}
    return {number: name for name, number in numbers.items() if number >= 0}  # aarch64 lacks the older ones


@functools.cache
def program() -> Program:
    rules = seccomp.Filter()
    for number, name in _names().items():
        if name in _FLAGS_AT:
            rules.add(number, _NOTIFY, seccomp.masked(_FLAGS_AT[name], os.O_DIRECTORY, 0))
        else:
            rules.add(number, _NOTIFY)
    for name, at in _LIMIT_AT.items():  # they seem to succeed, as `su` and `sudo` set every limit
        conditions = seccomp.masked(at, 0xFFFFFFFF, TAG_LIMIT), seccomp.not_null(at + 1)
        rules.add(seccomp.number_of(name), seccomp.failing_with(0), *conditions)
    return Program(rules.compiled(), seccomp.number_of("seccomp"))


def load(loaded: Program) -> int:
    """Has the kernel hold this process's calls, and those of its descendants. Returns the listener."""
    instructions = ctypes.create_string_buffer(loaded.instructions)
    header = struct.pack("HP", len(loaded.instructions) // 8, ctypes.addressof(instructions))
    for flags in (_NEW_LISTENER | _WAIT_KILLABLY, _NEW_LISTENER):  # the first needs Linux 5.19
        if (fd := int(libc.syscall(loaded.seccomp_call, _SET_MODE_FILTER, flags, header))) >= 0:
            return fd
    cause = (
        "another program watches them already" if ctypes.get_errno() == errno.EBUSY else "it needs Linux 5.9"
    )
    raise OSError(f"a check's calls can't be watched: {cause}")


class Listener:
    def __init__(self, fd: int) -> None:
        self._fd, self._names = fd, _names()
        with contextlib.suppress(OSError):  # it halves the delay, from Linux 6.6
            fcntl.ioctl(fd, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    def receive(self) -> Notice | None:
        """Returns a call that is waiting, or None if a signal has withdrawn it."""
        try:
            fcntl.ioctl(self._fd, _RECEIVE, filled := bytearray(_NOTICE.size))
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTICE.unpack(filled)
        return Notice(fields[0], fields[1], self._names[fields[2]], fields[3:])

    def answer(self, notice: Notice, answer: Literal["allow", "empty"] | int) -> None:
        try:
            if answer == "allow":
                response = _RESPONSE.pack(notice.id, 0, 0, _CONTINUE)
            elif answer == "empty":
                response = self._with_empty_file(notice)
            else:
                response = _RESPONSE.pack(notice.id, 0, -answer, 0)
            fcntl.ioctl(self._fd, _SEND, bytearray(response))
        except FileNotFoundError:  # the caller has been killed
            pass

    def _with_empty_file(self, notice: Notice) -> bytes:
        with open(os.memfd_create("empty"), "rb") as file:
            request = bytearray(_NEW_FD.pack(notice.id, 0, file.fileno(), 0, os.O_CLOEXEC))
            try:
                return _RESPONSE.pack(notice.id, fcntl.ioctl(self._fd, _ADD_FD, request), 0, 0)
            except OSError:  # it has too many files open
                return _RESPONSE.pack(notice.id, 0, -errno.EACCES, 0)
