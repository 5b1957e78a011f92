"""The Ray actor that runs one attempt at a time on a cluster host. It stores objects, but has no ledger."""

from collections.abc import Callable, Iterator
from typing import Any

from episodes.attempt import host
from episodes.running.preflight import doctor
from episodes.store import locate
from sandbox.workers import Workers
from versions.files.objects import Objects


def _failures() -> list[str]:
    return [
        f"{finding.promise}: {finding.detail}" for finding in doctor.findings() if finding.status == "failed"
    ]


class AttemptActor:
    def __init__(self) -> None:
        # Kept apart from the host's own store, whose `gc` would delete these objects.
        self._objects = Objects(locate(None) / "worker")
        self._objects.store.mkdir(0o700, parents=True, exist_ok=True)
        for folder in ("objects", "tmp"):
            (self._objects.store / folder).mkdir(exist_ok=True)
        self._workers = Workers(fork=False)  # Ray's threads would not survive a fork
        self._events: Iterator[tuple[str, Any]] = iter(())

    def examine(self) -> tuple[str, str, list[str]]:
        return host.name(), host.RELEASE, self._workers.call(_failures)

    def jobs(self, memory_bytes: int) -> int:
        return host.default_jobs(memory_bytes)

    def lacks(self, names: list[str]) -> list[str]:
        return [name for name in names if not self._objects.has(name)]

    def keep(self, contents: list[bytes]) -> None:
        for content in contents:
            self._objects.put(content)
        self._objects.commit()

    def fetch(self, name: str) -> bytes:
        return self._objects.get(name)

    def begin(self, function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[str, Any]:
        self._workers.start(
            None, function, *(self._objects if isinstance(arg, Objects) else arg for arg in args)
        )
        self._events = self._follow()
        return self.proceed()

    def proceed(self) -> tuple[str, Any]:
        """Lets the job go on from its last report, and returns its next event."""
        return next(self._events)

    def _follow(self) -> Iterator[tuple[str, Any]]:
        while True:
            yield from ((event.kind, event.value) for event in self._workers.events(60))
