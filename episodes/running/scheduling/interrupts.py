"""Lets Ctrl-C, SIGTERM and a hang-up stop an episode at a safe point."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stop(Exception):
    """Ends an episode early, in a state from which it can be resumed."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


@contextmanager
def interrupts() -> Iterator[Callable[[], None]]:
    """Yields a function that raises Stop once such a signal has come. Under `nohup`, a hang-up stays ignored."""
    flag = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    before = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}

    def stop_if_interrupted() -> None:
        if flag.is_set():
            raise Stop("interrupted")

    try:
        yield stop_if_interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
