"""Positions for the leaderboard's plots, as percentages from the top left. The template draws them as SVG."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from episodes.analysis.leaderboard import Entry, Point
from episodes.analysis.standings import Figures
from viewer.components.plots import Axis, axis_of_means

MAX_EPISODES = 40  # in a trend
_MAX_VERSION_LABELS = 8


class Place(NamedTuple):
    x: float
    y: float
    low: float  # where the interval ends
    high: float


class Scatter(NamedTuple):
    top: float  # the value at the right edge
    axis: Axis
    dots: list[tuple[int, Entry, Place]]  # numbered as in the legend; the best is last, so drawn on top
    unplotted: list[str]  # arms that have no such value


class TrendPoint(NamedTuple):
    point: Point
    place: Place
    since: Place | None  # the arm's previous point
    is_comparable: bool  # the previous point has the same tasks
    is_a_new_build: bool  # the previous point has another


class Trends(NamedTuple):
    axis: Axis
    arms: list[tuple[Entry, list[TrendPoint]]]
    versions: list[tuple[float, str | None]]  # where each begins, and its label if there is room
    first_at: str
    last_at: str
    unplotted: int  # older episodes


def _place(x: float, found: Figures, axis: Axis) -> Place:
    values = (found["mean_score"] or 0, *(found["score_interval"] or (0, 0)))
    return Place(round(x, 2), *(round(100 - axis.at(value), 2) for value in values))


def scatter(entries: Sequence[Entry], value: Callable[[Entry], float | None]) -> Scatter | None:
    known = [(n, entry, amount) for n, entry in enumerate(entries, 1) if (amount := value(entry)) is not None]
    if not (top := 1.08 * max((amount for _, _, amount in known), default=0)):
        return None
    axis = axis_of_means(entries)
    dots = [
        (number, entry, _place(100 * amount / top, entry, axis)) for number, entry, amount in reversed(known)
    ]
    return Scatter(top, axis, dots, [entry["arm"] for entry in entries if value(entry) is None])


def trends(entries: Sequence[Entry]) -> Trends | None:
    """Returns each arm's pass rate or score over the latest episodes, evenly spaced on a shared axis."""
    points = {point["episode"]: point for entry in entries for point in entry["trend"]}
    episodes = sorted(points.values(), key=lambda point: point["at"])[-MAX_EPISODES:]
    if len(episodes) < 2:
        return None
    width = 100 / len(episodes)
    x_by_episode = {point["episode"]: (number + 0.5) * width for number, point in enumerate(episodes)}
    versions: list[tuple[float, str | None]] = []
    labelled = -100.0
    for number, point in enumerate(episodes):
        if not number or point["label"] != episodes[number - 1]["label"]:
            has_room = (x := number * width) - labelled >= 100 / _MAX_VERSION_LABELS - 0.01
            labelled = x if has_room else labelled
            versions.append((round(x, 2), "@" + point["label"].rpartition("@")[2] if has_room else None))
    axis = axis_of_means(
        point for entry in entries for point in entry["trend"] if point["episode"] in x_by_episode
    )
    arms = [(entry, line) for entry in entries if (line := _trend_points(entry, x_by_episode, axis))]
    return Trends(axis, arms, versions, episodes[0]["at"], episodes[-1]["at"], len(points) - len(episodes))


def _trend_points(entry: Entry, x_by_episode: dict[str, float], axis: Axis) -> list[TrendPoint]:
    line: list[TrendPoint] = []
    for point in entry["trend"]:
        if point["episode"] in x_by_episode:
            last = line[-1] if line else None
            is_comparable = bool(last and last.point["task_set"] == point["task_set"])
            line.append(
                TrendPoint(
                    point,
                    _place(x_by_episode[point["episode"]], point, axis),
                    last.place if last else None,
                    is_comparable,
                    bool(last and last.point["build"] != point["build"]),
                )
            )
    return line
