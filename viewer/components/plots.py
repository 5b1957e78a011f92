"""Lays out the plots of scores, time, tokens and token ratios, as percentages that templates draw in SVG."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from episodes.analysis.report_types import Comparison, MeanScore

MAX_POINTS = 150  # for each arm
MAX_RATIOS = 30


class Axis(NamedTuple):
    low: float
    high: float

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


def axis(values: Iterable[float]) -> Axis:
    """Returns the range for some rates or scores. It holds 0, and is 0 to 1 if they all lie in that."""
    known = [0, *values]
    low, high = min(known), max(known)
    return Axis(0, 1) if low == 0 and high <= 1 else Axis(low, high)


def axis_of_means(found: Iterable[MeanScore]) -> Axis:
    return axis(bound for each in found for bound in each["score_interval"] or ())


class Strip(NamedTuple):
    arm: str
    median: float | None
    at: float  # where the median is drawn
    dots: list[tuple[float, int, bool]]  # x, y, and whether the run passed


class Strips(NamedTuple):
    axis: Axis
    rows: list[Strip]
    is_thinned: bool  # an arm has more runs than dots


class Ratios(NamedTuple):
    reach: float  # the ratio at the right edge
    rows: list[tuple[str, float, float, float, float]]  # label, ratio, and the x of low, ratio and high
    unplotted: int


def strips(values: Mapping[str, Sequence[tuple[float, bool]]]) -> Strips | None:
    """Returns a row of dots for each arm, on one scale that holds zero. Each input is (value, passed)."""
    everything = [value for points in values.values() for value, _ in points]
    if not any(everything):
        return None
    scale = axis(everything)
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
        dots = [(scale.at(value), 7 + n * 7 % 15, passed) for n, (value, passed) in enumerate(drawn)]
        rows.append(Strip(arm, middle, scale.at(middle or 0), dots))
    return Strips(scale, rows, any(len(points) > MAX_POINTS for points in values.values()))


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
