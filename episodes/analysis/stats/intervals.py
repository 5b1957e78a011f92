"""95% intervals for a mean over tasks: of pass rates, of scores, and of two arms' differences in either."""

from collections.abc import Sequence
from math import fsum

BARELY = 1e-9  # a bound that is known only to be on this side of 0
_TAIL = 0.025
_MOST_SKEW = 6


def of_mean(values: Sequence[float], are_shares: bool = True) -> list[float]:
    """Returns the interval for the mean on tasks like these. `are_shares` says that every run lies in 0 to 1."""
    if are_shares:
        return _between(values, 0, 1)
    reach = _reach(values) or 1
    return _between(values, -reach if min(values) < 0 else 0, reach)


def of_difference(pairs: Sequence[tuple[float, float]], are_shares: bool = True) -> list[float]:
    """Returns the interval for the mean of the second of each pair less the first."""
    differences = [arm - base for base, arm in pairs]
    largest = max(abs(value) for pair in pairs for value in pair)
    reach = 1 if are_shares else max(_reach(differences), largest)
    return _between(differences, -reach, reach)


def agreeing(bounds: list[float], direction: int) -> list[float]:
    """Returns a difference's interval, with 0 outside it just when a test has shown a `direction` of 1 or -1."""
    low, high = bounds
    if direction > 0:
        return [low if low > 0 else min(BARELY, high), high]
    if direction < 0:
        return [low, high if high < 0 else max(-BARELY, low)]
    return [min(low, 0.0), max(high, 0.0)]


def _reach(values: Sequence[float]) -> float:
    """Returns how far from 0 an unseen task may lie, for scores that have no known bound.
    It is at least twice as far as any seen, and further the more that one stands out."""
    sizes = [abs(value) for value in values]
    largest = max(sizes)
    return largest and largest * (1 + min(_MOST_SKEW, largest * len(sizes) / fsum(sizes)))


def _between(values: Sequence[float], lowest: float, highest: float) -> list[float]:
    """Gaffke's interval. Each end allows for one more task, as bad or as good as a task can be, so it holds even
    when nearly all tasks are alike. For values of 0 and 1 it is Clopper and Pearson's."""
    return [_quantile([*values, lowest], _TAIL), _quantile([*values, highest], 1 - _TAIL)]


def _quantile(values: Sequence[float], share: float) -> float:
    """Returns a quantile of the values' mean under uniformly random weights, from a beta with its two moments."""
    from scipy.special import betaincinv  # slow to import

    lowest, span = min(values), max(values) - min(values)
    if not span:
        return float(lowest)
    scaled = [(value - lowest) / span for value in values]
    mean = fsum(scaled) / len(scaled)
    variance = fsum((value - mean) ** 2 for value in scaled) / len(scaled) / (len(scaled) + 1)
    size = mean * (1 - mean) / variance - 1
    # Rounded, so that a report is the same on every machine.
    return lowest + span * round(float(betaincinv(mean * size, (1 - mean) * size, share)), 10)
