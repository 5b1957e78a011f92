"""Copies input and output between the user's terminal and a jail, for `runner shell`.

The jail never holds the user's own terminal or pipes.
"""

import os
import select
import signal
import sys
import termios
import threading
import tty
from contextlib import ExitStack, suppress
from typing import Self

from sandbox import console

_CHUNK = 1 << 16


class Relay:
    """Connects the user to a jail. Leaving the block waits for the last output, so end the jail first."""

    def __init__(self, terminal: bool) -> None:
        self.terminal = terminal

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        _write(stream, data)

    def connect(self, init: int) -> None:
        jails_input = self._share_the_terminal(init) if self.terminal else console.open_pipe(init)
        if sys.stdin is None:  # it was closed, so descriptor 0 is some file of the runner's own
            os.close(jails_input)
            return
        stopped, stop = os.pipe()
        self._cleanup.callback(os.close, stop)
        threading.Thread(target=_copy_input, args=(jails_input, stopped), daemon=True).start()

    def _share_the_terminal(self, init: int) -> int:
        """Connects the user's terminal to a new one in the jail, and returns the jail's input descriptor."""
        outer, inner = console.open_terminal(init)
        settings = termios.tcgetattr(0)
        termios.tcsetattr(inner, termios.TCSANOW, settings)

        def resize(*_: object) -> None:
            termios.tcsetwinsize(outer, termios.tcgetwinsize(0))

        copier = threading.Thread(target=_copy_output, args=(outer,), daemon=True)
        copier.start()
        self._cleanup.callback(os.close, outer)
        self._cleanup.callback(_restore, settings)
        self._cleanup.callback(copier.join)
        self._cleanup.callback(os.close, inner)  # the last inner end, so the output thread stops
        self._cleanup.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, resize))
        self._cleanup.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _interrupt))
        resize()
        tty.setraw(0, termios.TCSADRAIN)  # Ctrl-C and Ctrl-Z become bytes, for the jail's terminal to act on
        return os.dup(outer)


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _restore(settings: list[int | list[bytes | int]]) -> None:
    """Restores the terminal's settings and drops unread input, such as answers to the jail's queries."""
    with suppress(termios.error):  # its window may have been closed
        termios.tcsetattr(0, termios.TCSAFLUSH, settings)


def _copy_input(to: int, stopped: int) -> None:
    with suppress(OSError):  # the command has closed its input, or ours is closed
        while stopped not in select.select([0, stopped], [], [])[0] and (data := os.read(0, _CHUNK)):
            _write(to, data)
    os.close(to)
    os.close(stopped)


def _copy_output(outer: int) -> None:
    with suppress(OSError):  # a terminal ends with EIO
        while data := os.read(outer, _CHUNK):
            _write(1, data)


def _write(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
