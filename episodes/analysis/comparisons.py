"""Tests of one arm against another. Pure, and the same for the same runs in any order."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from episodes.analysis.figures import Comparison, Contrast

ENOUGH_RUNS = 5
ENOUGH_TASKS = 7  # with fewer, no sign-flip test can reach half of ALPHA
DRAWS = 10_000
ALPHA = 0.05
_SEED = 20_000_101


@dataclass(frozen=True)
class Sample:
    """One arm's scored runs of one task."""

    passes: int = 0
    scored: int = 0
    tokens: tuple[int, ...] = ()  # of the passing runs, sorted


def _resampling() -> dict[str, Any]:
    """Returns SciPy's options for drawing the same resamples every time."""
    return {"n_resamples": DRAWS, "batch": 1000, "rng": np.random.default_rng(_SEED)}


def _interval(statistic: Any, *data: Sequence[float], paired: bool = False) -> list[float] | None:
    if min(map(len, data)) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):  # about runs that all used the same tokens
        bounds = stats.bootstrap(
            data, statistic, paired=paired, method="percentile", **_resampling()
        ).confidence_interval
    return [float(bounds.low), float(bounds.high)]


def _ratio(base: Any, arm: Any, axis: int = -1) -> Any:
    return np.mean(arm, axis=axis) / np.mean(base, axis=axis)


def on_task(base: Sample, arm: Sample, intervals: bool = True) -> Contrast:
    table = [[side.passes, side.scored - side.passes] for side in (base, arm)]
    row: Contrast = {
        "baseline_passes": base.passes,
        "baseline_runs": base.scored,
        "arm_passes": arm.passes,
        "arm_runs": arm.scored,
        "enough_runs": min(base.scored, arm.scored) >= ENOUGH_RUNS,
        "rate_difference": arm.passes / arm.scored - base.passes / base.scored
        if base.scored and arm.scored
        else None,
        "fisher_p": float(stats.fisher_exact(table).pvalue) if base.scored and arm.scored else None,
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
    """Returns the p-value of a paired test over tasks.

    If the arms don't differ, each task's difference was as likely to have the other sign.
    """
    if len(differences) < 2:
        return None
    moved = [difference for difference in differences if difference]
    if len(moved) < 2 or abs(sum(moved)) < 1e-9:  # SciPy's tolerance for ties is relative, and fails at 0
        return 1.0
    return float(stats.permutation_test([moved], np.mean, permutation_type="samples", **_resampling()).pvalue)


def over_tasks(pairs: list[tuple[Sample, Sample]], intervals: bool = True) -> Contrast:
    """Runs of one task are alike, so the task is the unit. The pooled tests are given, but never make a claim."""
    pairs = [(base, arm) for base, arm in pairs if base.scored and arm.scored]
    pooled = [
        Sample(
            sum(p[side].passes for p in pairs),
            sum(p[side].scored for p in pairs),
            tuple(sorted(t for p in pairs for t in p[side].tokens)),
        )
        for side in (0, 1)
    ]
    row = on_task(pooled[0], pooled[1], intervals and len(pairs) == 1)
    differences = [arm.passes / arm.scored - base.passes / base.scored for base, arm in pairs]
    means = [
        (float(np.mean(base.tokens)), float(np.mean(arm.tokens)))
        for base, arm in pairs
        if base.tokens and arm.tokens
    ]
    row |= {
        "tasks": len(pairs),
        "enough_tasks": len(pairs) >= ENOUGH_TASKS,
        "paired_p": _sign_flip(differences),
        "paired_tokens_p": _sign_flip([float(np.log(b / a)) for a, b in means]),
    }
    row["rate_difference_ci"] = _interval(np.mean, differences) if intervals else None
    if len(pairs) > 1:
        sides = [[pair[side] for pair in means] for side in (0, 1)]
        row |= {
            "rate_difference": float(np.mean(differences)),
            "token_ratio": float(_ratio(sides[0], sides[1])) if means else None,
        }
        row |= {
            "token_ratio_ci": _interval(_ratio, *sides, paired=True) if intervals else None,
            "variance_reduction": None,
        }
    return row


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def compare(
    samples: Mapping[str, Mapping[str, Sample]], pairs: Sequence[tuple[str, str]], intervals: bool = True
) -> list[Comparison]:
    """Compares each pair of arms on each task and over all. `samples` is by arm, then by task."""
    tasks = sorted({task for by_task in samples.values() for task in by_task})
    rows: list[Comparison] = []
    for baseline, arm in pairs:
        sides = [(samples[baseline].get(task, Sample()), samples[arm].get(task, Sample())) for task in tasks]
        contrasts = [*(on_task(*side, intervals) for side in sides), over_tasks(sides, intervals)]
        rows += [
            {
                "task": task,
                "baseline": baseline,
                "arm": arm,
                **contrast,
                "holm_p": None,
                "holm_tokens_p": None,
                "differs": [],
            }
            for task, contrast in zip([*tasks, None], contrasts, strict=True)
        ]
    _correct(rows)
    return rows


def _tests(row: Comparison) -> dict[str, float]:
    """Returns the p-values of a row that count towards the correction, by what each is about.

    A test that could not come out small, however the runs were dealt to the arms, would only blunt the others.
    """
    if not row["enough_runs"] or row.get("enough_tasks") is False:
        return {}
    if row["task"] is None:
        p_values = {"pass_rate": row["paired_p"], "tokens": row["paired_tokens_p"]}
    else:
        mixed = 0 < row["baseline_passes"] + row["arm_passes"] < row["baseline_runs"] + row["arm_runs"]
        p_values = {"pass_rate": row["fisher_p"] if mixed else None, "tokens": row["mann_whitney_p"]}
    return {what: p for what, p in p_values.items() if p is not None}


def _correct(rows: list[Comparison]) -> None:
    """Fills in each row's corrected p-values and `differs`.

    Tests of single tasks and tests over tasks are two families that share the 5%, so that many of one kind
    can't drown the other.
    """
    families: dict[bool, list[tuple[Comparison, str, float]]] = {}
    for row in rows:
        for what, p in _tests(row).items():
            families.setdefault(row["task"] is None, []).append((row, what, p))
    for family in families.values():
        for (row, what, _), adjusted in zip(family, holm([p for _, _, p in family]), strict=True):
            corrected = min(1.0, adjusted * len(families))
            row["holm_p" if what == "pass_rate" else "holm_tokens_p"] = corrected
            if corrected <= ALPHA:
                row["differs"].append(what)
