"""Checks that each task's solution passes on each host, before an agent is paid to attempt the task."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from episodes.attempt import host, reference
from episodes.records.assignment import Assignment, assign
from episodes.records.exclusion import Exclusion, Finding
from episodes.running.scheduling.pool import Pool
from episodes.store import Store, version_facts
from versions.files.objects import canonical, digest
from versions.model.manifest import Manifest
from versions.model.roster import built_in
from versions.units import plural


class Solutions:
    """A pass is remembered in the store's cache, by task hash and host. A failure is never remembered."""

    def __init__(self, store: Store, pool: Pool, version: str, manifest: Manifest) -> None:
        """The pool must be idle."""
        self._store, self._pool, self._version, self._manifest = store, pool, version, manifest
        has_any = any(task["solution_tree"] for task in manifest["tasks"].values())
        self._hosts = {name: each.call(host.identity) for name, each in pool.hosts().items() if has_any}

    def check(
        self,
        tasks: Sequence[str],
        conditions: Sequence[str],
        say: Callable[[str], None],
        masked: Sequence[str] = (),
        on_wait: Callable[[], None] = lambda: None,
    ) -> Iterator[Exclusion]:
        """Tries the solutions that have not passed yet, and yields each task that can't be scored."""
        solved = [task for task in tasks if self._manifest["tasks"][task]["solution_tree"]]
        untried = {
            name: deque(task for task in solved if not self._mark(task, name).exists())
            for name in self._hosts
        }
        if count := len({task for waiting in untried.values() for task in waiting}):
            say(f"Trying the solution of {plural(count, 'task')}, which is free")
        running, excluded = 0, set[str]()
        while running or any(untried.values()):
            for name, waiting in untried.items():
                while waiting and self._pool.reserve(("reference", ""), on=name):
                    assignments = self._assignments(task := waiting.popleft(), conditions, masked)
                    self._pool.start((task, name), reference.check_solution, self._store.objects, assignments)
                    running += 1
            on_wait()
            for event in self._pool.events(0.1):
                if event.kind == "failed":
                    raise event.value
                (task, name), running = event.job, running - 1
                if event.value is None:
                    self.remember(task, name)
                elif task not in excluded:
                    excluded.add(task)
                    yield self.exclusion(task, event.value)

    def remember(self, task: str, host_name: str) -> None:
        if host_name in self._hosts:
            (mark := self._mark(task, host_name)).parent.mkdir(parents=True, exist_ok=True)
            mark.touch()

    def exclusion(self, task: str, finding: Finding) -> Exclusion:
        return {**finding, "task": task, "task_hash": self._hash(task)}

    def _hash(self, task: str) -> str:
        return version_facts.task_hashes(self._store.objects, self._version)[task]

    def _mark(self, task: str, host_name: str) -> Path:
        """Returns the file that exists once the solution has passed. The task's hash covers the protocol."""
        name = digest(canonical([self._hash(task), self._hosts[host_name]]))
        return self._store.root / "cache/solutions" / name

    def _assignments(self, task: str, conditions: Sequence[str], masked: Sequence[str]) -> list[Assignment]:
        """Returns one for each condition that gives the task another start."""
        starts = self._manifest["tasks"][task]["starts"]
        distinct = {(starts[name]["start_tree"], starts[name]["tools_tree"]): name for name in conditions}
        return [
            assign(self._version, self._manifest, task, name, built_in("reference"))
            | {"masked": list(masked)}
            for name in distinct.values()
        ]
