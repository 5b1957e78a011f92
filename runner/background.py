"""Sends a command to the background once it is under way, with no daemon: the process just outlives its parent."""

import fcntl
import os
import signal
import sys
from pathlib import Path

from runner import terminal
from sandbox import cgroups, systemd
from sandbox.errors import SandboxError
from versions.files.objects import write_all

_DETACHED = b"\0"


class Background:
    """The child's side. Until `detach`, its parent waits, passes signals on and copies its standard error.

    Its workers inherit that, and SSH would wait for them if it were the caller's own.
    """

    is_detached = False

    def detach(self, log: Path) -> None:
        """Lets the parent exit with 0, and writes to `log` from now on. The log stays locked until this process ends."""
        log.parent.mkdir(0o700, exist_ok=True)
        written = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(written, fcntl.LOCK_EX)
        sys.stdout.flush()
        os.write(2, _DETACHED)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for target, source in enumerate((nowhere, nowhere, written)):
            os.dup2(source, target)
        self.is_detached = True


def fork() -> Background | int:
    """Returns in the child at once. In the parent, it returns an exit code when the child has detached or ended."""
    if systemd.is_running() and systemd.keep_after_logout():
        terminal.note("Turned on lingering for your account, so that the episode outlives your last logout")
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: os.kill(child, signal.SIGTERM))
        while said := os.read(reading, 1 << 16):
            write_all(2, said.removesuffix(_DETACHED))
            if said.endswith(_DETACHED):
                return 0
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return 128 - code if code < 0 else code
    os.dup2(writing, 2)
    for fd in (reading, writing):
        os.close(fd)
    os.setsid()
    if systemd.is_running() and not systemd.enter_scope(cgroups.own_folders().get("")):
        raise SandboxError(
            "systemd gave no scope for a detached episode",
            "sudo apt-get install dbus-user-session, and log in again",
        )
    return Background()
