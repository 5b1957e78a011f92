"""Hands a plan's attempts to workers and writes what becomes of each to the ledger."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from episodes.attempt import attempt, execute, grade
from episodes.records import labels, outcome
from episodes.records.assignment import Assignment, assign
from episodes.records.exclusion import Exclusion, ExclusionRecord
from episodes.records.kinds import EpisodeHead, ExecutedRecord, GradedRecord, Record
from episodes.records.plan import Plan, Slot, paid_attempts
from episodes.records.run import Execution, Grading, Run, cost_of
from episodes.running.scheduling import verify_worker
from episodes.running.scheduling.backlog import Backlog, Job
from episodes.running.scheduling.interrupts import Stop, interrupts
from episodes.running.scheduling.pool import Pool
from episodes.running.scheduling.solutions import Solutions
from episodes.store import Store, find, new_id, runs
from sandbox.gateway.notifications import Notification
from sandbox.workers import Event, WorkerLost
from versions.errors import HostError
from versions.model.manifest import Manifest
from versions.model.options import options_hash
from versions.model.roster import BUILT_IN_AGENTS


class Watcher(Protocol):
    def say(self, message: str) -> None: ...
    def progress(self, filled: int, planned: int, running: int, notes: list[str]) -> None: ...
    def spent(self, usd: float) -> None: ...
    def finished(self, run: Run) -> None: ...


@dataclass
class Scheduler:
    store: Store
    episode: EpisodeHead
    plan: Plan
    manifest: Manifest
    watcher: Watcher
    max_cost: float | None = None
    known_flaky: Sequence[Exclusion] = ()  # found by the episodes whose runs this one reuses
    _spent: float = 0
    last_fault: str | None = None  # of the host or a provider
    most_at_once: int = 0
    _open: dict[str, Run] = field(default_factory=dict)  # runs that have started and are not graded
    # The summed gateway notifications of each run that is executing.
    _notifications: dict[str, Notification] = field(default_factory=dict)
    _served: dict[str, set[str]] = field(default_factory=dict)  # the models that each arm has been served
    _filled: int = 0
    _paid_and_filled: Counter[str] = field(default_factory=Counter)  # by task; an exclusion takes them back

    def __post_init__(self) -> None:
        self._backlog = Backlog(self.plan)

    def run(self, workers: Pool) -> int:
        """Returns how many planned attempts are still without a scored run."""
        self._load_progress()
        try:
            with interrupts() as stop_if_interrupted:
                self._solutions = Solutions(self.store, workers, self.plan["version"], self.manifest)
                self._check_solutions(stop_if_interrupted)
                while self._backlog or self._open:
                    stop_if_interrupted()
                    self._launch_ready_jobs(workers)
                    self.watcher.progress(*self._counts, len(self._open), self._backlog.states())
                    for event in workers.events(0.1):
                        self._handle(event, workers)
        finally:
            workers.close()
        filled, planned = self._counts
        self.watcher.progress(filled, planned, 0, [])
        self.last_fault = self._backlog.given_up() or self.last_fault
        return planned - filled

    @property
    def _counts(self) -> tuple[int, int]:
        """The attempts that are filled, and all that the plan still needs."""
        return self._filled, len(self.plan["order"]) - sum(self._skipped.values())

    def _check_solutions(self, on_wait: Callable[[], None]) -> None:
        for known in self.known_flaky:
            self.store.append(self._exclude(known))
        masked, conditions = self.episode.get("masked", []), self.plan["conditions"]
        for found in self._solutions.check(
            self._backlog.tasks(), conditions, self.watcher.say, masked, on_wait
        ):
            self.store.append(self._exclude(found))

    def _exclude(self, found: Exclusion) -> Record:
        """Cancels the paid attempts at a broken or flaky task, and returns the record that says so."""
        task = found["task"]
        self._excluded[task], self._skipped[task] = found, paid_attempts(self.plan, task)
        self._filled -= self._paid_and_filled.pop(task, 0)
        self._backlog.drop(lambda job: not job.executed and self._is_skipped(job.slot))
        self.watcher.say(f"The task {task} is {found['reason']}, so it is left out")
        return "exclusion", ExclusionRecord(
            **found, episode=self.episode["episode"], skipped=self._skipped[task]
        )

    def _is_skipped(self, slot: Slot) -> bool:
        return slot.task in self._skipped and slot.agent not in BUILT_IN_AGENTS

    def _fill(self, run: Run) -> None:
        if not self._is_skipped(Slot.from_run(run)):
            self._filled += 1
            self._paid_and_filled[run["task"]] += run["agent"] not in BUILT_IN_AGENTS
            self._warn_if_model_changed(run)

    def _retry(self, run: Run) -> None:
        if not self._is_skipped(slot := Slot.from_run(run)):
            self._backlog.again(Job(slot, retry_of=run["run"]))

    def _launch_ready_jobs(self, workers: Pool) -> None:
        affordable = self.max_cost is None or self._spent < self.max_cost
        while (job := self._backlog.next()) and (affordable or job.executed):
            if not (host := workers.reserve((job.slot.agent, job.slot.condition))):
                return
            self._backlog.take(job)
            self._launch(workers, job, host)
        if not self._open and not affordable:
            raise Stop("max_cost")

    def cut_off(self) -> None:
        """Records the attempts that were under way as interrupted. Executed ones wait to be graded."""
        for run in list(self._open.values()):
            if "ended" not in run:
                self._interrupt(run)

    def _load_progress(self) -> None:
        self.store.index.sync()
        recorded = find.episode(self.store, self.episode["episode"])
        self._excluded, self._skipped = recorded["excluded"], recorded["skipped"]
        earlier = runs.of_episode(self.store, self.episode["episode"])
        last = {Slot.from_run(run): run for run in earlier}
        for stored in last.values():
            if stored["state"] == "executed":  # grading comes first
                self._backlog.add(Job(Slot.from_run(stored), executed=stored))
        for slot in map(Slot._make, self.plan["order"]):
            if (run := last.get(slot)) is None:
                self._backlog.add(Job(slot))
            elif run["state"] == "executed":
                continue
            elif run["state"] == "started" or not outcome.fills_its_slot(run):
                if run["state"] == "started":
                    self._interrupt(run)
                self._backlog.add(Job(slot, retry_of=run["run"]))
            else:
                self._fill(run)
        self._backlog.drop(lambda job: not job.executed and self._is_skipped(job.slot))
        self._spend(sum(cost_of(run) or 0 for run in earlier))

    def _spend(self, usd: float) -> None:
        self._spent += usd
        if self.episode["purpose"] != "rehearsal":  # a scripted model has a real one's price, but is free
            self.watcher.spent(self._spent)

    def _launch(self, workers: Pool, job: Job, host: str) -> None:
        slot, objects = job.slot, self.store.objects
        agent = next(agent for agent in self.plan["agents"] if agent["name"] == slot.agent)
        assignment = assign(self.plan["version"], self.manifest, slot.task, slot.condition, agent)
        assignment["masked"] = self.episode.get("masked", [])
        if "prefix" in self.plan:
            assignment |= {"replay_blob": self.plan["replay_blob"], "prefix": self.plan["prefix"]}
        if run := job.executed:
            execute.forget(objects, run["run"])
            workers.start(run["run"], attempt.judge, objects, assignment, run)
        else:
            run = self._record_start(job, assignment, host)
            workers.start(run["run"], attempt.attempt, objects, run["run"], assignment)
            if health := self._backlog.health_of(slot.agent):
                health.launched(run["run"], time.monotonic())
        self._open[run["run"]] = run
        self.most_at_once = max(self.most_at_once, len(self._open))

    def _record_start(self, job: Job, assignment: Assignment, host: str) -> Run:
        agent = assignment["agent"]
        run: Run = {
            "run": new_id(),
            "episode": self.episode["episode"],
            "version": self.plan["version"],
            **job.slot.as_keys(),
            "input_hash": assignment["input_hash"],
            "prompt_hash": assignment["prompt_blob"],
            "retry_of": job.retry_of,
            "host": host,
            "harness": agent["harness"],
            "model": agent["model"],
            "effort": agent["effort"],
            "harness_kind": assignment["harness"]["kind"],
            "local_build": assignment["harness"].get("local", False),
        }
        if options := options_hash(agent):
            run["options_hash"] = options
        if "checkout" in agent:
            run["checkout"] = agent["checkout"]
        if "fork" in self.episode:
            run["fork"] = self.episode["fork"]
        self.store.append(("started", run))
        return run

    def _handle(self, event: Event, workers: Pool) -> None:
        run = self._open[event.job]
        if event.kind == "report" and event.value[0] == "news":
            self._on_notification(run, event.value[1])
        elif event.kind == "report":
            self._record_execution(run, verify_worker.execution(run, event.value[1]))
        elif event.kind == "done":
            self._record_grading(run, verify_worker.grading(run, event.value))
            workers.ended(run)
            self._count_or_retry(run)
        elif not isinstance(event.value, WorkerLost):
            raise event.value
        elif "ended" in run:
            del self._open[run["run"]]
            self._backlog.again(Job(Slot.from_run(run), executed=run))
        else:
            self._interrupt(run)
            self._retry(run)

    def _on_notification(self, run: Run, news: Notification) -> None:
        if (health := self._backlog.health_of(run["agent"])) and (
            message := health.heard(news, time.monotonic())
        ):
            self.watcher.say(message)
        self._notifications[run["run"]] = self._notifications.get(run["run"], Notification()) + news
        self._spend(news.spent_usd)
        if self.max_cost is not None and self._spent > self.max_cost:
            raise Stop("max_cost")

    def _record_execution(self, run: Run, execution: Execution) -> None:
        self.store.append(("executed", ExecutedRecord(run=run["run"], **execution)))
        run.update({**execution})
        self._notifications.pop(run["run"], None)
        self.last_fault = run.get("fault") or self.last_fault
        if (health := self._backlog.health_of(run["agent"])) and not run.get("fatal"):
            fault = run["fault"] if run["ended"] == "provider_error" else None
            if message := health.ended(run["run"], fault, time.monotonic()):
                self.watcher.say(message)

    def _warn_if_model_changed(self, run: Run) -> None:
        """Warns when the provider says that it has served an arm another model than before."""
        served = self._served.setdefault(labels.arm(run), set())
        before = len(served)
        served.update(run.get("served_models", ()))
        if len(served) > max(before, 1):
            self.watcher.say(
                f"warning: the model served to {labels.arm(run)} has changed: {', '.join(sorted(served))}"
            )

    def _record_grading(self, run: Run, grading: Grading) -> None:
        task, records = run["task"], list[Record]()
        if (finding := grading.pop("finding", None)) and task not in self._excluded:
            records.append(self._exclude(self._solutions.exclusion(task, finding)))
        if task in self._excluded:
            grading = outcome.excluded(grading, self._excluded[task]["reason"])
        elif run["agent"] == "reference" and grading["outcome"] == "pass":
            self._solutions.remember(task, run["host"])
        self.store.append(*records, ("graded", GradedRecord(run=run["run"], **grading)))
        run.update({**grading})
        self._open.pop(run["run"], None)
        self.watcher.finished(run)

    def _count_or_retry(self, run: Run) -> None:
        if outcome.fills_its_slot(run):
            self._fill(run)
        elif run.get("fatal"):
            raise HostError(run["fault"], run.get("remedy"))
        else:
            self._retry(run)

    def _interrupt(self, run: Run) -> None:
        cut = execute.unmeasured("interrupted")
        execution = execute.collect(
            self.store.objects, run["run"], run["harness_kind"], cut, run.get("model")
        )
        if "usage" not in execution and (heard := self._notifications.get(run["run"])):
            execution |= _usage_from(heard)
        self._record_execution(run, execution)
        execute.forget(self.store.objects, run["run"])
        self._record_grading(run, grade.unscored(execution))


def _usage_from(heard: Notification) -> Execution:
    """Returns the least that an attempt used, for one whose traffic has stayed on another host."""
    return {
        "usage": {
            "requests": heard.served,
            "input_tokens": None,
            "cached_tokens": None,
            "output_tokens": None,
            "cost_usd": round(heard.spent_usd, 10) or None,
        },
        "flags": ["usage_unknown"],
    }
