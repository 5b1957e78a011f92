"""Seeded simulations of whole reports, which hold the correction for many tests to its promise."""

import math
import random
from statistics import fmean

import pytest

from episodes.analysis.stats import comparisons, multiple_testing, paired, power, rates
from episodes.analysis.stats.comparisons import Sample
from episodes.analysis.stats.paired import Results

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
            (Results.of_passes(draw(base_runs, ease), base_runs), Results.of_passes(draw(runs, ease), runs))
            for _ in range(chance.randint(8, 20))
        ]
        for _ in range(600)
    ]
    assert sum(paired.p_value(tasks) <= 0.05 for tasks in episodes) <= 0.05 * len(episodes)


def passes(shape):
    def ease(chance):
        return chance.betavariate(*shape)

    return ease, lambda chance, level: float(chance.random() < level), shape[0] / sum(shape)


def skewed(sigma, crashes=0.0):
    def level(chance):
        return chance.lognormvariate(0, sigma)

    def run(chance, level):
        return level * chance.expovariate(1) * (chance.random() >= crashes)

    return level, run, math.exp(sigma**2 / 2) * (1 - crashes)


# Each kind draws a task's level, and a run at that level. The last is the mean over all tasks like them.
KINDS = {
    "middling": passes((2, 2)),
    "all or nothing": passes((0.1, 0.1)),
    "saturated": passes((0.45, 0.05)),
    "nearly all pass": passes((0.97, 0.03)),
    "nearly all fail": passes((0.02, 0.2)),
    "skewed": skewed(1),
    "very skewed": skewed(1.25, crashes=0.2),
}


def sample(values, kind):
    scores = tuple(values) if "skewed" in kind else ()
    return Sample(sum(value >= 1 for value in values), len(values), scores=scores)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("tasks", "runs"), [(10, 1), (10, 5), (30, 3), (100, 3)])
def test_the_interval_over_tasks_covers_the_mean_on_all_tasks_like_them(kind, tasks, runs):
    chance, (level, run, truth), covered = random.Random(2), KINDS[kind], 0
    for _ in range(600):
        levels = [level(chance) for _ in range(tasks)]
        means = [fmean(run(chance, each) for _ in range(runs)) for each in levels]
        low, high = rates.mean_score(means, are_shares="skewed" not in kind)["score_interval"]
        covered += low <= truth <= high
    assert covered / 600 >= 0.93


def simulated(kind, tasks, runs, broken, is_for_a_gate, count):
    """Yields rows over all tasks. Arm `b` is `a`, but scores 0 on a share of all tasks."""
    chance, (level, run, _) = random.Random(4), KINDS[kind]
    for _ in range(count):
        samples = {"a": {}, "b": {}}
        for task in map(str, range(tasks)):
            own, works = level(chance), chance.random() >= broken
            samples["a"][task] = sample([run(chance, own) for _ in range(runs)], kind)
            samples["b"][task] = sample([run(chance, own) * works for _ in range(runs)], kind)
        yield comparisons.compare(samples, [("a", "b")], False, is_for_a_gate)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["saturated", "very skewed"])
@pytest.mark.parametrize("is_for_a_gate", [False, True])
@pytest.mark.parametrize("broken", [0, 0.25])
def test_a_difference_is_seldom_false_and_its_interval_covers_it_and_agrees(kind, is_for_a_gate, broken):
    rows = [
        row
        for size in ((10, 1), (10, 3), (20, 1))
        for row in simulated(kind, *size, broken, is_for_a_gate, 300)
    ]
    bounds = [row.get("score_difference_ci", row["rate_difference_ci"]) for row in rows]
    found = [multiple_testing.DIRECTIONS.get(row["conclusion"], 0) for row in rows]
    assert found == [(low > 0) - (high < 0) for low, high in bounds]
    assert fmean(low <= -broken * KINDS[kind][2] <= high for low, high in bounds) >= 0.93
    if not broken:
        # 5%, and what 900 draws may add to it by chance. Only a loss fails a gate.
        assert fmean(each == -1 if is_for_a_gate else each != 0 for each in found) <= 0.06


@pytest.mark.slow
def test_scores_from_unequal_runs_hold_the_level_too():
    chance, found = random.Random(5), 0
    for _ in range(300):
        tasks = [
            tuple(Results(tuple(chance.lognormvariate(0, 1.5) for _ in range(n))) for n in (8, 1))
            for _ in range(15)
        ]
        found += paired.p_value(tasks) <= 0.05
    assert found <= 15


@pytest.mark.parametrize(("tasks", "runs"), [(20, 3), (60, 1), (30, 4)])
def test_the_difference_that_a_plan_could_detect_is_found_four_times_in_five(tasks, runs):
    stated, chance = power.detectable(tasks, runs, tests=1), random.Random(3)

    def share_found(task_rates):
        found = 0
        for _ in range(500):
            drawn = [[chance.binomialvariate(runs, rate) for rate in task_rates()] for _ in range(tasks)]
            counts = [(Results.of_passes(base, runs), Results.of_passes(arm, runs)) for base, arm in drawn]
            differences = [paired.difference(*task) for task in counts]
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
