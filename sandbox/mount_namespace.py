"""Gives a worker process its own mount namespace, where it mounts the folders that its jails will see.

Owning the mounts lets the worker fill a workspace before its jail starts and read it after the jail is gone.
It also lets a jail use sources under a 0700 folder, and everything vanishes with the worker.
"""

import ctypes
import functools
import os
from collections.abc import Mapping
from pathlib import Path

from sandbox import users
from sandbox.errors import SandboxError
from sandbox.remedies import user_namespaces_remedy

# Where the worker keeps its mounts: a tmpfs covers it, in this namespace only. The path exists on every Linux
# host, anyone can reach it, and unlike /tmp or /mnt it can't hold the store.
WORKER_DIR = Path("/dev/pts")

_UNUSED_UID = 65533  # reserved and unassigned, unlike `nobody`, which services share
READ_ONLY, NOSUID, NODEV, NOEXEC, REMOUNT, BIND, RECURSIVE, _PRIVATE = 1, 2, 4, 8, 32, 4096, 16384, 1 << 18
_DETACH = 2

libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def jail_owner() -> int | None:
    """Returns the host uid that must own a jail's files, or None when that is the current user."""
    if os.geteuid() != 0:
        return None
    ranges = [
        [int(word) for word in line.split()] for line in Path("/proc/self/uid_map").read_text().splitlines()
    ]
    if any(inside <= _UNUSED_UID < inside + count for inside, _, count in ranges):
        return _UNUSED_UID
    if any(inside == outside == 0 for inside, outside, _ in ranges):
        raise SandboxError(
            "this user namespace has no user but root for an agent to run as", "run as an ordinary user"
        )
    return None  # an ordinary user who is root only in name


def _checked(result: int, path: Path) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))


def mount(source: str | Path, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = (
        os.fsencode(source),
        os.fsencode(target),
        kind.encode(),
        ctypes.c_ulong(flags),
        options.encode(),
    )
    _checked(libc.mount(*arguments), target)


def unmount(target: Path) -> None:
    _checked(libc.umount2(os.fsencode(target), _DETACH), target)


def enter() -> None:
    """Moves this process, which must be single-threaded, into a new mount namespace."""
    try:
        if os.geteuid():
            with users.writing_id_maps():
                os.unshare(os.CLONE_NEWUSER)
        os.unshare(os.CLONE_NEWNS)
        mount("none", Path("/"), flags=RECURSIVE | _PRIVATE)
        mount("none", WORKER_DIR, "tmpfs", NOSUID | NODEV, "mode=755,size=1m")
    except OSError as error:
        raise SandboxError(f"can't create a namespace: {error.strerror}", user_namespaces_remedy()) from None
    os.umask(0o022)


def bind_for_jail(source: Path, overrides: Mapping[bytes, Path] | None = None) -> Path:
    """Bind-mounts a folder where the jail's user can reach it, whatever its parents' modes. Returns the path.

    `overrides` maps paths in the folder to files that are mounted over them, read-only.
    """
    files = tuple((overrides or {}).items())
    # The inodes are part of the cache key, as a path may have been replaced since the last call.
    statuses = map(os.stat, (source, *(file for _, file in files)))
    return _bind_once(source, files, tuple((status.st_dev, status.st_ino) for status in statuses))


@functools.cache
def _bind_once(source: Path, files: tuple[tuple[bytes, Path], ...], identities: object) -> Path:
    place = WORKER_DIR / f"source-{_bind_once.cache_info().misses}"
    place.mkdir()
    mount(source, place, flags=BIND | RECURSIVE)
    for name, file in files:
        mount(file, target := place / os.fsdecode(name), flags=BIND)
        kept = NOEXEC if os.statvfs(file).f_flag & os.ST_NOEXEC else 0  # an ordinary user may not drop it
        mount("none", target, flags=REMOUNT | BIND | READ_ONLY | NOSUID | NODEV | kept)
    return place
