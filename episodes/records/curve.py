"""A run's curve: how its work would have been graded after each turn that changed it. It changes no score."""

from typing import NotRequired, TypedDict


class PointCheck(TypedDict):
    name: str
    passed: bool
    tests_passed: int | None
    tests_failed: int | None


class Point(TypedDict):
    turn: int  # from 1
    outcome: str
    score: float | None
    checks: list[PointCheck]
    step: str  # the key of the turn's event in the transcript


class Spent(TypedDict):
    turns: int
    tokens: int | None
    cost_usd: float | None
    time_ms: int


class Curve(TypedDict):
    turns: int  # in the whole run
    points: list[Point]
    solved_at: int | None  # the first turn after which it passed
    broken_at: int | None  # the first later turn after which it didn't
    spent_after_solved: Spent | None
    diverged_at: int | None  # the turn from which the replay is not the run; no point is from there on
    divergence: str | None  # what differed


class KeptCurve(TypedDict):
    checked_by: str  # the version whose checks graded the points
    curve_doc: NotRequired[str]  # a Curve. This and the next are withheld as the checks' output is
    points_tree: NotRequired[str]  # the workspace at each point, in a folder named for its turn


class ForkPoint(TypedDict):
    """Where an episode of forks leaves its parent."""

    parent: str  # a run
    turn: int  # the last that is replayed
