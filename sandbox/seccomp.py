"""The seccomp filter: the system calls that no jail may make.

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
_ALLOW, _ERRNO, _MASKED_EQUAL, _SETS_NO_NEW_PRIVS = 0x7FFF0000, 0x50000, 7, 3


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


class Filter:
    """The same filter for a machine, by libseccomp. nsjail's sets `no_new_privs`, which breaks sudo."""

    def __init__(self) -> None:
        try:
            self._library = library = ctypes.CDLL("libseccomp.so.2")
        except OSError:
            raise SandboxError("a machine needs libseccomp", "sudo apt-get install libseccomp2") from None
        library.seccomp_init.restype = ctypes.c_void_p
        self._rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
        _checked(library.seccomp_attr_set(self._rules, _SETS_NO_NEW_PRIVS, 0))
        number_of = library.seccomp_syscall_resolve_name
        for name in _REFUSED:
            self._refuse(number_of(name.encode()), errno.EPERM)
        for name, (mask, value) in _REFUSED_IF.items():
            self._refuse(number_of(name.encode()), errno.EPERM, _Comparison(0, _MASKED_EQUAL, mask, value))
        for number in _ABSENT:
            self._refuse(number, errno.ENOSYS)

    def _refuse(self, call: int, error: int, only_if: _Comparison | None = None) -> None:
        comparisons = (1, ctypes.byref(only_if)) if only_if else (0, None)
        _checked(self._library.seccomp_rule_add_array(self._rules, _ERRNO | error, call, *comparisons))

    def load(self) -> None:
        """Confines this process, which must have CAP_SYS_ADMIN in its user namespace."""
        _checked(self._library.seccomp_load(self._rules))


def _checked(result: int) -> None:
    if result:
        raise SandboxError(f"libseccomp refused the jail's filter: {os.strerror(-result)}")


@functools.cache
def for_machines() -> Filter:
    return Filter()
