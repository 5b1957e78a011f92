"""Formats a leaderboard as tables of text."""

from episodes.analysis.leaderboard import Build, Entry, Leaderboard
from episodes.analysis.standings import Figures
from episodes.analysis.tables import figures
from episodes.analysis.tables.table import Table
from episodes.records import labels
from versions import units

_MOST_BUILDS = 5  # in each arm's history


def rank(entry: Entry, board: Leaderboard) -> str:
    best, worst = entry["rank"], entry["lowest_rank"]
    if best is None:
        return "–"
    place = str(best) if best == worst else f"{best}–{worst}"
    return f"{place} of {len(board['arms'])}" if board["unranked"] else place


def lacks(entry: Entry, board: Leaderboard) -> str:
    """Says why an arm is not ranked, or returns "" if it is."""
    if not entry["missing_tasks"]:
        return ""
    return f"not ranked: has {entry['tasks']} of {board['tasks']} tasks, and lacks {some(entry['missing_tasks'])}"


def cost(found: Figures) -> str:
    """Returns what one attempt costs."""
    if found["runs_of_unknown_cost"]:
        return f"at least {units.show_cost(found['cost_usd'])}" if found["cost_usd"] else "unknown"
    return units.show_cost(found["cost_usd"])


def some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def headline(found: Figures, has_scores: bool) -> str:
    return figures.with_span(found["mean_score"], found["score_interval"], has_scores)


def described(build: Build) -> str:
    """Returns what tells a build apart for its author: its harness's commit and its episode's note."""
    return " ".join(filter(None, (labels.checkout(build["checkout"]), build["note"])))


def tables(board: Leaderboard) -> list[Table]:
    """Returns the ranking, with the arms that lack tasks at its foot, and then the arms' other builds."""
    entries = [*board["arms"], *board["unranked"]]
    header = [
        f"{'mean score' if board['has_scores'] else 'pass rate'} (95%, by task)",
        "passed",
        "cost",
        "time",
    ]

    is_described = any(described(build) for entry in entries for build in (entry, *entry["history"]))
    header += ["build"] if is_described else []

    def cells(found: Build) -> list[str]:
        passed = f"{found['passes']}/{found['scored']}"
        shown = [headline(found, board["has_scores"]), passed, cost(found), units.show_time(found["time_ms"])]
        return [*shown, described(found) or "–"] if is_described else shown

    ranking = [
        [rank(e, board), e["arm"], *cells(e), lacks(e, board) or some(e["tied_with"]) or "–"] for e in entries
    ]
    others = [
        [
            entry["arm"],
            build["label"],
            build["episodes"][0][:8],
            f"{build['tasks']}/{board['tasks']}",
            *cells(build),
        ]
        for entry in entries
        for build in entry["history"][:_MOST_BUILDS]
    ]
    is_cut = any(len(entry["history"]) > _MOST_BUILDS for entry in entries)
    title = "Other builds" if any(entry["newer_builds"] for entry in entries) else "Earlier builds"
    found = [
        Table(
            f"{board['label']}, on its {units.plural(board['tasks'], 'task')}; cost and time are means, for one attempt",
            ["rank", "arm", *header, "tied with"],
            ranking,
        ),
        Table(
            f"{title}: the last {_MOST_BUILDS} of each arm" if is_cut else title,
            ["arm", "last ran on", "episode", "tasks", *header],
            others,
        ),
    ]
    return [table for table in found if table.rows]
