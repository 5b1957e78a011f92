"""Runs as CSV, for the viewer and the command line alike."""

from collections.abc import Iterable, Iterator
from itertools import chain

from episodes.exchange import published, spreadsheet
from episodes.records.run import Run
from versions.objects import Objects

_COLUMNS = (
    *("id", "episode", "version", "task", "agent", "condition", "attempt"),
    *("outcome", "original_outcome", "scored", "ended", "exit_code", "revision"),
    *("wall_ms", "cpu_ms", "peak_memory_bytes", "turns", "tool_calls"),
    *("requests", "input_tokens", "cached_tokens", "output_tokens", "cost_usd"),
)


def lines(objects: Objects, runs: Iterable[Run]) -> Iterator[str]:
    return spreadsheet.lines(chain([(*_COLUMNS, "flags", "answer")], (_row(objects, run) for run in runs)))


def _row(objects: Objects, run: Run) -> list[object]:
    doc = published.summary(objects, run)
    flat = {**doc, **doc["usage"]}
    return [*(flat[key] for key in _COLUMNS), " ".join(doc["flags"]), (doc["answer"] or "")[:1000]]
