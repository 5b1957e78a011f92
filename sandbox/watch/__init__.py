"""Watches a jail's calls on files and programs, and lets a function outside the jail refuse each one.

The kernel holds each call until it is answered (seccomp's user notification). A process can change the path
between the answer and the call, so this stops programs that ask, but not one that races the kernel.
"""

import errno
import os
import select
import socket
import threading
from collections.abc import Callable
from typing import Literal

from sandbox.errors import SandboxError
from sandbox.watch import listener
from sandbox.watch.calls import Call, Decoder
from sandbox.watch.paths import Unresolvable

type Answer = Literal["allow", "empty"] | int  # `empty` opens an empty file instead; a number is an errno
type Judge = Callable[[Call], Answer]


class Watcher:
    """Answers the calls of one jail, in a thread, until it is closed or the last process has gone."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._program = listener.program()
        self._ours, self._theirs = socket.socketpair()
        self._closing = os.eventfd(0)
        self._decoder: Decoder | None = None
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def watch_this_process(self) -> None:
        """Call it in the forked child that becomes nsjail. It must have CAP_SYS_ADMIN in its user namespace."""
        os.close(self._ours.detach())
        socket.send_fds(self._theirs, [b"\n"], [listener.load(self._program)])

    def start(self) -> None:
        """Call it in the parent, after the fork."""
        self._theirs.close()
        self._thread.start()

    def begin_judging(self, init: int) -> None:
        """Takes the pid of the jail's first process. Until now the calls were nsjail's, and all were allowed."""
        self._decoder = Decoder(init)

    def raise_if_failed(self) -> None:
        if self._failure:
            raise SandboxError(f"a check's calls can't be watched: {self._failure!r}") from self._failure

    def close(self) -> None:
        self._theirs.close()
        self._ours.shutdown(socket.SHUT_RDWR)
        os.eventfd_write(self._closing, 1)
        if self._thread.is_alive():
            self._thread.join()
        self._ours.close()
        os.close(self._closing)
        if self._decoder:
            self._decoder.close()

    def _serve(self) -> None:
        if not (fds := socket.recv_fds(self._ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]):
            return  # the child failed, and its log says why
        with listener.Listener(fds[0]) as calls:
            poller = select.poll()
            poller.register(fds[0], select.POLLIN)
            poller.register(self._closing, select.POLLIN)
            waiting = [(fds[0], select.POLLIN)]
            while poller.poll() == waiting:
                if notice := calls.receive():
                    calls.answer(notice, self._answer(notice))

    def _answer(self, notice: listener.Notice) -> Answer:
        try:
            call = self._decoder and self._decoder.decode(notice)
            return self._judge(call) if call else "allow"
        except ProcessLookupError:
            return errno.ESRCH
        except Unresolvable:
            return errno.EACCES
        except Exception as error:  # the run is then not scored
            self._failure = self._failure or error
            return "allow"
