"""Significance tests and intervals for one arm against another, on pass rates or scores, and on tokens."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats

from episodes.analysis.report_types import Comparison, Contrast, ScoreContrast, difference_of
from episodes.analysis.stats import intervals as task_intervals
from episodes.analysis.stats import multiple_testing, paired
from episodes.analysis.stats.multiple_testing import DIRECTIONS, ENOUGH_RUNS, Test
from episodes.analysis.stats.paired import Results


@dataclass(frozen=True)
class Sample:
    """One arm's scored runs of one task."""

    passes: int = 0
    scored: int = 0
    tokens: tuple[int, ...] = ()  # of the passing runs, sorted
    scores: tuple[float, ...] = ()  # of every run, and only where scores lead

    @functools.cached_property
    def results(self) -> Results:
        """What the arms are tested on."""
        return Results(self.scores) if self.scores else Results.of_passes(self.passes, self.scored)


class _Question(NamedTuple):
    """What is asked of every pair of arms."""

    intervals: bool  # for token ratios, which are slow
    has_scores: bool
    are_shares: bool
    is_one_sided: bool


class _Tested(NamedTuple):
    contrast: Contrast
    results: Test
    tokens: Test | None


def _resampling() -> dict[str, Any]:
    """Returns SciPy's options for drawing the same resamples every time."""
    return {"n_resamples": paired.DRAWS, "batch": 1000, "rng": np.random.default_rng(paired.SEED)}


def _interval(statistic: Any, *data: Sequence[float], by_task: bool = False) -> list[float] | None:
    if min(map(len, data)) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):  # about runs that all used the same tokens
        bounds = stats.bootstrap(
            data, statistic, paired=by_task, method="percentile", **_resampling()
        ).confidence_interval
    return [float(bounds.low), float(bounds.high)]


def _ratio(base: Any, arm: Any, axis: int = -1) -> Any:
    return np.mean(arm, axis=axis) / np.mean(base, axis=axis)


@functools.lru_cache(4096)
def _fisher(base_passes: int, base_runs: int, passes: int, runs: int) -> float:
    return float(stats.fisher_exact([[base_passes, base_runs - base_passes], [passes, runs - passes]]).pvalue)


def on_task(base: Sample, arm: Sample, intervals: bool = True) -> Contrast:
    row: Contrast = {
        "baseline_passes": base.passes,
        "baseline_runs": base.scored,
        "arm_passes": arm.passes,
        "arm_runs": arm.scored,
        "enough_runs": min(base.scored, arm.scored) >= ENOUGH_RUNS,
        "rate_difference": arm.passes / arm.scored - base.passes / base.scored
        if base.scored and arm.scored
        else None,
        "fisher_p": _fisher(base.passes, base.scored, arm.passes, arm.scored)
        if base.scored and arm.scored
        else None,
        "mann_whitney_u": None,
        "mann_whitney_p": None,
        "token_ratio": None,
        "token_ratio_ci": None,
        "variance_reduction": None,
    }
    if base.tokens and arm.tokens:
        u, p = stats.mannwhitneyu(base.tokens, arm.tokens)
        spread = [
            float(stats.variation(side.tokens, ddof=1)) if len(side.tokens) > 1 else None
            for side in (base, arm)
        ]
        row |= {
            "mann_whitney_u": float(u),
            "mann_whitney_p": float(np.nan_to_num(p, nan=1)),
            "token_ratio": float(_ratio(base.tokens, arm.tokens)),
        }
        row["token_ratio_ci"] = _interval(_ratio, base.tokens, arm.tokens) if intervals else None
        row["variance_reduction"] = 1 - spread[1] / spread[0] if spread[0] and spread[1] is not None else None
    return row


def _sign_flip(differences: list[float]) -> float | None:
    """Returns the p-value of a paired test over tasks, for differences that are any real numbers."""
    if len(differences) < 2:
        return None
    moved = [difference for difference in differences if difference]
    if len(moved) < 2 or abs(sum(moved)) < 1e-9:  # SciPy's tolerance for ties is relative, and fails at 0
        return 1.0
    return float(stats.permutation_test([moved], np.mean, permutation_type="samples", **_resampling()).pvalue)


def _scores(pairs: Sequence[paired.Pair]) -> ScoreContrast:
    if not pairs:
        return {"baseline_score": None, "arm_score": None, "score_difference": None}
    return {
        "baseline_score": fmean(base.mean for base, _ in pairs),
        "arm_score": fmean(arm.mean for _, arm in pairs),
        "score_difference": fmean(paired.difference(*pair) for pair in pairs),
    }


def _difference_interval(means: Sequence[tuple[float, float]], are_shares: bool = True) -> list[float] | None:
    return task_intervals.of_difference(means, are_shares) if len(means) > 1 else None


def _over_tasks(pairs: list[tuple[Sample, Sample]], asked: _Question) -> _Tested:
    """Compares two arms with the task as the unit, as its runs are correlated. Pooled tests only inform."""
    pairs = [(base, arm) for base, arm in pairs if base.scored and arm.scored]
    pooled = [
        Sample(
            sum(p[side].passes for p in pairs),
            sum(p[side].scored for p in pairs),
            tuple(sorted(t for p in pairs for t in p[side].tokens)),
        )
        for side in (0, 1)
    ]
    row = on_task(pooled[0], pooled[1], asked.intervals and len(pairs) == 1)
    results = [(base.results, arm.results) for base, arm in pairs]
    rates = [(base.passes / base.scored, arm.passes / arm.scored) for base, arm in pairs]
    means = [
        (float(np.mean(base.tokens)), float(np.mean(arm.tokens)))
        for base, arm in pairs
        if base.tokens and arm.tokens
    ]
    log_ratios = [float(np.log(b / a)) for a, b in means]
    row |= {
        "tasks": len(pairs),
        "paired_p": paired.p_value(results),
        "paired_tokens_p": _sign_flip(log_ratios),
        "rate_difference_ci": _difference_interval(rates),
    }
    if asked.has_scores:
        interval = _difference_interval([(base.mean, arm.mean) for base, arm in results], asked.are_shares)
        row |= {**_scores(results), "score_difference_ci": interval}
    if len(pairs) > 1:
        sides = [[pair[side] for pair in means] for side in (0, 1)]
        row |= {
            "rate_difference": fmean(arm - base for base, arm in rates),
            "token_ratio": float(_ratio(sides[0], sides[1])) if means else None,
        }
        row |= {
            "token_ratio_ci": _interval(_ratio, *sides, by_task=True) if asked.intervals else None,
            "variance_reduction": None,
        }
    runs = (pooled[0].scored, pooled[1].scored)
    differences = [paired.difference(*task) for task in results]
    test = multiple_testing.over_tasks(row["paired_p"], differences, len(pairs), runs, asked.is_one_sided)
    return _Tested(
        row | {"paired_p": test.p} if test.tails == 1 else row,
        test,
        multiple_testing.over_tasks(row["paired_tokens_p"], log_ratios, len(pairs), runs) if means else None,
    )


def _one_task(base: Sample, arm: Sample, asked: _Question) -> _Tested:
    row, runs = on_task(base, arm, asked.intervals), (base.scored, arm.scored)
    p = row["fisher_p"]
    if asked.has_scores:
        both = [(base.results, arm.results)] if min(runs) else []
        p = paired.shuffled_p_value(both) if min(runs) >= ENOUGH_RUNS else None
        row |= {**_scores(both), "score_p": p}
    is_mixed = len({*base.results.values, *arm.results.values}) > 1
    tokens = (
        None if row["mann_whitney_p"] is None else Test(row["mann_whitney_p"], None, runs, could_find=True)
    )
    return _Tested(row, Test(p, None, runs, could_find=is_mixed), tokens)


def compare(
    samples: Mapping[str, Mapping[str, Sample]],
    pairs: Sequence[tuple[str, str]],
    intervals: bool = True,
    is_for_a_gate: bool = False,
) -> list[Comparison]:
    """Compares each pair of arms on each task and over all. `samples` is by arm, then by task. With enough
    tasks, a gate gives the whole 5% to a loss over all tasks, and claims nothing about one task or tokens."""
    tasks = sorted({task for by_task in samples.values() for task in by_task})
    scores = [score for by_task in samples.values() for sample in by_task.values() for score in sample.scores]
    asked = _Question(intervals, bool(scores), all(0 <= score <= 1 for score in scores), is_for_a_gate)
    found: dict[tuple[str, str, str | None], _Tested] = {}
    for baseline, arm in pairs:
        sides = [(samples[baseline].get(task, Sample()), samples[arm].get(task, Sample())) for task in tasks]
        for task, side in zip(tasks, sides, strict=True):
            found[baseline, arm, task] = _one_task(*side, asked)
        found[baseline, arm, None] = _over_tasks(sides, asked)
    overall = [each.results for (_, _, task), each in found.items() if task is None]
    if is_for_a_gate and any(test.is_large_enough for test in overall):
        multiple_testing.correct(overall)
        return [_row(*names, tested, is_tested=names[2] is None) for names, tested in found.items()]
    multiple_testing.correct(
        [test for each in found.values() for test in (each.results, each.tokens) if test]
    )
    return [_row(*names, tested) for names, tested in found.items()]


def _row(baseline: str, arm: str, task: str | None, tested: _Tested, is_tested: bool = True) -> Comparison:
    contrast, results, tokens = tested
    has_scores = "score_difference" in contrast
    tests = (("score" if has_scores else "pass_rate", results), ("tokens", tokens))
    differs = [what for what, test in tests if test and test.found]
    difference = difference_of(contrast)
    conclusion = multiple_testing.conclude(results, difference, has_scores) if is_tested else "not_tested"
    if task is None:
        contrast = contrast | {"enough_tasks": results.needed is None}
        key: Literal["score_difference_ci", "rate_difference_ci"]
        key = "score_difference_ci" if has_scores else "rate_difference_ci"
        if bounds := contrast[key]:
            contrast[key] = task_intervals.agreeing(bounds, DIRECTIONS.get(conclusion, 0))
    return {
        "task": task,
        "baseline": baseline,
        "arm": arm,
        **contrast,
        "holm_p": results.corrected,
        "holm_tokens_p": tokens.corrected if tokens else None,
        "differs": differs,
        "conclusion": conclusion,
        "finding": multiple_testing.describe(conclusion, results.needed, "tokens" in differs),
        "tasks_needed": results.needed if task is None else None,
        "runs_needed": None if task is None else results.needed,
    }
