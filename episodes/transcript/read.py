"""Builds a run's transcript and final answer from its model traffic and what its harness printed."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

from episodes import harnesses
from episodes.harnesses import command, guard
from episodes.harnesses.interface import Observation
from episodes.records.run import Execution, Run
from episodes.transcript import printed, published_copy
from episodes.transcript.events import MAIN, Event
from episodes.workspace.live import live_folder
from versions.files.objects import Objects, digest

if TYPE_CHECKING:
    from sandbox.gateway.traffic import Traffic


@dataclass(frozen=True)
class Transcript:
    conversation: list[Event]  # everything but `output`, in order of starting
    printed: printed.Printed
    shows_output: bool
    answer: str | None  # None where standard output is the answer
    traffic: "Traffic | None" = None
    actions: list[Observation] = field(default_factory=list)  # what the harness says it `ran` and `called`

    def events(self) -> Iterator[Event]:
        output = self.printed.pieces() if self.shows_output else iter(())
        return heapq.merge(self.conversation, output, key=lambda event: event.start_ms)


def read_transcript(objects: Objects, run: Run) -> Transcript:
    """Returns the transcript of a finished run, or of one that is running or was cut off."""
    kind = run.get("harness_kind") or "command"
    if lacks_traffic(objects, run) and (copy := published_copy.read(objects.store, run["run"])):
        output = printed.Printed(printed.stored(objects, run))
        transcript = Transcript(copy.events, output, copy.shows_output, copy.answer)
    elif "ended" in run or run.get("withheld"):
        transcript = of_execution(objects, run, kind, run.get("model"))
    else:
        transcript = _read(
            printed.growing(live_folder(objects.store, run["run"])), run, kind, run.get("model")
        )
    for event in transcript.conversation if run.get("context_withheld") else ():
        if is_from_the_harness(event, run):
            event.text = "(withheld: the harness wrote this, and may have taken it from private files)"
    return transcript


def lacks_traffic(objects: Objects, run: Run) -> bool:
    """Says whether a run has traffic that this store withholds."""
    return "traffic_blob" in run and not objects.has(objects.successor(run["traffic_blob"]))


def is_from_the_harness(event: Event, run: Run) -> bool:
    """Says whether an event is a message to the model other than the task's own prompt."""
    as_prompted = [digest(f"{event.text}{end}".encode(errors="replace")) for end in ("", "\n")]
    return event.kind in ("user", "context") and run.get("prompt_hash") not in as_prompted


def of_execution(
    objects: Objects, execution: Execution, harness_kind: str, model: str | None = None
) -> Transcript:
    return _read(printed.stored(objects, execution), execution, harness_kind, model)


def answer_of(events: list[Event], printed_answer: str) -> str:
    """Returns the last thing that the model said to the main agent, or else its last commentary.

    The agent's shell can write to the harness's output, and opencode prints a summary just as it does an answer.
    So what was printed counts only if no model said anything.
    """
    if reply := final_reply(events):
        return reply.text or reply.commentary
    anything = any(event.text for event in events if event.kind in ("model", "compaction"))
    return "" if anything else printed_answer


def final_reply(events: list[Event]) -> Event | None:
    """Returns the reply that holds the model's answer."""
    replies = [event for event in reversed(events) if event.kind == "model" and event.thread == MAIN]
    return next((e for e in replies if e.text), None) or next((e for e in replies if e.commentary), None)


def _read(
    source: Callable[[str], BinaryIO], execution: Execution, harness_kind: str, model: str | None
) -> Transcript:
    output, harness = printed.Printed(source), harnesses.PUBLISHED.get(harness_kind)
    with source("traffic") as file:
        recorded = file.read()
    if not recorded and not harness:
        return Transcript([], output, True, None)
    from episodes.transcript import traffic_reader
    from sandbox.gateway.traffic import Traffic

    events = traffic_reader.Reader(traffic := Traffic.read(recorded), model).events
    answer, calls = "", {event.call: event for event in events if event.kind == "tool"}
    outputs, actions = set[str](), list[Observation]()
    for _, line in output.json_lines(2) if calls and not harness else ():
        if call := calls.get(command.failed_call(line)):
            call.status = "failed"
    for number, (at_ms, line) in enumerate(output.json_lines() if harness else ()):
        for seen in harness.observe(line) if harness else ():
            if seen.kind == "answer":
                answer = seen.text
            elif seen.kind == "output":
                outputs.add(seen.text)
            elif seen.kind in ("reports", "ran", "called", "denied"):
                actions.append(seen)
            elif seen.kind == "notice":
                key = f"notice-{number}"
                events.append(Event("error", at_ms, 0, seen.text, name="harness", status="failed", key=key))
            elif call := calls.get(seen.call):  # the traffic can't tell when each of several calls ended
                ended = min(at_ms, call.end_ms) if call.duration_ms is not None else at_ms
                traffic_reader.settle(
                    call, call.text or seen.text, seen.failed or call.status == "failed", ended
                )
    denied = {action.call for action in actions if action.kind == "denied"}
    for call in calls.values():
        call.status = _status(call, harness_kind, outputs)
        if call.status == "failed" and call.call in denied:
            call.status = "refused"
        if call.duration_ms is None and (wall_ms := execution.get("wall_ms")) is not None:
            call.duration_ms = max(wall_ms - call.start_ms, 0)
            if execution.get("exit_code") == 0 and call.status == "unfinished":  # some stop by calling a tool
                call.status = "ok"
    events.sort(key=lambda event: event.start_ms)
    shows_output = not harness or not final_reply(events)
    return Transcript(
        events, output, shows_output, answer_of(events, answer) if harness else None, traffic, actions
    )


def _status(call: Event, harness_kind: str, outputs: set[str]) -> str:
    """Returns a call's status, going by the harness's text around its result and never the output itself."""
    says_failed = harnesses.FAILURE_DETECTORS.get(harness_kind)
    if call.status == "failed" or (says_failed and says_failed(call.name, call.text, outputs)):
        return "refused" if guard.REFUSAL in call.text[:1000] else "failed"
    return call.status
