"""Mounts a machine's root file system: an overlay whose writable layer is in memory, under the disk limit.

An agent may have put anything in it, and its processes may still be running. So every path is opened from a
descriptor, one name at a time, and the kernel never follows a link there for the worker.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from sandbox import config, mount_namespace, users
from sandbox.config import Mount
from sandbox.errors import BrokenMachine, SandboxError
from sandbox.machine.watch import Watch
from sandbox.mount_namespace import BIND, NODEV, NOSUID, READ_ONLY, RECURSIVE, REMOUNT
from sandbox.scratch import Scratch, overlay_options
from versions.files import links

MAX_LAYERS = 150  # the kernel reads one page of a mount's options
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Root:
    def __init__(self, layers: Sequence[Path], fill: Callable[[Path], None] | None) -> None:
        self._layers, self._fill = layers, fill
        self._lent: list[tuple[Root, str]] = []  # the folders that checks take from a root, in order

    def __enter__(self) -> Self:
        if len(self._layers) > MAX_LAYERS:
            raise SandboxError(f"a machine can have at most {MAX_LAYERS} layers", "squash the image")
        with contextlib.ExitStack() as stack:
            self.scratch = stack.enter_context(Scratch(users.MACHINE_ROOT))
            self.upper, self.path, work = map(self.scratch.make, ("upper", "root", "work"))
            self._view, self._next = map(self.scratch.make, ("view", "next"))
            self.shared_memory = self.scratch.make("shm")
            self.scratch.mounts.append(Mount(self.shared_memory, "/dev/shm", writable=True))
            self.shared_memory.chmod(0o1777)
            if self._fill:
                self._fill(self.upper)
            self._mount(work)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _mount(self, work: Path) -> None:
        lower = ":".join(str(mount_namespace.bind_for_jail(layer)) for layer in reversed(self._layers))
        try:
            options = f"lowerdir={lower},upperdir={self.upper},workdir={work},{overlay_options(work)}"
            # No `nodev`, which nsjail could not keep. No layer holds a device, and nothing inside can make one.
            mount_namespace.mount("none", self.path, "overlay", options=options)
        except OSError as error:
            raise SandboxError(
                f"can't mount a machine's root: {error.strerror}",
                "keep the store on a local disk; an ordinary user needs Linux 6.6 or later",
            ) from None

    def resolved(self, path: str) -> str:
        """Returns the path with its links followed, as they are now. It need not exist."""
        return os.fsdecode(b"/" + b"/".join(links.resolve(os.fsencode(path), self._read_link)))

    def _read_link(self, names: list[bytes]) -> bytes | None:
        *folders, name = names
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, fd := os.open(self.path, _FOLDER))
            for folder in folders:
                stack.callback(os.close, fd := os.open(folder, _FOLDER, dir_fd=fd))
            return os.readlink(name, dir_fd=fd)
        return None

    def _mount_point(self, target: str) -> str:
        """Returns where to mount `target`. A final link isn't followed, or it could cover anything."""
        parent, name = os.path.split(target)
        return os.path.join(self.resolved(parent), name)

    @contextlib.contextmanager
    def folder(self, path: str) -> Iterator[int]:
        """Opens a folder of the machine, creating it if needed and replacing any file or link in the way."""
        with _as_broken_machine(), _open_folder(self.path, path) as fd:
            yield fd

    def prepare(self, mounts: Sequence[Mount]) -> None:
        """Creates the mount points that `view` would create."""
        targets = [mount.target for mount in mounts]
        for target in targets:
            if not any(target.startswith(f"{other}/") for other in targets):
                with self.folder(self._mount_point(target)):
                    pass

    def lend_to_checks(self, other: "Root", folders: Sequence[str], but: Sequence[str]) -> None:
        """Gives checks these folders of another root, except for the folders `but` within them."""
        self._lent = [*((other, path) for path in folders), *((self, path) for path in but)]

    @contextlib.contextmanager
    def watch(self, mounts: Sequence[Mount], files: Sequence[str]) -> Iterator[Watch]:
        """Watches some files, and the places where a check's mounts and lent folders will be."""
        lent = [path for root, path in self._lent if root is not self]
        targets = [mount.target for mount in mounts if mount.source.is_dir()]
        tops = [path for path in targets if not any(path.startswith(f"{other}/") for other in targets)]
        with _open_folder(self.path, "") as top, Watch(top) as watch:
            for path in (*lent, *map(self._mount_point, tops)):
                with self.folder(path):
                    watch.add(path)
            with _as_broken_machine():
                for path in files:
                    watch.add(path)
            yield watch

    @contextlib.contextmanager
    def view(self, mounts: Sequence[Mount], network: bool, for_check: bool = False) -> Iterator[Path]:
        """Yields the root with one command's mounts on it. nsjail would follow links if it made them."""
        mount_namespace.mount(self.path, self._view, flags=BIND)
        try:
            for top in ("/dev", "/proc", "/sys"):  # for nsjail; every command's own mounts keep them in place
                with self.folder(top):
                    pass
            for root, path in self._lent if for_check else ():
                self._attach_lent(root, path)
            for mount in (*mounts, *self._network_files(network)):
                self._attach(mount)
            yield self._view
        finally:
            mount_namespace.unmount(self._view)

    def _attach_lent(self, root: "Root", path: str) -> None:
        if root is self and not self._has_folder(path):
            return
        with root.folder(path) as source, _open_folder(self._view, path) as place:
            mount_namespace.mount(f"/proc/self/fd/{source}", Path(f"/proc/self/fd/{place}"), flags=BIND)

    def _has_folder(self, path: str) -> bool:
        return self.resolved(path) == f"/{path}" and os.path.isdir(self.path / path)

    def _network_files(self, network: bool) -> Iterator[Mount]:
        for name, text in config.network_files().items() if network else ():
            (self.scratch.path / name).write_text(text)
            yield Mount(self.scratch.path / name, f"/etc/{name}")

    def _attach(self, mount: Mount) -> None:
        if not mount.source.is_dir():
            with (
                _as_broken_machine(),
                _open_folder(self._view, self.resolved(os.path.dirname(mount.target))) as parent,
            ):
                with contextlib.suppress(FileNotFoundError):
                    if not stat.S_ISREG(os.lstat(mount.source.name, dir_fd=parent).st_mode):
                        remove(parent, mount.source.name)
                file = os.open(mount.source.name, os.O_CREAT | os.O_NOFOLLOW, 0o644, dir_fd=parent)
                with open(file, "rb"):
                    mount_namespace.mount(mount.source, Path(f"/proc/self/fd/{file}"), flags=BIND)
            return
        mount_namespace.mount(mount.source, self._next, flags=BIND | RECURSIVE)
        try:
            access = 0 if mount.writable else READ_ONLY
            mount_namespace.mount("none", self._next, "", REMOUNT | BIND | NOSUID | NODEV | access)
            with _as_broken_machine(), _open_folder(self._view, self._mount_point(mount.target)) as place:
                mount_namespace.mount(self._next, Path(f"/proc/self/fd/{place}"), flags=BIND | RECURSIVE)
        finally:
            mount_namespace.unmount(self._next)


@contextlib.contextmanager
def _as_broken_machine() -> Iterator[None]:
    """Turns file system errors in the block into BrokenMachine."""
    try:
        yield
    except (OSError, RecursionError) as error:
        raise BrokenMachine(f"the machine can't be set up: {getattr(error, 'strerror', error)}") from None


@contextlib.contextmanager
def _open_folder(root: Path, path: str) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, fd := os.open(root, _FOLDER))
        for name in filter(None, path.split("/")):
            stack.callback(os.close, fd := open_or_make(fd, name))
        yield fd


def open_or_make(parent: int, name: str | bytes) -> int:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return os.open(name, _FOLDER, dir_fd=parent)
    remove(parent, name)
    os.mkdir(name, dir_fd=parent)
    os.chown(name, users.MACHINE_ROOT, users.MACHINE_ROOT, dir_fd=parent, follow_symlinks=False)
    return os.open(name, _FOLDER, dir_fd=parent)


def remove(parent: int, name: str | bytes) -> None:
    try:
        os.unlink(name, dir_fd=parent)
    except IsADirectoryError:
        shutil.rmtree(name, dir_fd=parent)
    except FileNotFoundError:
        pass
