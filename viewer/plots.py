"""Positions for the marks of plots, as percentages. The templates draw them as SVG."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from episodes.analysis.figures import Comparison
from episodes.transcript.events import MAIN, Event

MAX_POINTS = 150  # for each arm
_LANES = {"model": "model", "tool": "tools", "compaction": "compaction"}  # labels by kind of event, in order


class Strip(NamedTuple):
    arm: str
    median: float | None
    at: float  # where the median is drawn
    dots: list[tuple[float, int, bool]]  # across, down, and whether the run passed


class Strips(NamedTuple):
    top: float
    rows: list[Strip]


class Lane(NamedTuple):
    label: str
    inner: bool  # it belongs to a sub-agent
    ends: list[int]  # when each of its rows is free again
    bars: list[tuple[int, Event, float, float, int]]  # the event's number, the event, left, width and row


class Timeline(NamedTuple):
    end_ms: int
    lanes: list[Lane]


class Ratios(NamedTuple):
    reach: float  # the ratio at the right edge
    rows: list[
        tuple[str, float, float, float, float]
    ]  # a label, the ratio, and where low, ratio and high are drawn


def strips(values: Mapping[str, Sequence[tuple[float, bool]]]) -> Strips | None:
    """Returns one row of dots for each arm, on one scale from zero.

    A value comes with whether its run passed.
    """
    top = max((value for points in values.values() for value, _ in points), default=0)
    if not top:
        return None
    rows = []
    for arm, points in values.items():
        ordered = sorted(points)
        last = len(ordered) - 1
        drawn = (
            [ordered[n] for n in sorted({round(i * last / (MAX_POINTS - 1)) for i in range(MAX_POINTS)})]
            if ordered
            else []
        )
        middle = statistics.median(value for value, _ in ordered) if ordered else None
        dots = [
            (round(100 * value / top, 2), 7 + n * 7 % 15, passed) for n, (value, passed) in enumerate(drawn)
        ]
        rows.append(Strip(arm, middle, round(100 * (middle or 0) / top, 2), dots))
    return Strips(top, rows)


def timeline(events: Sequence[tuple[int, Event]], wall_ms: int | None) -> Timeline | None:
    """Lanes of bars from numbered events. Bars that overlap get rows of their own, so a queue is plain to see."""
    end = max([wall_ms or 0, *(event.end_ms for _, event in events), 1])
    lanes: dict[tuple[str, str], Lane] = {}
    for number, event in events:
        thread = event.name if event.kind == "agent" else event.thread
        kind = "model" if event.kind == "error" else event.kind
        label = thread if kind == "agent" else _LANES[kind]
        lane = lanes.setdefault(
            (thread, kind),
            Lane(label, thread != MAIN and kind != "agent", [], []),
        )
        row = next(
            (row for row, until in enumerate(lane.ends) if until <= event.start_ms),
            min(len(lane.ends), 11),
        )
        lane.ends[row : row + 1] = [event.end_ms]
        width = max(100 * (event.duration_ms or 0) / end, 0.3)
        lane.bars.append(
            (number, event, round(min(100 * event.start_ms / end, 99.7), 2), round(width, 2), row)
        )
    threads = list(dict.fromkeys(thread for thread, _ in lanes))
    kinds = ["agent", *_LANES]
    ordered = sorted(lanes.items(), key=lambda item: (threads.index(item[0][0]), kinds.index(item[0][1])))
    return Timeline(end, [lane for _, lane in ordered]) if lanes else None


def ratios(comparisons: Sequence[Comparison]) -> Ratios | None:
    """Places token ratios on a logarithmic scale with 1 in the middle."""
    drawn = [(row, ratio) for row in comparisons if (ratio := row["token_ratio"])][-60:]
    spans = [row["token_ratio_ci"] or [ratio, ratio] for row, ratio in drawn]
    reach = max([1.25, *(max(high, 1 / low) for low, high in spans)])
    several = len({(row["arm"], row["baseline"]) for row, _ in drawn}) > 1

    def label(row: Comparison) -> str:
        task = row["task"] or "all tasks"
        return f"{row['arm']} ÷ {row['baseline']}: {task}" if several else task

    def at(ratio: float) -> float:
        return round(50 + 50 * math.log(ratio, reach), 2)

    rows = [
        (label(row), ratio, at(low), at(ratio), at(high))
        for (row, ratio), (low, high) in zip(drawn, spans, strict=True)
    ]
    return Ratios(reach, rows) if rows else None
