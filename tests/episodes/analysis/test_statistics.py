import random

import pytest
from scipy import stats

from episodes.analysis import comparisons, rates
from episodes.analysis.comparisons import Sample


def test_rates_agree_with_scipy_and_with_counting():
    for passes, total in ((0, 5), (3, 10), (7, 7)):
        assert rates.wilson(passes, total) == pytest.approx(
            list(stats.binomtest(passes, total).proportion_ci(method="wilson"))
        )
    assert (rates.pass_at(2, 2, 4), rates.pass_all(2, 2, 4)) == pytest.approx((5 / 6, 1 / 6))
    assert comparisons.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def simulated(chance, effect):
    samples = {"a": {}, "b": {}}
    for task in range(7):
        ease, scale = chance.uniform(0.5, 1), chance.uniform(7, 12)
        for arm, shift in (("a", 0), ("b", effect)):
            tokens = sorted(
                int(chance.lognormvariate(scale + shift, 0.7)) for _ in range(8) if chance.random() < ease
            )
            samples[arm][str(task)] = Sample(len(tokens), 8, tuple(tokens))
    return any(row["differs"] for row in comparisons.compare(samples, [("a", "b")], intervals=False))


def test_equal_arms_are_called_different_in_at_most_one_report_in_twenty():
    chance = random.Random(6)
    assert sum(simulated(chance, 0) for _ in range(300)) <= 15
    assert sum(simulated(chance, 2) for _ in range(20)) >= 18


def test_under_five_runs_make_no_claim():
    rows = comparisons.compare({"a": {"t": Sample(0, 4)}, "b": {"t": Sample(4, 4)}}, [("a", "b")])
    assert (
        rows[0]["fisher_p"] < 0.05
        and [(row["enough_runs"], row["differs"]) for row in rows] == [(False, [])] * 2
    )
