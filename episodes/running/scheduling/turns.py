"""Makes an episode wait: a detached one for those before it, and one with --reuse for another of its benchmark."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from episodes.running.scheduling.interrupts import Stop, interrupts
from episodes.store import Store, queue
from versions.files.objects import digest

_EVERY_S = 0.25


class Turn:
    def __init__(
        self, store: Store, say: Callable[[str], None], detach: Callable[[str], None] | None
    ) -> None:
        """`detach` sends the runner to the background, once the episode whose id it gets is in the queue."""
        self._store, self._say, self._detach = store, say, detach
        self.was_stopped = False

    def wait_in_queue(self, episode: str, label: str) -> None:
        """Returns when no episode is ahead, or this one is stopped. It waits only once, and only if detached."""
        detach, self._detach = self._detach, None
        if not detach:
            return
        with self._waiting() as pause, queue.joined(self._store, {"episode": episode, "label": label}):
            detach(episode)
            if ahead := queue.ahead_of(self._store, episode):
                self._say(f"Waiting for {', '.join(each[:8] for each in ahead)}")
            while queue.ahead_of(self._store, episode):
                pause()

    @contextmanager
    def reusing(self, benchmark: str) -> Iterator[None]:
        """Holds a benchmark's lock for --reuse, so that no two episodes pay for the same missing attempts."""
        with open(self._store.root / "locks" / f"reuse-{digest(benchmark.encode())[:16]}", "a") as lock:
            if not (self.was_stopped or _takes(lock.fileno())):
                self._say(f"Waiting for another episode of {benchmark} with --reuse, whose runs will count")
                with self._waiting() as pause:
                    while not _takes(lock.fileno()):
                        pause()
            yield

    def raise_if_stopped(self) -> None:
        """Call it once the episode is recorded, so that one which was stopped as it waited can be resumed."""
        if self.was_stopped:
            raise Stop("interrupted")

    @contextmanager
    def _waiting(self) -> Iterator[Callable[[], None]]:
        def pause() -> None:
            time.sleep(_EVERY_S)
            stop_if_interrupted()

        try:
            with interrupts() as stop_if_interrupted:
                yield pause
                stop_if_interrupted()
        except Stop:
            self.was_stopped = True


def _takes(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
