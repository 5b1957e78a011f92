"""Hands a plan's attempts to workers and writes what becomes of each to the ledger."""

import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from episodes.attempt import attempt, execute, grade
from episodes.records import outcome
from episodes.records.assignment import Assignment, assign
from episodes.records.kinds import EpisodeHead, ExecutedRecord, GradedRecord
from episodes.records.plan import Plan, Slot
from episodes.records.run import Execution, Grading, Run, cost_of
from episodes.running.pool import Pool
from episodes.store import Store, new_id, runs
from sandbox.workers import Event, WorkerLost
from versions.errors import HostError
from versions.manifest import Manifest


class Watcher(Protocol):
    def say(self, message: str) -> None: ...
    def progress(self, filled: int, planned: int, running: int) -> None: ...
    def finished(self, run: Run) -> None: ...


class Stop(Exception):
    """Ends an episode early, in a state from which it can be resumed."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


@dataclass(frozen=True)
class _Job:
    slot: Slot
    retry_of: str | None = None
    executed: Run | None = None  # a run that needs only grading


@dataclass
class Scheduler:
    store: Store
    episode: EpisodeHead
    plan: Plan
    manifest: Manifest
    watcher: Watcher
    max_cost: float | None = None
    _spent: float = 0
    _queue: deque[_Job] = field(default_factory=deque)
    _open: dict[str, Run] = field(default_factory=dict)  # runs that have started and are not graded
    _faults: Counter[Slot] = field(default_factory=Counter)
    _filled: int = 0

    def run(self, workers: Pool) -> int:
        """Returns how many planned attempts are still without a scored run."""
        self._take_stock()
        try:
            with _interrupts() as interrupted:
                while self._queue or self._open:
                    if interrupted.is_set():
                        raise Stop("interrupted")
                    self._fill(workers)
                    self.watcher.progress(self._filled, len(self.plan["order"]), len(self._open))
                    for event in workers.events(0.1):
                        self._handle(event)
        finally:
            workers.close()
        self.watcher.progress(self._filled, len(self.plan["order"]), 0)
        return len(self.plan["order"]) - self._filled

    def _fill(self, workers: Pool) -> None:
        while self._queue and self._affordable() and (host := workers.reserve(self._queue[0].slot[1:3])):
            self._launch(workers, self._queue.popleft(), host)
        if not self._open:
            raise Stop("max_cost")

    def _affordable(self) -> bool:
        return self.max_cost is None or self._spent < self.max_cost or bool(self._queue[0].executed)

    def cut_off(self) -> None:
        """Publishes the attempts that were under way. Work that was executed waits to be graded."""
        for run in list(self._open.values()):
            if "ended" not in run:
                self._interrupt(run)

    def _take_stock(self) -> None:
        self.store.index.sync()
        earlier = runs.of_episode(self.store, self.episode["episode"])
        last = {Slot.of(run): run for run in earlier}
        for slot in map(Slot._make, self.plan["order"]):
            if (run := last.get(slot)) is None:
                self._queue.append(_Job(slot))
            elif run["state"] == "executed":
                self._queue.appendleft(_Job(slot, executed=run))
            elif run["state"] == "started" or run["ended"] in outcome.UNSCORED:
                if run["state"] == "started":
                    self._interrupt(run)
                self._queue.append(_Job(slot, retry_of=run["run"]))
            else:
                self._filled += 1
        self._spent = sum(cost_of(run) or 0 for run in earlier)

    def _launch(self, workers: Pool, job: _Job, host: str) -> None:
        slot, objects = job.slot, self.store.objects
        agent = next(agent for agent in self.plan["agents"] if agent["name"] == slot.agent)
        assignment = assign(self.plan["version"], self.manifest, slot.task, slot.condition, agent)
        assignment["masked"] = self.episode.get("masked", [])
        if run := job.executed:
            execute.forget(objects, run["run"])
            workers.start(run["run"], attempt.judge, objects, assignment, run)
        else:
            run = self._record_start(job, assignment, host)
            workers.start(run["run"], attempt.attempt, objects, run["run"], assignment)
        self._open[run["run"]] = run

    def _record_start(self, job: _Job, assignment: Assignment, host: str) -> Run:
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
        self.store.append(("started", run))
        return run

    def _handle(self, event: Event) -> None:
        run = self._open[event.job]
        if event.kind == "report" and event.value[0] == "spent":
            self._spent += event.value[1]
            if self.max_cost is not None and self._spent > self.max_cost:
                raise Stop("max_cost")
        elif event.kind == "report":
            self._record_execution(run, _believed_execution(run, event.value[1]))
        elif event.kind == "done":
            self._record_grading(run, _believed_grading(run, event.value))
            self._settle(run)
        elif not isinstance(event.value, WorkerLost):
            raise event.value
        elif "ended" in run:
            del self._open[run["run"]]
            self._again(_Job(Slot.of(run), executed=run))
        else:
            self._interrupt(run)
            self._again(_Job(Slot.of(run), retry_of=run["run"]))

    def _record_execution(self, run: Run, execution: Execution) -> None:
        self.store.append(("executed", ExecutedRecord(run=run["run"], **execution)))
        run.update({**execution})

    def _record_grading(self, run: Run, grading: Grading) -> None:
        self.store.append(("graded", GradedRecord(run=run["run"], **grading)))
        run.update({**grading})
        self._open.pop(run["run"], None)
        self.watcher.finished(run)

    def _settle(self, run: Run) -> None:
        if run["scored"]:
            self._filled += 1
        elif run.get("fatal"):
            raise HostError(run["fault"], "set a key that it accepts")
        else:
            self._again(_Job(Slot.of(run), retry_of=run["run"]))

    def _again(self, job: _Job) -> None:
        """Puts a job at the back of the queue, unless it has used up its `retries` since the runner started."""
        self._faults[job.slot] += 1
        if self._faults[job.slot] <= self.plan["retries"]:
            self._queue.append(job)

    def _interrupt(self, run: Run) -> None:
        cut = execute.unmeasured("interrupted")
        execution = execute.collect(self.store.objects, run["run"], run["harness_kind"], cut)
        self._record_execution(run, execution)
        execute.forget(self.store.objects, run["run"])
        self._record_grading(run, grade.unscored(execution))


def _believed_execution(run: Run, execution: Execution) -> Execution:
    """Checks what a worker, which may be on another host, says of an attempt."""
    execution.pop("host", None)  # the `started` record says where it ran
    _refuse_unless_sound(run, execution, execution["ended"] in outcome.ENDINGS)
    return execution


def _believed_grading(run: Run, grading: Grading) -> Grading:
    """Checks that a worker's outcome follows from its checks."""
    decided = outcome.decide(run, grading["checks"], "fake_pass" in grading["flags"])
    follows = run["ended"] in outcome.UNSCORED or (grading["scored"] and grading["outcome"] == decided)
    _refuse_unless_sound(run, grading, follows)
    return grading


def _refuse_unless_sound(run: Run, fields: Mapping[str, object], consistent: bool) -> None:
    """Raises if a worker's result is inconsistent or oversteps.

    A worker may add to a run. It may not say whose attempt it was, or change what is recorded.
    """
    taken = run.keys() - {"flags"} | {"format", "kind", "seq", "prev", "seal", "at"}
    if not consistent or not taken.isdisjoint(fields):
        raise HostError(
            f"the host {run.get('host')} returned a result for run {run['run']} that contradicts itself or the plan"
        )


@contextmanager
def _interrupts() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that they land between steps and not inside one."""
    flag = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: flag.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield flag
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
