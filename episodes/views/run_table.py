"""Runs as CSV, for the viewer and the command line alike."""

from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import fmean

import orjson

from episodes.records.run import Run
from episodes.store import Store, amendments
from episodes.views import published, spreadsheet
from versions.files.objects import Objects

_COLUMNS = (
    *("id", "episode", "version", "task", "agent", "condition", "attempt"),
    *("outcome", "original_outcome", "scored", "ended", "exit_code", "revision"),
    *("wall_ms", "cpu_ms", "peak_memory_bytes", "turns", "tool_calls"),
    *("requests", "input_tokens", "cached_tokens", "output_tokens", "cost_usd"),
)


def lines(store: Store, runs: Iterable[Run]) -> Iterator[str]:
    header = (*_COLUMNS, "flags", "answer", "rating", "score", "original_score", "scores")
    ratings = amendments.ratings_by_run(store)
    rows = (_row(store.objects, run, ratings.get(run["run"])) for run in runs)
    return spreadsheet.lines(chain([header], rows))


def _row(objects: Objects, run: Run, ratings: list[int] | None) -> list[object]:
    doc = published.summary(objects, run)
    flat = {**doc, **doc["usage"]}
    return [
        *(flat[key] for key in _COLUMNS),
        " ".join(doc["flags"]),
        (doc["answer"] or "")[:1000],
        fmean(ratings) if ratings else None,
        doc["score"],
        doc["original_score"],
        orjson.dumps(doc["scores"]).decode() if doc["scores"] else None,
    ]
