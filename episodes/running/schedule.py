"""Hands a plan's attempts to workers and writes what becomes of each to the ledger."""

import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from episodes.attempt import attempt, execute, grade
from episodes.records import outcome
from episodes.running import plan
from episodes.running.plan import Slot
from episodes.running.pool import Pool
from episodes.store import Store, find, new_id
from sandbox.workers import Event, WorkerLost
from versions.errors import HostError
from versions.objects import Json


class Watcher(Protocol):
    def say(self, message: str) -> None: ...
    def progress(self, filled: int, planned: int, running: int) -> None: ...
    def finished(self, run: Json) -> None: ...


class Stop(Exception):
    """Ends an episode early, in a state from which it can be resumed."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


@dataclass(frozen=True)
class _Job:
    slot: Slot
    retry_of: str | None = None
    executed: Json | None = None  # a run that needs only grading


@dataclass
class Scheduler:
    store: Store
    episode: Json
    plan: Json
    manifest: Json
    watcher: Watcher
    max_cost: float | None = None
    _spent: float = 0
    _queue: deque[_Job] = field(default_factory=deque)
    _open: dict[str, Json] = field(default_factory=dict)  # runs that have started and are not graded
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
        earlier = find.runs(self.store, "episode", self.episode["episode"])
        last = {_slot(run): run for run in earlier}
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
        self._spent = sum((run.get("usage") or {}).get("cost_usd") or 0 for run in earlier)

    def _launch(self, workers: Pool, job: _Job, host: str) -> None:
        slot, objects = job.slot, self.store.objects
        agent = next(agent for agent in self.plan["agents"] if agent["name"] == slot.agent)
        manifest = plan.attempt_manifest(
            self.plan["version"], self.manifest, slot.task, slot.condition, agent
        )
        manifest["masked"] = self.episode.get("masked", [])
        if run := job.executed:
            execute.forget(objects, run["run"])
            workers.start(run["run"], attempt.judge, objects, manifest, run)
        else:
            run = {
                "run": new_id(),
                "episode": self.episode["episode"],
                "version": self.plan["version"],
                **slot._asdict(),
            }
            run |= {
                "input_hash": manifest["input_hash"],
                "prompt_hash": manifest["prompt_blob"],
                "retry_of": job.retry_of,
                "host": host,
            }
            run |= {key: agent[key] for key in ("harness", "model", "effort")}
            run |= {
                "harness_kind": manifest["harness"]["kind"],
                "local_build": manifest["harness"].get("local", False),
            }
            self.store.append(("started", run))
            workers.start(run["run"], attempt.attempt, objects, run["run"], manifest)
        self._open[run["run"]] = run

    def _handle(self, event: Event) -> None:
        run = self._open[event.job]
        if event.kind == "report" and event.value[0] == "spent":
            self._spent += event.value[1]
            if self.max_cost is not None and self._spent > self.max_cost:
                raise Stop("max_cost")
        elif event.kind == "report":
            self._record(run, "executed", _believed(run, event.value[1]))
        elif event.kind == "done":
            self._record(run, "graded", _believed(run, event.value))
            self._settle(run)
        elif not isinstance(event.value, WorkerLost):
            raise event.value
        elif "ended" in run:
            del self._open[run["run"]]
            self._again(_Job(_slot(run), executed=run))
        else:
            self._interrupt(run)
            self._again(_Job(_slot(run), retry_of=run["run"]))

    def _record(self, run: Json, kind: str, fields: Json) -> None:
        self.store.append((kind, {"run": run["run"]} | fields))
        run |= fields
        if kind == "graded":
            self._open.pop(run["run"], None)
            self.watcher.finished(run)

    def _settle(self, run: Json) -> None:
        if run["scored"]:
            self._filled += 1
        elif run.get("fatal"):
            raise HostError(run["fault"], "set a key that it accepts")
        else:
            self._again(_Job(_slot(run), retry_of=run["run"]))

    def _again(self, job: _Job) -> None:
        """The plan's rule: at the back of the queue, at most `retries` times each time the episode is run."""
        self._faults[job.slot] += 1
        if self._faults[job.slot] <= self.plan["retries"]:
            self._queue.append(job)

    def _interrupt(self, run: Json) -> None:
        cut = execute.unmeasured("interrupted")
        execution = execute.collect(self.store.objects, run["run"], run["harness_kind"], cut)
        self._record(run, "executed", execution)
        execute.forget(self.store.objects, run["run"])
        self._record(run, "graded", grade.unscored(execution))


def _believed(run: Json, fields: Json) -> Json:
    """What a worker says of an attempt, which may be on another host. It can't say whose attempt it was."""
    fields = {key: value for key, value in fields.items() if key != "host"}
    sound = fields.keys().isdisjoint(run.keys() - {"flags"} | {"format", "kind", "seq", "prev", "seal", "at"})
    if "ended" not in run:
        sound &= fields["ended"] in outcome.ENDINGS
    elif run["ended"] not in outcome.UNSCORED:
        sound &= fields["scored"] and fields["outcome"] == outcome.decide(
            run, fields["checks"], "fake_pass" in fields["flags"]
        )
    if not sound:
        raise HostError(
            f"the host {run.get('host')} returned a result for run {run['run']} that contradicts itself or the plan"
        )
    return fields


def _slot(run: Json) -> Slot:
    return Slot(*(run[key] for key in Slot._fields))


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
