"""Where attempts run: this host's workers, or a cluster's."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from episodes.attempt import host
from episodes.attempt.host import Host
from sandbox.workers import Event, Workers


class Pool(Protocol):
    """`start` and `events` are those of `sandbox.workers.Workers`."""

    def hosts(self) -> list[Host]: ...

    def open(self, jobs: int | None, memory_bytes: int) -> int:
        """Makes room for `jobs` attempts on each host, or for what it can take. Returns how many in all."""

    def reserve(self, arm: tuple[str, str]) -> str | None:
        """Returns the name of the host that the next `start` will use, or None if that arm has to wait."""

    def start(self, job: Any, function: Callable[..., Any], *args: Any) -> None: ...
    def events(self, timeout_s: float) -> Iterator[Event]: ...
    def close(self) -> None: ...


class Local(Workers):
    def hosts(self) -> list[Host]:
        return [self]

    def open(self, jobs: int | None, memory_bytes: int) -> int:
        self._room = jobs or host.default_jobs(memory_bytes)
        return self._room

    def reserve(self, arm: tuple[str, str]) -> str | None:
        return host.name() if self.busy < self._room else None
