"""Sends an attempt's spending and rate-limit responses to the scheduler while the attempt runs."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Notification:
    spent_usd: float = 0
    served: int = 0  # requests that got a reply
    throttled: int = 0  # requests that got 429
    retry_after_s: float = 0  # the longest wait that the provider asked for

    def __add__(self, other: "Notification") -> "Notification":
        return Notification(
            self.spent_usd + other.spent_usd,
            self.served + other.served,
            self.throttled + other.throttled,
            max(self.retry_after_s, other.retry_after_s),
        )


class Notifier:
    """Delivers notifications from its own thread, so that a paused or busy runner holds up no request."""

    def __init__(self, deliver: Callable[[Notification], None]) -> None:
        self._deliver = deliver
        self._waiting: Notification | None = None  # the sum of all since the last delivery
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._deliver_loop, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def send(self, notification: Notification) -> None:
        with self._changed:
            self._waiting = self._waiting + notification if self._waiting else notification
            self._changed.notify()

    def close(self, wait: bool) -> None:
        """With `wait`, returns once everything has been delivered."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        if wait and self._thread.is_alive():
            self._thread.join()

    def _deliver_loop(self) -> None:
        # These errors mean that the runner has gone, and this worker will follow.
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._closing)
                    notification, self._waiting = self._waiting, None
                if notification is None:
                    return
                self._deliver(notification)
