"""Seeded simulations of whole reports, which hold the correction for many tests to its promise."""

import random

import pytest

from episodes.analysis.stats import comparisons, multiple_testing, paired, power, rates
from episodes.analysis.stats.comparisons import Sample
from episodes.analysis.stats.paired import Counts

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


@pytest.mark.slow
def test_equal_arms_are_called_different_in_at_most_one_report_in_twenty():
    assert findings(REPORTS) <= ONE_IN_TWENTY


@pytest.mark.slow
def test_the_same_simulation_fails_without_the_correction(monkeypatch):
    monkeypatch.setattr(multiple_testing, "holm", list)
    assert findings(REPORTS // 2) > ONE_IN_TWENTY  # half of the reports already use up the allowance


def test_a_real_difference_is_still_found():
    assert findings(20, effect=0.7) >= 18


@pytest.mark.parametrize(("base_runs", "runs"), [(3, 3), (10, 1), (2, 9)])
@pytest.mark.parametrize("ease", [0.1, 0.5, 0.9])
def test_the_paired_test_holds_its_level_however_unequal_the_runs(base_runs, runs, ease):
    chance, draw = (source := random.Random(1)), source.binomialvariate
    episodes = [
        [
            Counts(draw(base_runs, ease), base_runs, draw(runs, ease), runs)
            for _ in range(chance.randint(8, 20))
        ]
        for _ in range(600)
    ]
    assert sum(paired.p_value(tasks) <= 0.05 for tasks in episodes) <= 0.05 * len(episodes)


@pytest.mark.parametrize("shape", [(0.1, 0.1), (0.5, 0.5), (0.6, 0.3), (2, 2)])
@pytest.mark.parametrize(("tasks", "runs"), [(10, 10), (30, 5), (100, 3)])
def test_the_interval_over_tasks_covers_the_rate_on_all_tasks_like_them(shape, tasks, runs):
    chance, truth, covered = random.Random(2), shape[0] / sum(shape), 0
    for _ in range(600):
        drawn = [chance.binomialvariate(runs, chance.betavariate(*shape)) / runs for _ in range(tasks)]
        low, high = rates.over_tasks(drawn)["task_interval"]
        covered += low <= truth <= high
    assert 0.92 <= covered / 600 <= 0.985


@pytest.mark.parametrize(("tasks", "runs"), [(20, 3), (60, 1), (30, 4)])
def test_the_difference_that_a_plan_could_detect_is_found_four_times_in_five(tasks, runs):
    stated, chance = power.detectable(tasks, runs, tests=1), random.Random(3)

    def share_found(task_rates):
        found = 0
        for _ in range(500):
            drawn = [[chance.binomialvariate(runs, rate) for rate in task_rates()] for _ in range(tasks)]
            counts = [Counts(base, runs, arm, runs) for base, arm in drawn]
            differences = [task.difference for task in counts]
            test = multiple_testing.over_tasks(
                paired.p_value(counts), differences, tasks, (tasks * runs,) * 2
            )
            multiple_testing.correct([test])
            found += test.found
        return found / 500

    def whole_tasks():
        return (0, 1) if chance.random() < stated["difference"] else (0.5, 0.5)

    even = stated["even_difference"]
    assert 0.74 <= share_found(whole_tasks) <= 0.88
    assert 0.74 <= share_found(lambda: (0.5 - even / 2, 0.5 + even / 2)) <= 0.88
