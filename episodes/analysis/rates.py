"""Pass rates. Nothing here is slow to import, so every page can show them."""

from collections import Counter
from math import comb, sqrt

from episodes.records import outcome
from episodes.store import Store, runs
from versions.objects import Json

_Z = 1.959963984540054  # 95%


def wilson(passes: int, total: int) -> list[float] | None:
    if not total:
        return None
    centre, scale = passes + _Z**2 / 2, total + _Z**2
    half = _Z * sqrt(passes * (total - passes) / total + _Z**2 / 4)
    return [
        0.0 if passes == 0 else (centre - half) / scale,
        1.0 if passes == total else (centre + half) / scale,
    ]


def pass_at(k: int, passes: int, total: int) -> float:
    """The chance that at least one of k attempts, drawn from these, passed."""
    return 1 - comb(total - passes, k) / comb(total, k)


def pass_all(k: int, passes: int, total: int) -> float:
    return comb(passes, k) / comb(total, k)


def rate(passes: int, total: int) -> Json:
    return {
        "passes": passes,
        "scored": total,
        "rate": passes / total if total else None,
        "interval": wilson(passes, total),
    }


def by_arm(store: Store, episode: str) -> list[Json]:
    """Each arm's totals as corrected, with the totals as first recorded beside them."""
    columns = "agent, condition, by_hand, outcome, scored, voided, original"
    counts: dict[tuple[str, str, str], Counter[str]] = {}
    for row in store.index.rows(
        f"SELECT {columns}, count(*) FROM runs WHERE episode = ? AND state = 'graded' GROUP BY {columns}",
        episode,
    ):
        agent, condition, by_hand, result, scored, voided, original, count = row
        arm = counts.setdefault(
            (runs.arm({"agent": agent, "condition": condition, "by_hand": by_hand}), agent, condition),
            Counter(),
        )
        arm[result if scored else "voided" if voided else "unscored"] += count
        arm["first_scored"] += count * bool(original)
        arm["first_passes"] += count * (original == "pass")
    return [
        {
            "arm": name,
            "agent": agent,
            "condition": condition,
            **rate(n["pass"], sum(n[o] for o in outcome.OUTCOMES)),
        }
        | {"outcomes": {o: n[o] for o in outcome.OUTCOMES}, "unscored": n["unscored"], "voided": n["voided"]}
        | {"original": rate(n["first_passes"], n["first_scored"])}
        for (name, agent, condition), n in sorted(counts.items())
    ]
