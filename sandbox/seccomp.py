"""The seccomp filter: the system calls that no jail may make, and a builder of such filters.

Namespaces don't cover these: keyrings and vsock reach the host, and io_uring would get around this filter.
A nested user namespace could mount a tmpfs past the disk limit, or its own cgroup to lift the others.
A machine's checks own the agent's user namespace, and would gain every capability by entering it.
clone3's flags can't be inspected, and C libraries fall back to clone when it is absent.
"""

import ctypes
import errno
import functools
import os
import socket

from sandbox.errors import SandboxError

_REFUSED = ("add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "setns")
_REFUSED_IF = {  # the first argument, under a mask, has a value
    "unshare": (os.CLONE_NEWUSER, os.CLONE_NEWUSER),
    "clone": (os.CLONE_NEWUSER, os.CLONE_NEWUSER),
    "socket": (0xFFFFFFFF, int(socket.AF_VSOCK)),
}
_ABSENT = (425, 435)  # io_uring_setup and clone3, on every architecture

_CONDITIONS = [f"{name}(a) {{ (a & {mask}) == {value} }}" for name, (mask, value) in _REFUSED_IF.items()]
FOR_NSJAIL = (
    f"ERRNO({errno.EPERM}) {{ {', '.join([*_REFUSED, *_CONDITIONS])} }}\n"
    f"ERRNO({errno.ENOSYS}) {{ {', '.join(f'SYSCALL[{number}]' for number in _ABSENT)} }}\n"
    "DEFAULT ALLOW\n"
)

# From seccomp.h.
_ALLOW, _ERRNO, _NOT_EQUAL, _MASKED_EQUAL, _SETS_NO_NEW_PRIVS = 0x7FFF0000, 0x50000, 1, 7, 3


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def masked(argument: int, mask: int, value: int) -> _Comparison:
    return _Comparison(argument, _MASKED_EQUAL, mask, value)


def not_null(argument: int) -> _Comparison:
    return _Comparison(argument, _NOT_EQUAL, 0, 0)


def failing_with(error: int) -> int:
    return _ERRNO | error


def number_of(name: str) -> int:
    """Returns the number of a system call, which is negative if this architecture lacks it."""
    return int(_library().seccomp_syscall_resolve_name(name.encode()))


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise SandboxError("the jail needs libseccomp", "sudo apt-get install libseccomp2") from None
    library.seccomp_init.restype = ctypes.c_void_p
    return library


class Filter:
    """A filter that allows every call with no rule. It doesn't set `no_new_privs`, which breaks sudo."""

    def __init__(self) -> None:
        self._library = _library()
        self._rules = ctypes.c_void_p(self._library.seccomp_init(_ALLOW))
        _checked(self._library.seccomp_attr_set(self._rules, _SETS_NO_NEW_PRIVS, 0))

    def add(self, call: int, action: int, *only_if: _Comparison) -> None:
        comparisons = (_Comparison * len(only_if))(*only_if)
        _checked(self._library.seccomp_rule_add_array(self._rules, action, call, len(only_if), comparisons))

    def compiled(self) -> bytes:
        with open(os.memfd_create("filter"), "rb") as file:
            _checked(self._library.seccomp_export_bpf(self._rules, file.fileno()))
            file.seek(0)
            return file.read()

    def load(self) -> None:
        """Confines this process, which must have CAP_SYS_ADMIN in its user namespace."""
        _checked(self._library.seccomp_load(self._rules))


def _checked(result: int) -> None:
    if result:
        raise SandboxError(f"libseccomp refused the jail's filter: {os.strerror(-result)}")


@functools.cache
def for_machines() -> Filter:
    """Returns the same filter as `FOR_NSJAIL`, which nsjail would load with `no_new_privs`."""
    rules = Filter()
    for name in _REFUSED:
        rules.add(number_of(name), failing_with(errno.EPERM))
    for name, (mask, value) in _REFUSED_IF.items():
        rules.add(number_of(name), failing_with(errno.EPERM), masked(0, mask, value))
    for number in _ABSENT:
        rules.add(number, failing_with(errno.ENOSYS))
    return rules
