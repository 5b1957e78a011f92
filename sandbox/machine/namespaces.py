"""Creates the Linux namespaces that a machine's commands share, and the init process that holds them."""

import contextlib
import fcntl
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, Self

from sandbox import HOSTNAME, mount_namespace, users
from sandbox.errors import SandboxError
from sandbox.fork import forked
from sandbox.mount_namespace import BIND, NODEV, NOEXEC, NOSUID, RECURSIVE
from sandbox.remedies import user_namespaces_remedy

_SET_INTERFACE_FLAGS, _UP, _SET_DUMPABLE = 0x8914, 1, 4
# As in Docker: every user may take a low port, and ping.
_NETWORK_SETTINGS = {"ip_unprivileged_port_start": "0", "ping_group_range": f"0 {users.COUNT - 1}"}
_SHOWN_TO_INIT = ("usr", "bin", "lib", "lib64")


def wait_and_exit_like(child: int) -> NoReturn:
    """Waits for a child and exits with its status, since only children can enter a new PID namespace."""
    os.closerange(0, 1 << 20)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(128 - code if code < 0 else code)


def _become_root() -> None:
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)


class Namespaces:
    """A machine's namespaces. Init is the host's `cat`, which exits when the worker closes its socket.

    Nothing inside can signal init, which has no handlers, or trace it, as it has capabilities that they lack.
    The agent and `boot` run in an inner user namespace, with the same ids. So whatever they leave running can't
    look into a check, which runs in the outer one, though a check can look into them.
    """

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._socket, theirs = socket.socketpair()
            with theirs:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
                parent = forked(lambda: self._make(theirs), theirs.fileno())
            stack.callback(os.waitpid, parent, 0)
            stack.enter_context(self._socket)
            self._await_step()
            for kind in ("uid", "gid"):
                Path(f"/proc/{parent}/{kind}_map").write_text(f"0 {users.MACHINE_ROOT} {users.COUNT}")
            self._socket.send(b"\n")
            self._inner = os.open(f"/proc/{self._await_step()}/ns/user", os.O_RDONLY)
            stack.callback(os.close, self._inner)
            self._socket.send(b"\n\n")  # one for that process, and one that init sends back once it is `cat`
            init = self._await_step()
            stack.callback(os.close, pidfd := os.pidfd_open(init))
            stack.callback(os.close, proc := os.open(f"/proc/{init}/root/proc", os.O_RDONLY))
            # `kill` ends all that this lists, so it must never be the host's.
            if os.readlink("1/ns/pid", dir_fd=proc) == os.readlink("/proc/self/ns/pid"):
                raise SandboxError("the machine has no process namespace of its own", None)
            self._init, self._proc = pidfd, proc
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)
        self._cleanup.close()

    def _await_step(self) -> int:
        """Waits for the child to report its next setup step done, and returns the sender's pid."""
        message, credentials, _, _ = self._socket.recvmsg(4096, socket.CMSG_SPACE(12))
        if message != b"\n":
            cause = message.decode(errors="replace").strip() or "it was killed"
            raise SandboxError(f"can't make a machine's namespaces: {cause}", user_namespaces_remedy())
        pid: int = struct.unpack("3i", credentials[0][2])[0]
        return pid

    def _make(self, channel: socket.socket) -> None:
        self._socket.close()
        os.unshare(os.CLONE_NEWUSER)
        channel.send(b"\n")
        if not channel.recv(1):
            return
        _become_root()
        _offer_inner_namespace(channel)
        os.unshare(os.CLONE_NEWPID | os.CLONE_NEWNET | os.CLONE_NEWIPC | os.CLONE_NEWUTS)
        wait_and_exit_like(forked(lambda: _run_init(channel.fileno()), channel.fileno()))

    @property
    def proc(self) -> str:
        """A path to the machine's /proc that nothing inside can redirect."""
        return f"/proc/self/fd/{self._proc}"

    def enter_with_children(self) -> None:
        os.setns(self._init, os.CLONE_NEWPID)

    def enter(self, network: bool, inner: bool) -> None:
        """Makes this process the machine's root, with every capability there. `network` keeps the host's.

        The machine's /proc is mounted here, since no process of the inner namespace may do that.
        """
        others = os.CLONE_NEWIPC | os.CLONE_NEWUTS | (0 if network else os.CLONE_NEWNET)
        os.setns(self._init, os.CLONE_NEWUSER | others)
        _become_root()
        os.unshare(os.CLONE_NEWNS)
        mount_namespace.mount("none", Path("/proc"), "proc", NOSUID | NODEV | NOEXEC)
        if inner:
            os.setns(self._inner, os.CLONE_NEWUSER)

    def raise_if_gone(self) -> None:
        poller = select.poll()
        poller.register(self._init, select.POLLIN)
        try:
            is_gone = bool(poller.poll(0)) or not os.readlink("1/ns/mnt", dir_fd=self._proc)
        except OSError:  # a process that is ending has let go of its namespaces
            is_gone = True
        if is_gone:
            raise SandboxError("the machine's init was killed from outside", None)

    def _live_processes(self) -> Iterator[tuple[str, int, int]]:
        """Yields the id of each living process but init, a descriptor of it, and the number of its mount namespace."""
        for name in os.listdir(self._proc):
            if name.isdecimal() and name != "1":
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    stack.callback(os.close, process := os.open(name, os.O_RDONLY, dir_fd=self._proc))
                    if mounts := _mount_namespace_of(process):
                        yield name, process, mounts

    def processes(self) -> set[str]:
        return {name for name, _, _ in self._live_processes()}

    def daemons(self) -> set[str]:
        """Returns the processes whose parent is init. The children of a service come and go, but these stay."""
        found = set()
        for name, process, _ in self._live_processes():
            with (
                contextlib.suppress(OSError),
                open(os.open("stat", os.O_RDONLY, dir_fd=process), "rb") as stat,
            ):
                if stat.read().rpartition(b")")[2].split()[1:2] == [b"1"]:
                    found.add(name)
        return found

    def kill_all_but(self, spared: set[str]) -> None:
        """Kills every process not in `spared`, in one pass, as those spared may keep starting others."""
        for name, process, _ in self._live_processes():
            if name not in spared:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(process, signal.SIGKILL)

    def kill(self, mounts: int | None = None) -> None:
        """Ends every process, or those in one mount namespace, which nothing inside can leave.

        A process may fork between the listing and the signal, so it goes on until none is left.
        """
        found = True
        while found:
            found = False
            for _, process, own in self._live_processes():
                if mounts in (None, own):
                    found = True
                    with contextlib.suppress(ProcessLookupError):
                        signal.pidfd_send_signal(process, signal.SIGKILL)
            time.sleep(0.001 * found)


def _mount_namespace_of(process: int) -> int | None:
    """Returns a process's mount namespace, or None for a zombie. It tries every thread, as any may end."""
    tasks = os.open("task", os.O_RDONLY, dir_fd=process)
    try:
        for thread in os.listdir(tasks):
            with contextlib.suppress(OSError):
                return os.stat(f"{thread}/ns/mnt", dir_fd=tasks).st_ino
    finally:
        os.close(tasks)
    return None


def _offer_inner_namespace(channel: socket.socket) -> None:
    """Creates the inner user namespace in a child, which keeps it until the worker has opened it.

    It lies two levels down, so that its uid_map tells the truth: a map of 0 to 0 would pass for real root.
    """

    def hold() -> None:
        channel.send(b"\n")
        channel.recv(1)

    _in_nested_namespace(users.MACHINE_ROOT, 0, lambda: _in_nested_namespace(0, users.MACHINE_ROOT, hold))


def _in_nested_namespace(first_inside: int, first_outside: int, body: Callable[[], None]) -> None:
    """Runs `body` in a child with a new user namespace, and waits for it."""
    ours, theirs = socket.socketpair()

    def enter() -> None:
        ours.close()
        os.unshare(os.CLONE_NEWUSER)
        mount_namespace.libc.prctl(_SET_DUMPABLE, 1)  # or its parent could not write its maps
        theirs.send(b"\n")
        if theirs.recv(1):
            body()

    with ours:
        with theirs:
            child = forked(enter, theirs.fileno())
        if (message := ours.recv(4096)) == b"\n":
            for kind in ("uid", "gid"):
                Path(f"/proc/{child}/{kind}_map").write_text(f"{first_inside} {first_outside} {users.COUNT}")
            ours.send(b"\n")
            message = ours.recv(4096)  # nothing, unless the child fails
    os.waitpid(child, 0)
    if message:
        raise OSError(message.decode(errors="replace").strip())


def _run_init(channel: int) -> None:
    socket.sethostname(HOSTNAME)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    for name, value in _NETWORK_SETTINGS.items():
        with contextlib.suppress(OSError):  # a container's /proc/sys may be read-only
            Path("/proc/sys/net/ipv4", name).write_text(value)
    _enter_minimal_root()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans
    for fd in (0, 1, 2):
        os.dup2(channel, fd)
    os.closerange(3, 1 << 20)
    os.execve("/bin/cat", ["cat"], {})


def _enter_minimal_root() -> None:
    """Moves init into a minimal root, as anyone in the machine can read the list of its mounts."""
    os.unshare(os.CLONE_NEWNS)
    root = mount_namespace.WORKER_DIR
    mount_namespace.mount("none", root, "tmpfs", NOSUID | NODEV, "mode=755,size=64k")
    for source in (Path("/", name) for name in _SHOWN_TO_INIT):
        if source.is_symlink():
            (root / source.name).symlink_to(source.readlink())
        elif source.exists():
            (root / source.name).mkdir()
            mount_namespace.mount(source, root / source.name, flags=BIND | RECURSIVE)
    (root / "proc").mkdir()
    mount_namespace.mount("none", root / "proc", "proc", NOSUID | NODEV | NOEXEC)
    os.chroot(root)
    os.chdir("/")
