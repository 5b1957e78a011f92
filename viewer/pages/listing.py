"""The list of runs: filters, sorting, paging, search and CSV."""

import math

from flask import Response, render_template, request, stream_with_context

from episodes.exchange.publish.audience import OWNER
from episodes.store import find, listing
from episodes.store.listing import FILTERS, OUTCOME_CHOICES, SORTS, Selection
from episodes.views import published, run_table, search
from versions.choices import suggest
from versions.errors import InputError
from viewer.page_context import (
    Page,
    http_status,
    page,
    pages,
    query_number,
    site,
    visible,
    without_store_path,
)

PER_PAGE = 50


def _query_filters() -> dict[str, str]:
    return {name: value for name in ("q", *FILTERS, "sort") if (value := request.args.get(name, "").strip())}


def _selection(chosen: dict[str, str], timeout_s: float) -> tuple[Selection, int]:
    """Returns what to select, and how many runs the search has not read yet."""
    selection = Selection(chosen, chosen.get("sort", "-started"))
    if "q" not in chosen:
        return selection, 0
    return search.narrowed(site().store, selection, chosen["q"], site().audience, timeout_s)


def _ignored_parameters(chosen: dict[str, str]) -> list[str]:
    """Returns a message for each query parameter that was ignored."""
    problems = []
    if (sort := chosen.get("sort", "started").lstrip("-")) not in SORTS:
        problems.append(f"runs can't be sorted by `{sort}`; {suggest(sort, SORTS)}")
    if request.args.get("page") and not query_number("page", 0):
        problems.append(f"`{request.args['page']}` is no number of a page")
    known = ("q", *FILTERS, "sort", "page")
    return problems + [
        f"there is no filter `{name}`; {suggest(name, known)}" for name in request.args if name not in known
    ]


@page("/runs", "runs.html")
def runs() -> Page | Response:
    store, chosen, current = site().store, _query_filters(), query_number("page")
    form: dict[str, object] = {
        "chosen": chosen,
        "choices": OUTCOME_CHOICES,
        "searches_checks": site().audience == OWNER,
    }
    try:
        selection, unread = _selection(chosen, timeout_s=0)
        count = listing.count(store, selection)
    except InputError as error:
        if request.path.endswith(".json"):
            raise
        refusal = render_template(
            "runs.html", **form, problems=[without_store_path(error.message)], count=None
        )
        # htmx would not show a response with an error status.
        return Response(refusal, 200 if "HX-Request" in request.headers else http_status(error))
    rows = list(map(visible, listing.select(store, selection, PER_PAGE, (current - 1) * PER_PAGE)))
    data: dict[str, object] = {
        "page": current,
        "more": current * PER_PAGE < count,
        "count": count,
        "unread": unread,
        "problems": _ignored_parameters(chosen) + ([] if count else listing.unknown_names(store, chosen)),
    }
    episode = find.episode(store, chosen["episode"])["episode"] if "episode" in chosen else None
    return Page(
        lambda: {"runs": [published.summary(store.objects, run) for run in rows], **data},
        {**form, **data, "runs": rows, "episode": episode},
    )


@pages.get("/runs.csv")
def as_csv() -> Response:
    """Returns the selected runs as CSV. It waits for the search, as a file can't say that it is partial."""
    store, (selection, _) = site().store, _selection(_query_filters(), timeout_s=math.inf)
    return Response(
        stream_with_context(run_table.lines(store, map(visible, listing.select(store, selection)))),
        mimetype="text/csv",
        headers={"Content-Disposition": "attachment; filename=runs.csv"},
    )
