"""A benchmark's leaderboard, and each arm's trend."""

import contextlib
import re

from episodes.analysis import leaderboard
from episodes.analysis.tables import leaderboard_tables
from episodes.store import Store, catalog, status
from versions.errors import Problem
from viewer.components import leaderboard_plots
from viewer.page_context import Page, link, page, pages, site


@page("/benchmarks/<name>", "benchmark.html")
def benchmark(name: str) -> Page:
    store = site().store
    board = leaderboard.build_leaderboard(store, catalog.current_or_given(store, name))
    arms, tables = board["arms"], leaderboard_tables.tables(board)
    context = {
        "board": board,
        "layout": leaderboard_tables,
        "other_tables": tables[1:],
        "by_cost": leaderboard_plots.scatter(arms, lambda arm: arm["cost_usd"]),
        "by_time": leaderboard_plots.scatter(arms, lambda arm: arm["time_ms"]),
        "trends": leaderboard_plots.trends([*arms, *board["unranked"]]),
        "episodes": status.newest(store, 5, board["version"]),
    }
    return Page(lambda: board, context)


def warm_up(store: Store) -> None:
    """Fills the caches for the newest leaderboards, which takes a second or two for 100,000 runs."""
    with contextlib.suppress(Problem):  # the page will say what is wrong
        for name in catalog.benchmarks(store)[:3]:
            leaderboard.build_leaderboard(store, catalog.current(store, name))


@pages.app_template_global()
def leaderboard_link(benchmark: str) -> str:
    """Returns a leaderboard's URL. A name unfit for an export's folder, like `..`, becomes its version."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_-]+", benchmark)
    return link(
        f"/benchmarks/{benchmark if is_plain else catalog.current(site().store, benchmark)['version']}"
    )
