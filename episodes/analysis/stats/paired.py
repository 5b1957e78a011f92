"""An exact paired test of two arms' pass rates with the task as the unit, and Holm's correction."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
_STEPS = 32_768  # shared among the tasks. Differences that need finer ones are rounded, which keeps the test valid.


class Counts(NamedTuple):
    """Two arms' scored runs of one task."""

    base_passes: int
    base_runs: int
    passes: int
    runs: int

    @property
    def difference(self) -> float:
        return self.passes / self.runs - self.base_passes / self.base_runs


def p_value(tasks: Sequence[Counts]) -> float | None:
    """Returns the two-sided p-value for the sum of the tasks' differences in pass rate.

    If the arms don't differ, each difference was as likely to have the other sign. That holds only where both
    have equally many runs: one run beats the mean of ten on most easy tasks. So with unequal runs, a finding must
    also hold under a permutation test of each task's runs between the arms.
    """
    if len(tasks) < 2:
        return None
    exact = math.lcm(*{runs for task in tasks for runs in (task.base_runs, task.runs)})
    scale = min(exact, max(1, _STEPS // len(tasks)))
    p = sign_flip([round(task.difference * scale) for task in tasks])
    if p <= ALPHA and any(task.runs != task.base_runs for task in tasks):
        return max(p, _permutation_p_value(tasks, min(scale, max(8, _STEPS // 8 // len(tasks)))))
    return p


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


def _permutation_p_value(tasks: Sequence[Counts], scale: int) -> float:
    length = _length(scale * len(tasks))
    spectrum: NDArray[np.complex128] = np.ones(length // 2 + 1, complex)
    margins = Counter((task.base_passes + task.passes, task.base_runs, task.runs) for task in tasks)
    for (total, base_runs, runs), count in margins.items():
        chances = np.zeros(length)
        for passes in range(max(0, total - base_runs), min(runs, total) + 1):
            ways = math.comb(runs, passes) * math.comb(base_runs, total - passes)
            step = round(Counts(total - passes, base_runs, passes, runs).difference * scale)
            chances[step] += ways / math.comb(base_runs + runs, total)
        spectrum *= np.fft.rfft(chances) ** count
    chances = np.fft.fftshift(np.fft.irfft(spectrum, length))
    at = length // 2 + sum(round(task.difference * scale) for task in tasks)
    return _rounded(2 * min(chances[: at + 1].sum(), chances[at:].sum()))


def _length(reach: int) -> int:
    """Returns a length for Fourier transforms that has room for every sum from -reach to reach."""
    return 2 << reach.bit_length()


def _rounded(p: float) -> float:
    """Rounds away the transform's noise, so that a report is the same on every machine."""
    return min(1.0, max(1e-12, round(float(p), 12)))


def tasks_needed(tests: int) -> int:
    """Returns the fewest tasks on which one of so many tests that share ALPHA could find anything."""
    return math.ceil(1 + math.log2(tests / ALPHA))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted
