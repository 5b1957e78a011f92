"""The queue of attempts still to run. It keeps the plan's order, except while a provider is paused."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from episodes.records.plan import Plan, Slot
from episodes.records.run import Run
from episodes.running.scheduling.provider_health import Health
from versions.model.roster import BUILT_IN_AGENTS


@dataclass(frozen=True)
class Job:
    slot: Slot
    retry_of: str | None = None
    executed: Run | None = None  # a run that needs only grading


class Backlog:
    def __init__(self, plan: Plan) -> None:
        self._retries = plan["retries"]
        self._providers = {
            agent["name"]: agent["provider"]["name"] for agent in plan["agents"] if agent["provider"]
        }
        self._health = {name: Health(name) for name in self._providers.values()}
        # By provider. Each job has its position in the overall order.
        self._queues: dict[str | None, deque[tuple[int, Job]]] = {}
        self._places = itertools.count()
        self._faults: Counter[Slot] = Counter()

    def health_of(self, agent: str) -> Health | None:
        return self._health[self._providers[agent]] if agent in self._providers else None

    def add(self, job: Job) -> None:
        self._queues.setdefault(self._provider(job), deque()).append((next(self._places), job))

    def again(self, job: Job) -> None:
        """Requeues a job, unless its slot has used up its `retries` since the runner started."""
        self._faults[job.slot] += 1
        if self._faults[job.slot] <= self._retries:
            self.add(job)

    def drop(self, is_needless: Callable[[Job], bool]) -> None:
        for provider, queue in self._queues.items():
            self._queues[provider] = deque(entry for entry in queue if not is_needless(entry[1]))

    def tasks(self) -> list[str]:
        """Returns the tasks that an agent other than `reference` or `noop` has yet to attempt."""
        waiting = (job for queue in self._queues.values() for _, job in queue if not job.executed)
        return sorted({job.slot.task for job in waiting if job.slot.agent not in BUILT_IN_AGENTS})

    def __bool__(self) -> bool:
        """Says whether any job will still get its turn."""
        return any(not (health and health.given_up) for _, _, health in self._heads())

    def next(self) -> Job | None:
        """Returns the first job that may be launched now. It stays in the backlog until it is taken."""
        now = time.monotonic()
        ready = [
            (place, job)
            for place, job, health in self._heads()
            if health is None or health.may_launch(now, self._is_last_try(job))
        ]
        return min(ready)[1] if ready else None

    def take(self, job: Job) -> None:
        self._queues[self._provider(job)].popleft()

    def states(self) -> list[str]:
        """Returns a few words on each provider that is holding attempts up."""
        now = time.monotonic()
        found = (health.state(now, self._is_last_try(job)) for _, job, health in self._heads() if health)
        return list(filter(None, found))

    def given_up(self) -> str | None:
        """Returns the fault of a provider that gets no more attempts, if there is one."""
        return next((health.given_up for health in self._health.values() if health.given_up), None)

    def _provider(self, job: Job) -> str | None:
        return None if job.executed else self._providers.get(job.slot.agent)

    def _is_last_try(self, job: Job) -> bool:
        return 0 < self._retries <= self._faults[job.slot]

    def _heads(self) -> Iterator[tuple[int, Job, Health | None]]:
        for provider, queue in self._queues.items():
            if queue:
                yield *queue[0], self._health[provider] if provider else None
