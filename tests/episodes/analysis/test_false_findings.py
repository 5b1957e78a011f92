"""Seeded simulations of whole reports, which hold the correction for many tests to its promise."""

import random

from episodes.analysis import comparisons
from episodes.analysis.comparisons import Sample

# With few runs the exact tests are so cautious that even a broken correction finds almost nothing.
REPORTS, TASKS, RUNS = 200, 8, 20
ONE_IN_TWENTY = REPORTS // 20


def has_a_finding(chance, effect):
    """Simulates one report, in which arm `b` uses e ** effect times the tokens of `a`."""
    samples = {"a": {}, "b": {}}
    for task in range(TASKS):
        ease, scale = chance.uniform(0.4, 0.9), chance.uniform(7, 12)
        for arm, shift in (("a", 0), ("b", effect)):
            passes = sum(chance.random() < ease for _ in range(RUNS))
            tokens = sorted(int(chance.lognormvariate(scale + shift, 0.7)) for _ in range(passes))
            samples[arm][str(task)] = Sample(passes, RUNS, tuple(tokens))
    return any(row["differs"] for row in comparisons.compare(samples, [("a", "b")], intervals=False))


def findings(reports, effect=0):
    chance = random.Random(6)
    return sum(has_a_finding(chance, effect) for _ in range(reports))


def test_equal_arms_are_called_different_in_at_most_one_report_in_twenty():
    assert findings(REPORTS) <= ONE_IN_TWENTY


def test_the_same_simulation_fails_without_the_correction(monkeypatch):
    monkeypatch.setattr(comparisons, "holm", list)
    assert findings(REPORTS // 2) > ONE_IN_TWENTY  # half of the reports already use up the allowance


def test_a_real_difference_is_still_found():
    assert findings(20, effect=0.7) >= 18
