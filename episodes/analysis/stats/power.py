"""Power analysis: finds the smallest difference in pass rate that a plan could detect, by simulation."""

from bisect import bisect_left
from collections.abc import Callable
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from episodes.analysis.stats import multiple_testing, paired
from episodes.records.plan import Plan, compared

POWER = 0.8
_EPISODES = 400  # simulated, for each difference that is tried
_SEED = 20_000_101
_MOST_STEPS = 8000  # tasks × attempts. A larger plan is simulated with fewer, which understates it.


class Detectable(TypedDict):
    """The smallest differences that are found with this power. None means that not even the largest is."""

    power: float
    # If whole tasks go from always failing to always passing, and the rest are toss-ups.
    difference: float | None
    even_difference: float | None  # if every task is a toss-up that gains the same
    tasks: int
    tasks_needed: int  # to find anything at all


type _Rates = Callable[[NDArray[np.float64], float], tuple[NDArray[np.float64], NDArray[np.float64]]]


def of_plan(plan: Plan) -> Detectable:
    """Returns what a plan could detect. One with a single arm is compared with another episode like it."""
    pairs = max(1, len(compared([agent["name"] for agent in plan["agents"]], plan["conditions"])))
    has_tokens = any(agent["provider"] for agent in plan["agents"])
    shares = 2 if plan["attempts"] >= multiple_testing.ENOUGH_RUNS else 1
    return detectable(len(plan["tasks"]), plan["attempts"], pairs * (2 if has_tokens else 1) * shares)


def detectable(tasks: int, attempts: int, tests: int) -> Detectable:
    """Returns the smallest detectable differences. `tests` is how many tests share the 5%."""
    needed, simulated = multiple_testing.tasks_needed(tests), min(tasks, _MOST_STEPS // 4)
    runs = min(attempts, _MOST_STEPS // simulated)

    def smallest(rates: _Rates) -> float | None:
        def is_found(percent: int) -> bool:
            return _share_found(rates, percent / 100, simulated, runs, paired.ALPHA / tests) >= POWER

        return bisect_left(range(100), True, key=is_found) / 100 if tasks >= needed else None

    return {
        "power": POWER,
        "difference": smallest(_whole_tasks),
        "even_difference": smallest(_evenly),
        "tasks": tasks,
        "tasks_needed": needed,
    }


def _whole_tasks(
    draws: NDArray[np.float64], difference: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.where(draws < difference, 0.0, 0.5), np.where(draws < difference, 1.0, 0.5)


def _evenly(draws: NDArray[np.float64], difference: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.full_like(draws, (1 - difference) / 2), np.full_like(draws, (1 + difference) / 2)


def _share_found(rates: _Rates, difference: float, tasks: int, runs: int, level: float) -> float:
    chance = np.random.default_rng(_SEED)
    base, arm = rates(chance.random((_EPISODES, tasks)), difference)
    differences = chance.binomial(runs, arm) - chance.binomial(runs, base)
    return sum(paired.sign_flip(episode) <= level for episode in differences.tolist()) / _EPISODES
