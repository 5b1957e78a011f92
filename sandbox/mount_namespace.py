"""A mount namespace of the worker's own, from which jails are furnished.

Owning the mounts lets the worker fill a workspace before its jail opens and read it after the jail is gone.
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

# Mounted over in this namespace only. It exists on every Linux host, anyone can reach it, and unlike /tmp
# or /mnt it can't hold the store.
STAGE = Path("/dev/pts")

_UNUSED_UID = 65533  # reserved and unassigned, unlike `nobody`, which services share
READ_ONLY, NOSUID, NODEV, NOEXEC, REMOUNT, BIND, RECURSIVE, _PRIVATE = 1, 2, 4, 8, 32, 4096, 16384, 1 << 18
_DETACH = 2

libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def jail_owner() -> int | None:
    """Returns whom a jail's files must be given to, or None when that is the current user."""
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
    """Moves this process, which must have one thread, onto a stage of its own."""
    try:
        if os.geteuid():
            with users.mapping_the_stage():
                os.unshare(os.CLONE_NEWUSER)
        os.unshare(os.CLONE_NEWNS)
        mount("none", Path("/"), flags=RECURSIVE | _PRIVATE)
        mount("none", STAGE, "tmpfs", NOSUID | NODEV, "mode=755,size=1m")
    except OSError as error:
        raise SandboxError(f"can't create a namespace: {error.strerror}", user_namespaces_remedy()) from None
    os.umask(0o022)


def reachable(source: Path, laid_over: Mapping[bytes, Path] | None = None) -> Path:
    """Returns a path to the same folder that the jail's user can follow, whatever the modes of its parents.

    There, the files that `laid_over` names are replaced by others, read-only.
    """
    files = tuple((laid_over or {}).items())
    # Something else may have taken a path since it was last asked for.
    statuses = map(os.stat, (source, *(file for _, file in files)))
    return _bound(source, files, tuple((status.st_dev, status.st_ino) for status in statuses))


@functools.cache
def _bound(source: Path, files: tuple[tuple[bytes, Path], ...], identities: object) -> Path:
    place = STAGE / f"source-{_bound.cache_info().misses}"
    place.mkdir()
    mount(source, place, flags=BIND | RECURSIVE)
    for name, file in files:
        mount(file, target := place / os.fsdecode(name), flags=BIND)
        kept = NOEXEC if os.statvfs(file).f_flag & os.ST_NOEXEC else 0  # an ordinary user may not drop it
        mount("none", target, flags=REMOUNT | BIND | READ_ONLY | NOSUID | NODEV | kept)
    return place
