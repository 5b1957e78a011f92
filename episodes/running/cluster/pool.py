"""A worker pool over a Ray cluster: spreads attempts over hosts, and reports those lost with a host."""

import logging
import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from episodes.attempt.host import Host
from episodes.records.run import Run
from episodes.running.cluster.node import Node, answer
from sandbox.workers import Event, WorkerLost
from versions.errors import Damaged, HostError, InputError
from versions.files.objects import Objects


class Cluster:
    def __init__(self, objects: Objects, address: str) -> None:
        _connect(address)
        self._nodes = [Node(objects, node["NodeID"]) for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        # The job, its host and its actor, by Ray's reference.
        self._pending: dict[Any, tuple[Any, Node, Any]] = {}
        self._lost: list[Event] = []
        for node in self._nodes:
            node.examine()
        names = Counter(node.name for node in self._nodes)
        for node in self._nodes:
            if names[node.name] > 1:
                node.name += f"-{node.id[:6]}"

    def hosts(self) -> dict[str, Host]:
        return {node.name: node for node in self._nodes}

    def ended(self, run: Run) -> None:
        """Does nothing, as a cluster's concurrency is fixed."""

    def open(self, jobs: int | None, memory_bytes: int, may_grow: bool) -> int:
        for node in self._nodes:
            node.add_actors(jobs or answer(node.actors[0].jobs.remote(memory_bytes)))
        return sum(len(node.actors) for node in self._nodes)

    def reserve(self, arm: tuple[str, str], on: str | None = None) -> str | None:
        """Chooses the host for an arm's next attempt, or None if it must wait.
        Each arm is spread evenly: no host gets over one attempt per actor ahead, even if that idles it."""
        if not (alive := [node for node in self._nodes if node.actors and on in (None, node.name)]):
            raise HostError(f"the host {on} was lost" if on else "every host of the cluster was lost")

        def share(node: Node) -> float:
            return node.arms[arm] / len(node.actors)

        chosen = min((node for node in alive if node.free), key=share, default=None)
        if chosen is None or share(chosen) - min(map(share, alive)) >= 1:
            return None
        chosen.arms[arm] += 1
        self._reserved = chosen
        return chosen.name

    def start(self, job: Any, function: Callable[..., Any], *args: Any) -> None:
        node = self._reserved
        actor = node.free.pop()
        try:
            self._pending[node.begin(actor, function, args)] = job, node, actor
        except RayError:
            self._lose(node, job)

    def events(self, timeout_s: float) -> Iterator[Event]:
        if not self._pending and not self._lost:
            time.sleep(timeout_s)
        for ready in ray.wait(list(self._pending), timeout=timeout_s)[0] if self._pending else ():
            job, node, actor = self._pending.pop(ready)
            try:
                kind, value = ray.get(ready)
                node.take(actor, value)
            except (RayError, Damaged):
                self._lose(node, job)
                continue
            if kind != "report":
                node.free.append(actor)
            yield Event(job, kind, value)
            if kind == "report":
                self._pending[actor.proceed.remote()] = job, node, actor
        while self._lost:
            yield self._lost.pop()

    def _lose(self, node: Node, job: Any) -> None:
        """Drops a host, and reports its attempts as lost.
        Anything that its actors still return is ignored, so no attempt is scored twice."""
        others = [
            self._pending.pop(reference)[0]
            for reference, (_, on, _) in list(self._pending.items())
            if on is node
        ]
        node.dismiss()
        self._lost += [
            Event(each, "failed", WorkerLost(f"the host {node.name} was lost", None))
            for each in (job, *others)
        ]

    def close(self) -> None:
        for node in self._nodes:
            node.dismiss()


def _connect(address: str) -> None:
    name, _, port = address.rpartition(":")
    if address != "auto" and not (name and "/" not in name and port.isdecimal() and int(port) < 65536):
        raise InputError(f"--cluster takes HOST:PORT, as `ray start` printed it, or auto; not {address!r}")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes
            socket.create_connection((name.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, RayError) as error:
        raise HostError(
            f"can't join the cluster at {address}: {error}", "ray start --head, on this host"
        ) from None
