"""A paired test of two arms' pass rates or scores with the task as the unit, and Holm's correction."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
DRAWS = 10_000
SEED = 20_000_101
_STEPS = 32_768  # shared among the tasks. Differences that need finer ones are rounded, which keeps the test valid.
_MOST_SHUFFLED = 10_000_000  # runs × draws


@dataclass(frozen=True)
class Results:
    """One arm's scored runs of one task: the score of each, or 1 for a pass and 0 otherwise."""

    values: tuple[float, ...]

    @classmethod
    def of_passes(cls, passes: int, runs: int) -> "Results":
        return cls((0,) * (runs - passes) + (1,) * passes)

    @cached_property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values)


type Pair = tuple[Results, Results]  # the baseline's and the arm's


def difference(base: Results, arm: Results) -> float:
    return 0.0 if math.isclose(base.mean, arm.mean, rel_tol=1e-12) else arm.mean - base.mean


def p_value(tasks: Sequence[Pair]) -> float | None:
    """Returns the two-sided p-value for the sum of the tasks' differences.

    If the arms don't differ, each difference was as likely to have the other sign. That holds only where both
    have equally many runs: one run beats the mean of ten on most easy tasks. So with unequal runs, a finding must
    also hold under a permutation test of each task's runs between the arms.
    """
    if len(tasks) < 2:
        return None
    exact = math.lcm(*{len(side.values) for task in tasks for side in task})
    p = sign_flip(_in_steps([difference(*task) for task in tasks], exact))
    if p > 2 * ALPHA or all(len(base.values) == len(arm.values) for base, arm in tasks):  # a gate halves it
        return p
    if all({*base.values, *arm.values} <= {0, 1} for base, arm in tasks):
        return max(p, _permutation_p_value(tasks, min(exact, max(8, _STEPS // 8 // len(tasks)))))
    return max(p, shuffled_p_value(tasks))


def _in_steps(differences: Sequence[float], exact: int) -> list[int]:
    """Returns whole numbers in proportion to the differences: exactly so if they are few enough 1 / `exact`s."""
    total = math.fsum(map(abs, differences))
    if exact <= _STEPS and total * exact <= _STEPS:
        steps = [round(each * exact) for each in differences]
        if all(math.isclose(each * exact, step) for each, step in zip(differences, steps, strict=True)):
            return steps
    sizes = (max(1, round(abs(each) / total * _STEPS)) if each else 0 for each in differences)
    return [size if each > 0 else -size for each, size in zip(differences, sizes, strict=True)]


def shuffled_p_value(tasks: Sequence[Pair]) -> float:
    """Returns the two-sided p-value of a permutation test of each task's scores between the arms, by sampling."""
    runs = sum(len(side.values) for task in tasks for side in task)
    draws, chance = min(DRAWS, max(DRAWS // 10, _MOST_SHUFFLED // runs)), np.random.default_rng(SEED)
    gains, noise = np.zeros(draws), 0.0
    for base, arm in tasks:
        both, split = sorted(base.values + arm.values), len(base.values)
        dealt = chance.permuted(np.tile(both, (draws, 1)), axis=1)
        gains += dealt[:, split:].mean(axis=1) - dealt[:, :split].mean(axis=1) - difference(base, arm)
        noise += 1e-11 * max(-both[0], both[-1])
    as_extreme = min(np.count_nonzero(gains >= -noise), np.count_nonzero(gains <= noise))
    return _rounded(2 * (as_extreme + 1) / (draws + 1))


def sign_flip(differences: Sequence[int]) -> float:
    """Returns the share of all ways to sign the differences whose sum is at least as far from zero."""
    if not (observed := abs(sum(differences))):
        return 1.0
    sizes = Counter(abs(difference) for difference in differences if difference)
    length = _length(sum(size * count for size, count in sizes.items()))
    cosines, frequencies = np.cos(2 * np.pi * np.arange(length) / length), np.arange(length // 2 + 1)
    spectrum = np.ones(len(frequencies))
    for size, count in sizes.items():
        spectrum *= cosines[size * frequencies & (length - 1)] ** count
    return _rounded(2 * np.fft.irfft(spectrum, length)[observed : length // 2].sum())


def _permutation_p_value(tasks: Sequence[Pair], scale: int) -> float:
    """The same test as `shuffled_p_value`, but exact, for passes."""
    length = _length(scale * len(tasks))
    spectrum: NDArray[np.complex128] = np.ones(length // 2 + 1, complex)
    margins = Counter(
        (round(sum(base.values + arm.values)), len(base.values), len(arm.values)) for base, arm in tasks
    )
    for (total, base_runs, runs), count in margins.items():
        chances = np.zeros(length)
        for passes in range(max(0, total - base_runs), min(runs, total) + 1):
            ways = math.comb(runs, passes) * math.comb(base_runs, total - passes)
            step = round((passes / runs - (total - passes) / base_runs) * scale)
            chances[step] += ways / math.comb(base_runs + runs, total)
        spectrum *= np.fft.rfft(chances) ** count
    chances = np.fft.fftshift(np.fft.irfft(spectrum, length))
    at = length // 2 + sum(round(difference(*task) * scale) for task in tasks)
    return _rounded(2 * min(chances[: at + 1].sum(), chances[at:].sum()))


def _length(reach: int) -> int:
    """Returns a length for Fourier transforms that has room for every sum from -reach to reach."""
    return 2 << reach.bit_length()


def _rounded(p: float) -> float:
    """Rounds away the transform's noise, so that a report is the same on every machine."""
    return min(1.0, max(1e-12, round(float(p), 12)))


def tasks_needed(tests: int, tails: int = 2) -> int:
    """Returns the fewest tasks on which one of so many tests that share ALPHA could find anything."""
    return math.ceil(math.log2(tails * tests / ALPHA))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted
