"""A recorded run's turns, for the commands that replay part of it, and where a replay stops being that run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from episodes.records.assignment import Assignment
from episodes.records.run import Execution, Run
from episodes.running import replay
from episodes.running.preflight import readiness
from episodes.store import Store, amendments
from episodes.transcript import activity, read
from episodes.transcript.events import Event
from sandbox.gateway.errors import without_numbers
from sandbox.gateway.forked import Prefix
from versions.errors import HostError, InputError
from versions.files.objects import Objects


class CallDifference(NamedTuple):
    turn: int
    detail: str
    is_certain: bool  # it ended otherwise. Different output alone may be only a date or a temporary name


def request_of(event: Event) -> int:
    """Returns the number of the exchange that an event of the traffic comes from."""
    return int(event.key.split("-")[1])


@dataclass
class RecordedRun:
    objects: Objects
    run: Run
    assignment: Assignment  # that replays all of it

    @classmethod
    def open(cls, store: Store, run: Run) -> "RecordedRun":
        assignment = replay.assignment_of(store, run)
        if "traffic_blob" not in run:
            raise InputError(f"run {run['run']} had no model, so it has no turns")
        if any(each["action"] in amendments.REMOVALS for each in amendments.revisions_of(store, run["run"])):
            raise InputError(
                f"part of run {run['run']} was redacted or withdrawn, and a replay would store it again"
            )
        readiness.refuse_redacted(store, [assignment, {"manifest_blob": run["version"]}])
        return cls(store.objects, run, assignment)

    @cached_property
    def events(self) -> list[Event]:
        return self.events_of(self.run)

    @cached_property
    def turns(self) -> list[Event]:
        return sorted(activity.turns(self.events), key=request_of)

    @cached_property
    def calls(self) -> list[tuple[int, Event]]:
        """Each tool call, with its turn."""
        numbers = {request_of(turn): number for number, turn in enumerate(self.turns, 1)}
        calls = (event for event in self.events if event.kind == "tool")
        return [(numbers[request_of(call)], call) for call in calls if request_of(call) in numbers]

    def events_of(self, execution: Execution, model: str | None = None) -> list[Event]:
        kind = self.assignment["harness"]["kind"]
        return read.of_execution(self.objects, execution, kind, model or self.run["model"]).conversation

    def prefix(self, turn: int, goes_on: bool) -> Prefix:
        turns = self.turns[:turn]
        spans = [
            (event.start_ms, event.end_ms) for event in self.events if event.kind in ("model", "compaction")
        ]
        return {
            "turns": list(map(request_of, turns)),
            "model": self.run["model"] or "",
            "model_ms": activity.covered(spans, turns[-1].end_ms) if turns else 0,
            "goes_on": goes_on,
        }

    def differences(
        self, again: Execution, last_turn: int, model: str | None = None
    ) -> Iterator[CallDifference]:
        """Yields the calls, up to a turn, that a replay didn't reach or that gave another result."""
        if again["ended"] == "sandbox_fault":
            raise HostError(again["fault"], "runner doctor")
        replayed = [event for event in self.events_of(again, model) if event.kind == "tool"]
        for turn, call in (pair for pair in self.calls if pair[0] <= last_turn):
            named = f"the call {call.name} ({call.brief_arguments[:80]})"
            # Ids can't be used: some APIs have none.
            other = next((c for c in replayed if (c.name, c.arguments) == (call.name, call.arguments)), None)
            if other is None:
                yield CallDifference(turn, f"{named} was not reached", True)
                continue
            replayed.remove(other)
            if other.status != call.status and "unfinished" not in (call.status, other.status):
                yield CallDifference(turn, f"{named} was {other.status}, not {call.status}", True)
            elif call.status != "unfinished" and without_numbers(call.text) != without_numbers(other.text):
                yield CallDifference(
                    turn, f"{named} gave {other.text[:200]!r}, not {call.text[:200]!r}", False
                )
