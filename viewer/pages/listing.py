"""The list of runs: filters, sorting, paging, search and CSV."""

from collections.abc import Iterator
from dataclasses import replace

from flask import Response, request, stream_with_context

from episodes.exchange import published, run_table, search
from episodes.records.run import Run
from episodes.store import find
from episodes.store.listing import FILTERS, Selection, select
from viewer.site import Page, number, page, pages, site, visible

PER_PAGE = 50


def _chosen() -> dict[str, str]:
    return {name: value for name in ("q", *FILTERS, "sort") if (value := request.args.get(name, "").strip())}


def _query(chosen: dict[str, str], limit: int = -1, skip: int = 0) -> tuple[Iterator[Run], int]:
    """Returns the matching runs, and how many the search has not read yet."""
    store, unread = site().store, 0
    selection = Selection(chosen, chosen.get("sort", "-started"))
    if "q" in chosen:
        matches, unread = search.matching(store, chosen["q"])
        selection = replace(selection, among=matches, without_agents=site().audience.withheld_agents)
    return map(visible, select(store, selection, limit, skip)), unread


@page("/runs", "runs.html")
def listing() -> Page:
    chosen, current = _chosen(), number("page")
    found, unread = _query(chosen, PER_PAGE + 1, (current - 1) * PER_PAGE)
    rows = list(found)
    context: dict[str, object] = {
        "runs": rows[:PER_PAGE],
        "chosen": chosen,
        "episode": find.episode(site().store, chosen["episode"])["episode"] if "episode" in chosen else None,
        "page": current,
        "more": len(rows) > PER_PAGE,
        "unread": unread,
    }
    listed = (published.summary(site().store.objects, run) for run in rows[:PER_PAGE])
    return Page(
        lambda: {"runs": list(listed), "page": current, "more": context["more"], "unread": unread}, context
    )


@pages.get("/runs.csv")
def as_csv() -> Response:
    return Response(
        stream_with_context(run_table.lines(site().store.objects, _query(_chosen())[0])),
        mimetype="text/csv",
        headers={"Content-Disposition": "attachment; filename=runs.csv"},
    )
