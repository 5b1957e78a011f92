"""The list of runs: filters, sorting, paging, search and CSV."""

from collections.abc import Iterator
from itertools import chain

import orjson
from flask import Response, request, stream_with_context

from episodes.exchange import spreadsheet
from episodes.store import find, runs
from episodes.transcript import search
from versions.objects import Json
from viewer.site import Page, number, page, pages, site, visible

PER_PAGE = 50
_BROAD = 2000  # runs; sorting more than this is slower than reading them in order
_FILTERS = ("q", "episode", "version", "task", "agent", "condition", "outcome")
_SORTS = {
    "started": "seq",
    "task": "task",
    "agent": "agent",
    "outcome": "outcome",
    "time": "wall_ms",
    "tokens": "tokens",
    "cost": "cost_usd",
}
_STANDINGS = {"void": "voided", "unscored": "NOT scored AND NOT voided"}
_CSV = (
    "id",
    "episode",
    "version",
    "task",
    "agent",
    "condition",
    "attempt",
    "outcome",
    "original_outcome",
    "scored",
    "ended",
    "exit_code",
)
_CSV_MEASURES = (
    "revision",
    "wall_ms",
    "cpu_ms",
    "peak_memory_bytes",
    "turns",
    "tool_calls",
    "requests",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "cost_usd",
)


def _chosen() -> dict[str, str]:
    return {name: value for name in (*_FILTERS, "sort") if (value := request.args.get(name, "").strip())}


def _query(chosen: dict[str, str], limit: int = -1, skip: int = 0) -> tuple[Iterator[Json], int]:
    """The matching runs, and how many the search has not read yet."""
    store, unread = site().store, 0
    where, values = ["+state = 'graded'"], []
    for name in chosen.keys() & set(_FILTERS):
        value, test = chosen[name], f"{name} = ?"
        if name == "q":
            matches, unread = search.matching(store, value)
            test, value = "seq IN (SELECT value FROM json_each(?))", orjson.dumps(matches).decode()
            test += "" if "solutions" in site().shows else " AND agent != 'reference'"
        elif name in ("episode", "version"):
            value = (find.episode if name == "episode" else find.version)(store, value)[name]
        elif name == "outcome":
            test = (
                f"{_STANDINGS[value]} AND ? IS NOT NULL" if value in _STANDINGS else "outcome = ? AND scored"
            )
        if test.startswith(f"{name} = ") and store.index.rows(
            f"SELECT 1 FROM runs WHERE {name} = ? LIMIT 1 OFFSET {_BROAD}", value
        ):
            test = f"+{test}"  # keeps SQLite off this index, and on the one that gives the order
        where.append(test)
        values.append(value)
    sort = chosen.get("sort", "-started")
    direction = "DESC" if sort.startswith("-") else "ASC"
    order = ", ".join(
        f"{column} {direction}" for column in dict.fromkeys([_SORTS.get(sort.lstrip("-"), "seq"), "seq"])
    )
    found = store.index.rows(
        f"SELECT seq FROM runs WHERE {' AND '.join(where)} ORDER BY {order} LIMIT ? OFFSET ?",
        *values,
        limit,
        skip,
    )
    return (
        visible(store.index.docs("SELECT doc FROM run_docs WHERE seq = ?", seq)[0]) for (seq,) in found
    ), unread


@page("/runs", "runs.html")
def listing() -> Page:
    chosen, current = _chosen(), number("page")
    found, unread = _query(chosen, PER_PAGE + 1, (current - 1) * PER_PAGE)
    rows = list(found)
    context = {
        "runs": rows[:PER_PAGE],
        "chosen": chosen,
        "page": current,
        "more": len(rows) > PER_PAGE,
        "unread": unread,
    }
    published = (runs.published(site().store.objects, run) for run in rows[:PER_PAGE])
    return Page(
        lambda: {"runs": list(published), "page": current, "more": context["more"], "unread": unread}, context
    )


@pages.get("/runs.csv")
def as_csv() -> Response:
    def row(run: Json) -> list[object]:
        doc = runs.published(site().store.objects, run)
        doc |= doc["usage"]
        return [
            *(doc[key] for key in (*_CSV, *_CSV_MEASURES)),
            " ".join(doc["flags"]),
            (doc["answer"] or "")[:1000],
        ]

    rows = chain([(*_CSV, *_CSV_MEASURES, "flags", "answer")], map(row, _query(_chosen())[0]))
    return Response(
        stream_with_context(spreadsheet.lines(rows)),
        mimetype="text/csv",
        headers={"Content-Disposition": "attachment; filename=runs.csv"},
    )
