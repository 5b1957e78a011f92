"""Sends a command to the background once it is under way, with no daemon: the process just outlives its parent."""

import fcntl
import os
import signal
import sys
from pathlib import Path

from runner import terminal
from sandbox import cgroups, systemd
from sandbox.errors import SandboxError


class Background:
    """The child's side. Until `detach`, it prints to the terminal, and its parent waits and passes signals on."""

    def __init__(self, parent: int) -> None:
        self._parent = parent
        self.is_detached = False

    def detach(self, log: Path) -> None:
        """Lets the parent exit with 0, and writes to `log` from now on. The log stays locked until this process ends."""
        log.parent.mkdir(exist_ok=True)
        written = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(written, fcntl.LOCK_EX)
        sys.stdout.flush()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for target, source in enumerate((nowhere, nowhere, written)):
            os.dup2(source, target)
        self.is_detached = True
        os.write(self._parent, b"\n")


def fork() -> Background | int:
    """Returns in the child at once. In the parent, it returns an exit code when the child has detached or ended."""
    if systemd.is_running() and systemd.keep_after_logout():
        terminal.note("Turned on lingering for your account, so that the episode outlives your last logout")
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: os.kill(child, signal.SIGTERM))
        if os.read(reading, 1):
            return 0
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return 128 - code if code < 0 else code
    os.close(reading)
    os.setsid()
    if systemd.is_running() and not systemd.enter_scope(cgroups.own_folders().get("")):
        raise SandboxError(
            "systemd gave no scope for a detached episode",
            "sudo apt-get install dbus-user-session, and log in again",
        )
    return Background(writing)
