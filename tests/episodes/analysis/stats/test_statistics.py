import itertools
import math
import random
from fractions import Fraction

import pytest
from scipy import stats

from episodes.analysis.stats import comparisons, paired, rates
from episodes.analysis.stats.comparisons import Sample


def test_rates_agree_with_scipy_and_with_counting():
    for passes, total in ((0, 5), (3, 10), (7, 7)):
        assert rates.wilson(passes, total) == pytest.approx(
            list(stats.binomtest(passes, total).proportion_ci(method="wilson"))
        )
    assert (rates.pass_at(2, 2, 4), rates.pass_all(2, 2, 4)) == pytest.approx((5 / 6, 1 / 6))
    assert paired.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_under_five_runs_make_no_claim():
    rows = comparisons.compare({"a": {"t": Sample(0, 4)}, "b": {"t": Sample(4, 4)}}, [("a", "b")])
    assert (
        rows[0]["fisher_p"] < 0.05
        and [(row["enough_runs"], row["differs"]) for row in rows] == [(False, [])] * 2
    )


def over_tasks(pairs):
    """The row over all tasks, for a baseline's and an arm's sample of each."""
    samples = {
        name: {str(task): pair[side] for task, pair in enumerate(pairs)} for side, name in enumerate("ab")
    }
    return next(
        row for row in comparisons.compare(samples, [("a", "b")], intervals=False) if row["task"] is None
    )


def paired_p(passes, runs=5):
    return over_tasks([(Sample(base, runs), Sample(arm, runs)) for base, arm in passes])["paired_p"]


def by_enumeration(differences):
    """The share of all ways to sign the differences whose sum is as far from zero as theirs, in whole numbers."""
    sums = [sum(signed) for signed in itertools.product(*((d, -d) for d in differences))]
    return Fraction(sum(abs(total) >= abs(sum(differences)) for total in sums), len(sums))


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ([(0, 5)] * 7, 2 / 128),  # only all plus and all minus reach 35
        ([(5, 0)] * 7, 2 / 128),
        ([(1, 2)] * 6 + [(2, 1)], 16 / 128),  # at most one sign differs from the rest: 2 * (1 + 7)
        ([(0, 1), (0, 2), (0, 3)], 2 / 8),
        ([(1, 0), (0, 2), (0, 3)], 4 / 8),  # of 6, 4, 2, 0, 0, -2, -4, -6, four reach 4
        ([(0, 1), (0, 2), (0, 3), (4, 4), (0, 0)], 2 / 8),  # ties change nothing
        ([(0, 3), (3, 0)], 1),
        ([(2, 2), (0, 5)], 1),
        ([(0, 5)], None),
    ],
)
def test_paired_p_equals_what_is_worked_out_on_paper(passes, expected):
    assert paired_p(passes) == pytest.approx(expected)


@pytest.mark.parametrize("runs", [3, 5, 10])
def test_paired_p_equals_an_exact_enumeration_of_signs(runs):
    chance = random.Random(runs)
    for _ in range(40):
        passes = [(chance.randint(0, runs), chance.randint(0, runs)) for _ in range(chance.randint(2, 10))]
        exact = by_enumeration([arm - base for base, arm in passes])
        if exact < 1:  # the next test has the other case
            assert paired_p(passes, runs) == pytest.approx(float(exact)), passes


def test_paired_p_is_1_when_the_differences_cancel():
    assert paired_p([(0, 1), (2, 3), (2, 1), (1, 0)], runs=3) == 1


def test_paired_p_stays_exact_with_many_tasks():
    exact = 2 * sum(math.comb(200, losses) for losses in range(81)) / 2**200
    assert paired_p([(0, 5)] * 120 + [(5, 0)] * 80) == pytest.approx(exact)


def test_paired_tokens_p_flips_the_signs_of_log_ratios():
    tokens = [(1000, 500), (10, 40), (100, 800)]  # in doublings: -1, 2, 3
    pairs = [(Sample(1, 1, (base,)), Sample(1, 1, (arm,))) for base, arm in tokens]
    assert over_tasks(pairs)["paired_tokens_p"] == pytest.approx(4 / 8)


def test_the_two_families_of_tests_share_the_five_percent():
    row = over_tasks([(Sample(0, 5), Sample(5, 5))] * 7)
    assert (row["holm_p"], row["differs"]) == (pytest.approx(2 * 2 / 128), ["pass_rate"])


def seven_tasks_that_all_gain(tasks=7):
    return [(Sample(1, 8, (100 + n,)), Sample(8, 8, (200 + n,) * 8)) for n in range(tasks)]


def test_a_test_that_holms_correction_leaves_no_chance_says_how_many_tasks_it_would_take():
    row = over_tasks(seven_tasks_that_all_gain())
    assert (row["baseline_passes"], row["arm_passes"], row["arm_runs"]) == (7, 56, 56)
    assert (row["finding"], row["enough_tasks"]) == ("too few tasks to tell: it takes 8", False)
    assert over_tasks(seven_tasks_that_all_gain(row["tasks_needed"]))["differs"] == ["pass_rate", "tokens"]


@pytest.mark.parametrize("arms", [2, 3, 6])
@pytest.mark.parametrize("runs", [1, 5])
def test_the_number_of_tasks_that_it_would_take_is_just_enough(arms, runs):
    def row(tasks):
        samples = {str(a): {str(t): Sample(runs * bool(a), runs) for t in range(tasks)} for a in range(arms)}
        rows = comparisons.compare(samples, [("0", str(a)) for a in range(1, arms)], intervals=False)
        return rows[-1]

    needed = row(2)["tasks_needed"]
    assert row(needed - 1)["finding"] == f"too few tasks to tell: it takes {needed}"
    assert row(needed)["finding"] == "passes more"


def test_one_task_among_many_says_when_its_runs_are_too_few():
    samples = {arm: {str(t): Sample(5 * (arm == "b"), 5) for t in range(20)} for arm in "ab"}
    row = comparisons.compare(samples, [("a", "b")], intervals=False)[0]
    assert (row["differs"], row["finding"]) == ([], "too few runs to tell: it takes 7 runs an arm")


@pytest.mark.parametrize("runs", [1, 5, 8])
def test_more_attempts_never_blunt_a_gate_or_turn_too_few_tasks_into_no_difference(runs):
    def finding(broken, **options):
        samples = {
            a: {str(t): Sample(0 if a == "b" and t < broken else runs, runs) for t in range(10)} for a in "ab"
        }
        return comparisons.compare(samples, [("a", "b")], intervals=False, **options)[-1]["finding"]

    assert finding(5, is_for_a_gate=True) == "passes less"
    assert finding(4, is_for_a_gate=True) == "too few tasks to tell: it takes 13"
    assert finding(6) == ("passes less" if runs == 1 else "too few tasks to tell: it takes 12")
    assert finding(1) == "no difference shown"


def test_a_gate_tests_one_side_and_its_interval_agrees():
    moves = [(1, 0)] * 11 + [(0, 1)] * 3 + [(1, 1)] * 6
    samples = {
        name: {str(t): Sample(move[side], 1) for t, move in enumerate(moves)}
        for side, name in enumerate("ab")
    }
    gate, report = (
        comparisons.compare(samples, [("a", "b")], is_for_a_gate=each)[-1] for each in (True, False)
    )
    one_sided = stats.binomtest(11, 14, alternative="greater").pvalue
    assert (gate["conclusion"], gate["paired_p"]) == ("passes_less", pytest.approx(one_sided))
    assert (report["conclusion"], report["paired_p"]) == ("no_difference", pytest.approx(2 * one_sided))
    assert gate["rate_difference_ci"][1] < 0 <= report["rate_difference_ci"][1]


def test_the_interval_for_tasks_that_pass_or_fail_whole_is_clopper_and_pearsons():
    for passes, tasks in ((0, 10), (3, 11), (29, 30)):
        exact = stats.binomtest(passes, tasks).proportion_ci(method="exact")
        assert rates.over_tasks([1] * passes + [0] * (tasks - passes))["task_interval"] == pytest.approx(
            list(exact)
        )


def test_paired_p_on_scores_is_close_to_an_enumeration_of_signs_at_any_scale():
    chance = random.Random(8)
    for scale in (1e-30, 1, 1e90):
        scores = [
            (chance.lognormvariate(0, 1) * scale, chance.lognormvariate(0.7, 1) * scale) for _ in range(10)
        ]
        row = over_tasks([tuple(Sample(0, 1, scores=(score,)) for score in pair) for pair in scores])
        exact = by_enumeration([Fraction(arm) - Fraction(base) for base, arm in scores])
        assert row["paired_p"] == pytest.approx(float(exact), abs=0.005)


def test_scores_that_differ_only_by_rounding_are_tied():
    row = over_tasks([(Sample(0, 2, scores=(0.1, 0.2)), Sample(0, 2, scores=(0.15, 0.15)))] * 12)
    assert (row["paired_p"], row["score_difference"]) == (1, 0)
