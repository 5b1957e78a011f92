"""Positions for the bars of a run's timeline, as percentages, and its slowest steps."""

from collections.abc import Sequence
from typing import NamedTuple

from episodes.transcript.events import MAIN, Event

_LANES = {"model": "model", "tool": "tools", "compaction": "compaction"}  # labels by kind of event, in order
SLOWEST = 5


class Lane(NamedTuple):
    label: str
    inner: bool  # it belongs to a sub-agent
    ends: list[int]  # when each of its rows is free again
    bars: list[tuple[int, Event, float, float, int]]  # the event's number, the event, left, width and row


class Timeline(NamedTuple):
    end_ms: int
    lanes: list[Lane]


def is_drawn(event: Event) -> bool:
    return event.kind in (*_LANES, "agent") or (event.kind == "error" and event.name != "harness")


def lay_out(events: Sequence[tuple[int, Event]], wall_ms: int | None) -> Timeline | None:
    """Returns lanes of bars. Overlapping bars get separate rows, and unfinished ones reach the end."""
    end = max([wall_ms or 0, *(event.end_ms for _, event in events), 1])
    lanes: dict[tuple[str, str], Lane] = {}
    for number, event in events:
        thread = event.name if event.kind == "agent" else event.thread
        kind = "model" if event.kind == "error" else event.kind
        label = thread if kind == "agent" else _LANES[kind]
        lane = lanes.setdefault((thread, kind), Lane(label, thread != MAIN and kind != "agent", [], []))
        row = next(
            (row for row, until in enumerate(lane.ends) if until <= event.start_ms), min(len(lane.ends), 11)
        )
        until = end if event.duration_ms is None else event.end_ms
        lane.ends[row : row + 1] = [until]
        width = max(100 * (until - event.start_ms) / end, 0.3)
        lane.bars.append(
            (number, event, round(min(100 * event.start_ms / end, 99.7), 2), round(width, 2), row)
        )
    threads = list(dict.fromkeys(thread for thread, _ in lanes))
    kinds = ["agent", *_LANES]
    ordered = sorted(lanes.items(), key=lambda item: (threads.index(item[0][0]), kinds.index(item[0][1])))
    return Timeline(end, [lane for _, lane in ordered]) if lanes else None


def slowest(events: Sequence[tuple[int, Event]], wall_ms: int | None) -> list[tuple[int, Event, int]]:
    """Returns the longest steps with their numbers and times, or none if the timeline can be read at a glance.

    A sub-agent and the call that started it are left out, as their time is that of the steps inside.
    """
    delegating = {event.call for _, event in events if event.kind == "agent" and event.call}
    timed = [
        (number, e, max((wall_ms or 0) - e.start_ms, 0) if e.duration_ms is None else e.duration_ms)
        for number, e in events
        if e.kind != "agent" and e.call not in delegating
    ]
    return sorted(timed, key=lambda step: -step[2])[:SLOWEST] if len(timed) > SLOWEST else []
