"""A pool of worker processes that run jails. Each ends, with its jail, when its parent does.

They aren't threads: each needs its own mount namespace, and a crash must cost only its own attempt.
"""

import contextlib
import gc
import os
import pickle
import select
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, Self

from sandbox import cgroups, jail, mount_namespace
from sandbox.errors import SandboxError

_SET_PARENT_DEATH_SIGNAL = 1
_parent: socket.socket | None = None
_one_report_at_a_time = threading.Lock()


class WorkerLost(SandboxError):
    """The worker died without saying how its job ended."""


@dataclass(frozen=True)
class Event:
    job: Any  # the tag given to `start`
    kind: Literal["report", "done", "failed"]
    value: Any


def _send(channel: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    channel.sendall(struct.pack("Q", len(data)) + data)


def _receive(channel: socket.socket) -> Any:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := channel.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data

    return pickle.loads(exactly(struct.unpack("Q", exactly(8))[0]))


def report(value: object) -> None:
    """From inside a job: sends a value to the parent, and returns once the parent has handled it."""
    assert _parent, "report() is for jobs that run in a worker"
    with _one_report_at_a_time:
        _send(_parent, ("report", value))
        _receive(_parent)


class Workers:
    """Starts as many workers as there are jobs at once, and reuses them."""

    def __init__(self, fork: bool = True) -> None:
        self._may_fork = fork
        self._pids: dict[socket.socket, int] = {}
        self._jobs: dict[socket.socket, Any] = {}
        cgroups.parents()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every worker, and returns when their jails are gone."""
        for pid in self._pids.values():
            os.kill(pid, signal.SIGTERM)
        for channel in list(self._pids):
            self._reap(channel)

    @property
    def busy(self) -> int:
        return len(self._jobs)

    def start(self, job: Any, function: Callable[..., Any], *args: Any) -> None:
        channel = next((c for c in self._pids if c not in self._jobs), None) or self._new_worker()
        self._jobs[channel] = job
        with contextlib.suppress(ConnectionError):  # `events` will find it lost
            _send(channel, (function, args))

    def events(self, timeout_s: float) -> Iterator[Event]:
        """Yields reports and results. A job that reported waits until the caller asks for the next event."""
        poller = select.poll()
        busy = {channel.fileno(): channel for channel in self._jobs}
        for fd in busy:
            poller.register(fd, select.POLLIN)
        for fd, _ in poller.poll(timeout_s * 1000):
            channel = busy[fd]
            job = self._jobs[channel]
            try:
                kind, value = _receive(channel)
            except (EOFError, ConnectionError):
                yield Event(
                    job, "failed", WorkerLost(f"a worker died with status {self._reap(channel)}", None)
                )
                continue
            if kind != "report":
                del self._jobs[channel]
            yield Event(job, kind, value)
            if kind == "report":
                with contextlib.suppress(ConnectionError):
                    _send(channel, None)

    def call[T](
        self, function: Callable[..., T], *args: Any, on_report: Callable[[Any], None] | None = None
    ) -> T:
        """Runs one job to its end, when no other is under way."""
        self.start(None, function, *args)
        while True:
            for event in self.events(60):
                if event.kind == "failed":
                    raise event.value
                if event.kind == "done":
                    return event.value  # type: ignore[no-any-return]
                if on_report:
                    on_report(event.value)

    def _reap(self, channel: socket.socket) -> int:
        self._jobs.pop(channel, None)
        channel.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(channel), 0)[1])

    def _new_worker(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        parent = os.getpid()
        if not self._may_fork:
            start = f"import socket, sandbox.workers as w; w._serve(socket.socket(fileno=3), {parent})"
            handed = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 3)]
            pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-c", start],
                os.environ,
                file_actions=handed,
                setsigmask=(),
            )
        elif (pid := os.fork()) == 0:
            _serve(theirs, parent)
        theirs.close()
        self._pids[ours] = pid
        return ours


def _terminated(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit  # unwinds the job, which ends its jail and removes its cgroup


def _serve(channel: socket.socket, parent: int) -> NoReturn:
    global _parent
    try:
        _parent = channel
        gc.freeze()  # inherited objects stay shared, and never close a descriptor that has been reused
        os.setsid()  # Ctrl-C is the parent's to handle
        signal.signal(signal.SIGTERM, _terminated)
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)
        os.closerange(3, channel.fileno())  # above all, the parent's locks
        os.closerange(channel.fileno() + 1, 1 << 20)
        has_namespace = False
        while os.getppid() == parent:
            function, args = _receive(channel)
            try:
                if not has_namespace:
                    mount_namespace.enter()
                    # After `enter`, which resets this setting.
                    mount_namespace.libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
                    has_namespace = True
                if os.getppid() == parent:
                    _send(channel, ("done", function(*args)))
            except Exception as error:
                error.add_note("".join(traceback.format_exception(error)))
                _send(channel, ("failed", error))
    finally:
        with contextlib.suppress(BaseException):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            jail.release_spare()
        os._exit(0)
