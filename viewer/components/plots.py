"""Lays out the plots of time, tokens and token ratios, as percentages that templates draw in SVG."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from episodes.analysis.report_types import Comparison

MAX_POINTS = 150  # for each arm
MAX_RATIOS = 30


class Strip(NamedTuple):
    arm: str
    median: float | None
    at: float  # where the median is drawn
    dots: list[tuple[float, int, bool]]  # x, y, and whether the run passed


class Strips(NamedTuple):
    top: float
    rows: list[Strip]
    is_thinned: bool  # an arm has more runs than dots


class Ratios(NamedTuple):
    reach: float  # the ratio at the right edge
    rows: list[tuple[str, float, float, float, float]]  # label, ratio, and the x of low, ratio and high
    unplotted: int


def strips(values: Mapping[str, Sequence[tuple[float, bool]]]) -> Strips | None:
    """Returns a row of dots for each arm, on one scale from zero. Each input is (value, passed)."""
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
    return Strips(top, rows, any(len(points) > MAX_POINTS for points in values.values()))


def ratios(comparisons: Sequence[Comparison]) -> Ratios | None:
    """Returns the token ratios and their intervals, on a logarithmic scale with 1 in the middle."""
    known = [(row, ratio) for row in comparisons if (ratio := row["token_ratio"])]
    drawn = sorted(known, key=lambda pair: pair[0]["task"] is not None)[:MAX_RATIOS]  # overall ratios first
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
    return Ratios(reach, rows, len(known) - len(drawn)) if rows else None
