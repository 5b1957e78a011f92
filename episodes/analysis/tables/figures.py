"""Formats means and differences with their intervals, as scores where scores lead and else as percentages."""

from collections.abc import Callable, Sequence

from episodes.analysis.report_types import Contrast, difference_of
from episodes.analysis.stats.intervals import BARELY
from versions.units import show_score, show_share

type Show = Callable[[float | None, bool], str]  # takes a value, and whether to give it a sign


def show(has_scores: bool) -> Show:
    return show_score if has_scores else show_share


def with_span(value: float | None, bounds: Sequence[float] | None, has_scores: bool) -> str:
    shown = show(has_scores)
    return shown(value, False) + (
        f" ({shown(bounds[0], False)} to {shown(bounds[1], False)})" if bounds else ""
    )


def difference(row: Contrast) -> str:
    return show("score_difference" in row)(difference_of(row), True)


def difference_span(row: Contrast) -> str:
    if not (bounds := row.get("score_difference_ci", row["rate_difference_ci"])):
        return ""
    barely, shown = {BARELY: "over 0", -BARELY: "under 0"}, show("score_difference" in row)
    low, high = (barely.get(bound) or shown(bound, True) for bound in bounds)
    return f" ({low} to {high})"
