"""Formats a leaderboard as tables of text."""

from episodes.analysis.leaderboard import Build, Entry, Leaderboard
from episodes.analysis.standings import Score
from episodes.analysis.tables.report_tables import share_span
from episodes.analysis.tables.table import Table
from versions import units

_MOST_BUILDS = 5  # in each arm's history
_SCORE = ["pass rate (95%, by task)", "passed", "cost", "time"]


def rank(entry: Entry) -> str:
    best, worst = entry["rank"], entry["lowest_rank"]
    return "–" if best is None else str(best) if best == worst else f"{best}–{worst}"


def cost(score: Score) -> str:
    """Returns what one attempt costs."""
    if score["runs_of_unknown_cost"]:
        return f"at least {units.show_cost(score['cost_usd'])}" if score["cost_usd"] else "unknown"
    return units.show_cost(score["cost_usd"])


def some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _score(score: Score) -> list[str]:
    rate = units.show_share(score["task_rate"]) + share_span(score["task_interval"])
    return [rate, f"{score['passes']}/{score['scored']}", cost(score), units.show_time(score["time_ms"])]


def tables(board: Leaderboard) -> list[Table]:
    def covered(build: Build) -> str:
        return f"{build['tasks']}/{board['tasks']}"

    ranked = [[rank(e), e["arm"], *_score(e), some(e["tied_with"]) or "–"] for e in board["arms"]]
    apart = [[e["arm"], covered(e), *_score(e), some(e["missing_tasks"])] for e in board["unranked"]]
    earlier = [
        [entry["arm"], build["label"], build["episodes"][0][:8], covered(build), *_score(build)]
        for entry in (*board["arms"], *board["unranked"])
        for build in entry["history"][:_MOST_BUILDS]
    ]
    is_cut = any(len(entry["history"]) > _MOST_BUILDS for entry in (*board["arms"], *board["unranked"]))
    found = [
        Table(
            f"{board['label']}, on its {units.plural(board['tasks'], 'task')}; cost and time are means, for one attempt",
            ["rank", "arm", *_SCORE, "tied with"],
            ranked,
        ),
        Table("Not ranked, as they lack tasks", ["arm", "tasks", *_SCORE, "lacks"], apart),
        Table(
            f"Earlier builds: the last {_MOST_BUILDS} of each arm" if is_cut else "Earlier builds",
            ["arm", "last ran on", "episode", "tasks", *_SCORE],
            earlier,
        ),
    ]
    return [table for table in found if table.rows]
