"""Runs a function in a forked child that never returns to the worker's own code."""

import os
import signal
from collections.abc import Callable
from typing import NoReturn


def forked(body: Callable[[], object], errors: int) -> int:
    """Forks a child that runs `body` and exits, writing any exception to `errors`. Returns its pid."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # a worker's handler would unwind it
    try:
        if pid := os.fork():
            return pid
        _run_child(body, errors)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _run_child(body: Callable[[], object], errors: int) -> NoReturn:
    try:
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        body()
    except BaseException as error:
        os.write(errors, f"{str(error) or type(error).__name__}\n".encode(errors="replace"))
    finally:
        os._exit(255)
