"""Where attempts run: this host's workers, or a cluster's."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from episodes.attempt import host
from episodes.attempt.host import Host
from episodes.records.run import Run
from episodes.running.scheduling import concurrency
from sandbox import capacity
from sandbox.contention import SHORTAGES
from sandbox.workers import Event, Workers


class Pool(Protocol):
    """`start` and `events` are those of `sandbox.workers.Workers`."""

    def hosts(self) -> list[Host]: ...

    def open(self, jobs: int | None, memory_bytes: int, may_grow: bool) -> int:
        """Makes room for `jobs` attempts on each host, or for what it can take. Returns how many in all, at first."""

    def ended(self, run: Run) -> None:
        """Hears what an attempt used."""

    def reserve(self, arm: tuple[str, str]) -> str | None:
        """Returns the name of the host that the next `start` will use, or None if that arm has to wait."""

    def start(self, job: Any, function: Callable[..., Any], *args: Any) -> None: ...
    def events(self, timeout_s: float) -> Iterator[Event]: ...
    def close(self) -> None: ...


class Local(Workers):
    def hosts(self) -> list[Host]:
        return [self]

    def open(self, jobs: int | None, memory_bytes: int, may_grow: bool) -> int:
        least = jobs or host.default_jobs(memory_bytes)
        most = concurrency.ceiling(least, capacity.cores()) if may_grow else least
        self._throng = concurrency.AdaptiveConcurrency(least, most, memory_bytes)
        self._idleness, self._adjusted_at = capacity.IdleMeter(), time.monotonic()
        return least

    def ended(self, run: Run) -> None:
        was_starved = run["ended"] == "sandbox_fault" or not set(run["flags"]).isdisjoint(SHORTAGES)
        self._throng.ended(run["peak_memory_bytes"], was_starved)

    def reserve(self, arm: tuple[str, str]) -> str | None:
        if time.monotonic() - self._adjusted_at >= concurrency.EVERY_S:
            self._adjusted_at = time.monotonic()
            self._throng.adjust(self.busy, self._idleness.share(), capacity.available_memory())
        return host.name() if self.busy < self._throng.allowed else None
