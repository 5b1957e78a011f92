"""Pass rates, mean scores, Wilson intervals and pass@k. Nothing here is slow to import, so every page can use it."""

from collections import Counter
from collections.abc import Sequence
from math import comb, fsum, sqrt
from statistics import fmean

from episodes.analysis.report_types import EpisodeArm, MeanScore, Rate, Ratings, TaskRate
from episodes.analysis.stats import intervals, scale
from episodes.records import labels, outcome
from episodes.store import Store, amendments, runs
from episodes.store.runs import RunScore

_Z = 1.959963984540054  # 95%


def wilson(passes: float, total: float) -> list[float] | None:
    if not total:
        return None
    centre, scale = passes + _Z**2 / 2, total + _Z**2
    half = _Z * sqrt(passes * (total - passes) / total + _Z**2 / 4)
    return [
        0.0 if passes == 0 else (centre - half) / scale,
        1.0 if passes == total else (centre + half) / scale,
    ]


def over_tasks(task_rates: Sequence[float]) -> TaskRate:
    """Returns the mean of each task's pass rate, with an interval for tasks like these."""
    if not task_rates:
        return {"task_rate": None, "task_interval": None}
    return {"task_rate": fmean(task_rates), "task_interval": intervals.of_mean(task_rates)}


def mean_score(task_scores: Sequence[float], are_shares: bool) -> MeanScore:
    """Returns the mean of each task's mean score, with an interval for tasks like these."""
    if not task_scores:
        return {"mean_score": None, "score_interval": None}
    return {"mean_score": fmean(task_scores), "score_interval": intervals.of_mean(task_scores, are_shares)}


def rating(by_run: Sequence[Sequence[int]]) -> Ratings | None:
    """A run counts once, however many people rated it. The interval is that of `over_tasks`, scaled to 1 to 5."""
    if not by_run:
        return None
    share = over_tasks([(fsum(given) / len(given) - 1) / 4 for given in by_run])
    return {
        "mean": 1 + 4 * (share["task_rate"] or 0),
        "interval": [1 + 4 * bound for bound in share["task_interval"] or ()],
        "runs": len(by_run),
        "ratings": sum(map(len, by_run)),
    }


def pass_at(k: int, passes: int, total: int) -> float:
    """Returns the chance that at least one of k attempts, drawn from these, passed."""
    return 1 - comb(total - passes, k) / comb(total, k)


def pass_all(k: int, passes: int, total: int) -> float:
    return comb(passes, k) / comb(total, k)


def rate(passes: int, total: int) -> Rate:
    return {
        "passes": passes,
        "scored": total,
        "rate": passes / total if total else None,
        "interval": wilson(passes, total),
    }


def _mean_of_arm(scores: list[RunScore], measured: scale.Scale, agent: str, condition: str) -> MeanScore:
    by_task = measured.by_task(run for run in scores if (run.agent, run.condition) == (agent, condition))
    return mean_score([fmean(values) for values in by_task.values()], measured.are_shares)


def by_arm(store: Store, episode: str) -> list[EpisodeArm]:
    """Returns each arm's totals as corrected, with the totals as first recorded beside them.
    They have mean scores only if some run's score says more than its outcome."""
    counts: dict[tuple[str, str, str], Counter[str]] = {}
    for row in runs.count_outcomes(store, episode):
        name = labels.arm_name(row.agent, row.condition, row.by_hand)
        arm = counts.setdefault((name, row.agent, row.condition), Counter())
        arm[row.outcome if row.scored else "voided" if row.voided else "unscored"] += row.runs
        if row.original:
            arm["first_scored"] += row.runs
        if row.original == "pass":
            arm["first_passes"] += row.runs
    now, first = (runs.scores(store, episode, original) for original in (False, True))
    scales = scale.of_scores(now), scale.of_scores(first)
    if not any(each.has_scores for each in scales):
        now = first = []
    rated = amendments.rated_in(store, episode)
    ratings = amendments.ratings_by_run(store) if rated else {}
    return [
        {
            "arm": name,
            "agent": agent,
            "condition": condition,
            **rate(n["pass"], sum(n[word] for word in outcome.OUTCOMES)),
            "outcomes": {word: n[word] for word in outcome.OUTCOMES},
            "unscored": n["unscored"],
            "voided": n["voided"],
            "original": rate(n["first_passes"], n["first_scored"]),
            **_mean_of_arm(now, scales[0], agent, condition),
            "original_mean_score": _mean_of_arm(first, scales[1], agent, condition)["mean_score"],
            "rating": rating([ratings[run] for run, *arm in rated if arm == [agent, condition]]),
        }
        for (name, agent, condition), n in sorted(counts.items())
    ]
