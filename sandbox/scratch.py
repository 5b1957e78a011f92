"""A jail's writable folders (workspace, home, /tmp), all on one tmpfs so that one disk limit covers them."""

import functools
import itertools
import os
import stat
import struct
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from sandbox import HOME, mount_namespace
from sandbox.config import Mount
from sandbox.mount_namespace import NODEV, NOSUID, REMOUNT

MAX_NEW_FILES = 200_000
_place = functools.cache(Path.joinpath)  # parsing a path takes longer than making its folder
_OWNER_GROUP_AND_OTHERS = (1, 4, 32)
_in_use: set[Path] = set()


class Scratch:
    """Fill it, set its disk limit, then run a jail on it. It stays readable after the jail has gone."""

    def __init__(self, machines_root: int | None = None) -> None:
        """`machines_root` is the uid of a machine's root. A machine brings its own home and /tmp."""
        self._on_machine = machines_root is not None
        self.owner = machines_root or mount_namespace.jail_owner()
        self.upper: Path | None = None
        self.mounts: list[Mount] = []

    def __enter__(self) -> Self:
        # The same few paths are reused, as `config` caches the parts of a configuration by path.
        paths = (_place(mount_namespace.WORKER_DIR, f"scratch-{number}") for number in itertools.count())
        self.path = next(path for path in paths if path not in _in_use)
        self.path.mkdir()
        _in_use.add(self.path)
        mount_namespace.mount("none", self.path, "tmpfs", NOSUID | NODEV, "mode=755,size=100%,nr_inodes=1g")
        if not self._on_machine:
            self.home = self.folder(HOME, writable=True)
            self.folder("/tmp", writable=True)
            self.folder("/dev/shm", writable=True)
        return self

    def __exit__(self, *_: object) -> None:
        mount_namespace.unmount(self.path)
        self.path.rmdir()
        _in_use.remove(self.path)

    def make(self, name: str) -> Path:
        path: Path = _place(self.path, name)
        path.mkdir()
        if self.owner is not None:
            os.chown(path, self.owner, self.owner)
        return path

    def folder(self, target: str, writable: bool = False) -> Path:
        """Makes an empty folder that the jail will see at `target`."""
        path = self.make(str(len(self.mounts)))
        if writable and self._on_machine:
            _open_to_all(path)
        self.mounts.append(Mount(path, target, writable))
        return path

    def share(self, source: Path, target: str, overrides: Mapping[bytes, Path] | None = None) -> None:
        """Mounts a folder of the host at `target`, read-only."""
        self.mounts.append(Mount(mount_namespace.bind_for_jail(source, overrides), target))

    def overlay(self, folder: Path, lower: Callable[[], Path]) -> bool:
        """Mounts an overlay of `lower()` on `folder`, to avoid a copy. Returns whether the kernel let it."""
        upper, work = self.make("upper"), self.make("work")
        try:
            marks = overlay_options(work)
        except OSError:
            return False
        layers = f"lowerdir={mount_namespace.bind_for_jail(lower())},upperdir={upper},workdir={work}"
        try:
            mount_namespace.mount("none", folder, "overlay", NOSUID, f"{layers},{marks}")
        except OSError:
            return False
        self.upper = upper
        return True

    def set_disk_limit(self, disk_bytes: int) -> None:
        """Limits the tmpfs to what it holds now plus `disk_bytes`."""
        usage = os.statvfs(self.path)
        size = (usage.f_blocks - usage.f_bfree) * usage.f_frsize + disk_bytes
        files = usage.f_files - usage.f_ffree + MAX_NEW_FILES
        mount_namespace.mount(
            "none", self.path, "", REMOUNT | NOSUID | NODEV, f"size={size},nr_inodes={files}"
        )


def _open_to_all(folder: Path) -> None:
    """Lets every user of a machine write to the folder and, given POSIX ACLs, to each other's files in it."""
    folder.chmod(0o777)
    rows = b"".join(struct.pack("<HHI", who, 7, 2**32 - 1) for who in _OWNER_GROUP_AND_OTHERS)
    with suppress(OSError):
        os.setxattr(folder, "system.posix_acl_default", struct.pack("<I", 2) + rows)


def can_rename_lower_folders() -> bool:
    """Says whether an overlay's lower folders can be renamed. Only real root may use `redirect_dir`."""
    return mount_namespace.jail_owner() is not None


def overlay_options(work: Path) -> str:
    """Returns the options for how an overlay marks changes. Raises OSError if `work` lacks xattrs."""
    if can_rename_lower_folders():
        return "redirect_dir=on,metacopy=off,index=off"
    os.setxattr(work, "user.tried", b"")  # without xattrs it mounts, but removed folders can't be made again
    return "userxattr,metacopy=off,index=off"


def read_back(folder: Path, path: str, limit: int) -> bytes | None:
    """Reads a regular file that a jail wrote, or returns None. Links and FIFOs are refused."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, fd := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            for name in path.split("/"):
                fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
                stack.callback(os.close, fd)
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
                return None
            with open(fd, "rb", closefd=False) as file:
                return file.read(status.st_size)
        except OSError:
            return None
