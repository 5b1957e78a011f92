"""The coordinator's handle on one cluster host: starts its actors, and copies objects to and from it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from episodes.attempt import host
from episodes.running.cluster.actor import AttemptActor
from episodes.store.ledger import references
from versions.errors import Damaged, HostError
from versions.files.objects import Objects

_BATCH_BYTES = 32 << 20
_TIMEOUT_S = 300
# Ray may run a plain task twice. An actor with these settings runs a call at most once.
_Actor: Any = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0)(AttemptActor)


def answer(reference: Any) -> Any:
    return ray.get(reference, timeout=_TIMEOUT_S)


class Node:
    def __init__(self, objects: Objects, node_id: str) -> None:
        self._objects = objects
        self._sent, self._received = references.Walk(objects), references.Walk(objects)
        self.id = self.name = node_id
        self.arms: Counter[tuple[str, str]] = Counter()
        self.actors: list[Any] = []
        self.free: list[Any] = []
        self.add_actors(1)

    def add_actors(self, count: int) -> None:
        while len(self.actors) < count:
            self.actors.append(
                _Actor.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(self.id, soft=False)
                ).remote()
            )
            self.free.append(self.actors[-1])

    def examine(self) -> None:
        try:
            self.name, release, failures = answer(self.actors[0].examine.remote())
        except RayError as error:
            raise HostError(
                f"node {self.id[:8]} can't run Coldbench: {str(error).strip().splitlines()[-1]}",
                "install coldbench[cluster] there",
            ) from None
        if release != host.RELEASE:
            raise HostError(
                f"the host {self.name} has Coldbench {release}, and this one {host.RELEASE}",
                "install the same release on all",
            )
        if failures:
            raise HostError(
                f"the host {self.name} fails `doctor`: {failures[0]}", "runner doctor, on that host"
            )

    def begin(self, actor: Any, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Sends the objects that the host lacks, each once, and starts the job."""
        names = list({reference.hash for reference in self._sent(list(args))})
        batch, size = [], 0
        for name in answer(actor.lacks.remote(names)) if names else ():
            batch.append(self._objects.get(name))
            if (size := size + len(batch[-1])) > _BATCH_BYTES:
                answer(actor.keep.remote(batch))
                batch, size = [], 0
        if batch:
            answer(actor.keep.remote(batch))
        return actor.begin.remote(function, args)

    def take(self, actor: Any, value: Any) -> None:
        """Fetches every object that a result names, and checks each against its name."""
        for reference in self._received(list(value) if isinstance(value, tuple) else value):
            if (
                not self._objects.has(reference.hash)
                and self._objects.put(answer(actor.fetch.remote(reference.hash))) != reference.hash
            ):
                raise Damaged(f"the host {self.name} sent other bytes for object {reference.hash}", None)

    def call[T](
        self, function: Callable[..., T], *args: Any, on_report: Callable[[Any], None] | None = None
    ) -> T:
        actor = self.actors[0]
        try:
            pending = self.begin(actor, function, args)
            while True:
                kind, value = answer(pending)
                if kind == "failed":
                    raise HostError(f"on the host {self.name}: {value}", getattr(value, "fix", None))
                self.take(actor, value)
                if kind == "done":
                    return value  # type: ignore[no-any-return]
                if on_report:
                    on_report(value)
                pending = actor.proceed.remote()
        except RayError:
            raise HostError(f"the host {self.name} was lost") from None

    def dismiss(self) -> None:
        for actor in self.actors:
            ray.kill(actor)  # its worker, and so its jail, ends with it
        self.actors, self.free = [], []
