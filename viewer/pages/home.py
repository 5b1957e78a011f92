"""The front page and the protocols."""

from pathlib import Path

from markdown_it import MarkdownIt
from markupsafe import Markup

from episodes.analysis import leaderboard
from episodes.records.kinds import Version
from episodes.store import catalog, queue, runs, status
from versions.errors import Problem
from versions.model.protocol import KNOWN
from viewer.page_context import Page, page, query_number, site

PER_PAGE = 15


@page("/", "home.html")
def home() -> Page:
    store, current = site().store, query_number("page")
    history = catalog.history(store)
    current_versions = {catalog.current(store, name)["version"] for name in catalog.benchmarks(store)}
    benchmarks = [
        {
            **version,
            "all_versions": sum(v["name"] == version["name"] for v in history),
            "all_episodes": sum(v["episodes"] for v in history if v["name"] == version["name"]),
            "leader": _leader(catalog.current(store, version["name"])),
        }
        for version in reversed(history)
        if version["version"] in current_versions
    ]
    episodes = status.newest(store, PER_PAGE + 1, skip=(current - 1) * PER_PAGE)
    running = [run for run in runs.ungraded(store) if store.is_running(run["episode"]) and not site().static]
    data: dict[str, object] = {
        "benchmarks": benchmarks,
        "episodes": episodes[:PER_PAGE],
        "running": [run["run"] for run in running],
        "queue": queue.waiting(store),
    }
    return Page(
        lambda: data | {"head": site().head or str(store.ledger.head())},
        data | {"running": running, "page": current, "more": len(episodes) > PER_PAGE},
    )


def _leader(version: Version) -> dict[str, object] | None:
    """Returns the first row of a benchmark's leaderboard, if any arm is ranked."""
    try:
        board = leaderboard.build_leaderboard(site().store, version)
    except (
        Problem
    ):  # one damaged benchmark mustn't take the front page with it; its own page says what is wrong
        return None
    if not board["arms"]:
        return None
    first = board["arms"][0]
    return {
        "arm": first["arm"],
        "mean_score": first["mean_score"],
        "has_scores": board["has_scores"],
        "tied_with": first["tied_with"],
        "arms": len(board["arms"]),
        "tasks": board["tasks"],
    }


@page(f"/protocol/v<any({', '.join(repr(str(number)) for number in KNOWN)}):chosen>", "protocol.html")
def protocol(chosen: str) -> Page:
    text = (Path(__file__).parent.parent / f"protocol/v{chosen}.md").read_text(encoding="utf-8")
    return Page(
        lambda: {"protocol": int(chosen), "text": text},
        {
            "protocol": chosen,
            "protocols": KNOWN,
            "text": Markup(MarkdownIt().enable("table").render(text)),
        },
    )
