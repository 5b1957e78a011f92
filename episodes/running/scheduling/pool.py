"""The interface of a pool of workers that run attempts, and the pool of this host's own processes."""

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
    """A pool of workers. `start` and `events` are those of `sandbox.workers.Workers`."""

    def hosts(self) -> dict[str, Host]:
        """Returns each host by its name."""

    def open(self, jobs: int | None, memory_bytes: int, may_grow: bool) -> int:
        """Allows `jobs` attempts on each host, or what it can take. Returns the total to begin with."""

    def ended(self, run: Run) -> None:
        """Notes the resources that a finished attempt used."""

    def reserve(self, arm: tuple[str, str], on: str | None = None) -> str | None:
        """Returns the name of the host that the next `start` will use, or None if that arm has to wait.

        `on` asks for one host.
        """

    def start(self, job: Any, function: Callable[..., Any], *args: Any) -> None: ...
    def events(self, timeout_s: float) -> Iterator[Event]: ...
    def close(self) -> None: ...


class Local(Workers):
    """Workers are processes: each needs its own mount namespace, and its death costs only one attempt."""

    def hosts(self) -> dict[str, Host]:
        return {host.name(): self}

    def open(self, jobs: int | None, memory_bytes: int, may_grow: bool) -> int:
        least = jobs or host.default_jobs(memory_bytes)
        most = concurrency.ceiling(least, capacity.cores()) if may_grow else least
        self._concurrency = concurrency.AdaptiveConcurrency(least, most, memory_bytes)
        self._idle_meter, self._adjusted_at = capacity.IdleMeter(), time.monotonic()
        return least

    def ended(self, run: Run) -> None:
        was_starved = run["ended"] == "sandbox_fault" or not set(run["flags"]).isdisjoint(SHORTAGES)
        self._concurrency.ended(run["peak_memory_bytes"], was_starved)

    def reserve(self, arm: tuple[str, str], on: str | None = None) -> str | None:
        if time.monotonic() - self._adjusted_at >= concurrency.EVERY_S:
            self._adjusted_at = time.monotonic()
            self._concurrency.adjust(self.busy, self._idle_meter.share(), capacity.available_memory())
        return host.name() if self.busy < self._concurrency.allowed else None
