"""Runs, checks, tests and events as flat rows, made one run at a time, for `runner tables` and `runner.api`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import orjson

from episodes.records import labels
from episodes.records.kinds import POOLED
from episodes.records.plan import read_plan
from episodes.records.run import Run
from episodes.store import Store, amendments, find, listing, status
from episodes.transcript import read
from episodes.views import published
from episodes.views.failures import errors
from episodes.views.row_types import CheckRow, EventRow, Place, RunRow, TestRow
from versions.errors import Missing


class Rows:
    """The graded runs of an episode, a version or the whole store, and the rows that each one gives."""

    def __init__(self, store: Store, reference: str | None) -> None:
        self._store, filters = store, {}
        if reference is not None:
            found: Mapping[str, Any] = find.episode_or_version(store, reference)
            filters = {"episode": found["episode"]} if "episode" in found else {"version": found["version"]}
        self.runs = listing.select(store, listing.Selection(filters, "started"))
        if "version" in filters:  # as a report on it does
            pooled = {
                e["episode"] for e in status.episodes_of(store, filters["version"]) if e["purpose"] in POOLED
            }
            self.runs = (run for run in self.runs if run["episode"] in pooled)
        self._ratings = amendments.ratings_by_run(store)
        self._of_episode = functools.lru_cache(8)(self._read_episode)

    def _read_episode(self, name: str) -> tuple[str, str, dict[str, list[str]]]:
        """Returns an episode's benchmark, as in `shop@3`, its purpose, and each task's tags."""
        episode, tags = find.episode(self._store, name), dict[str, list[str]]()
        for tag in read_plan(self._store.objects, episode["plan_doc"]).get("tags", ()):
            for task in tag["tasks"]:
                tags.setdefault(task, []).append(tag["name"])
        return find.label(find.version(self._store, episode["version"])), episode["purpose"], tags

    def of_run(self, run: Run) -> Iterator[RunRow]:
        doc = published.summary(self._store.objects, run)
        benchmark, purpose, tags = self._of_episode(run["episode"])
        ratings = self._ratings.get(run["run"])
        values: dict[str, object] = {
            **doc,
            **doc["usage"],
            **_place(run),
            "benchmark": benchmark,
            "purpose": purpose,
            "tags": tags.get(run["task"], []),
            "passed": run["outcome"] == "pass",
            "rating": fmean(ratings) if ratings else None,
        }
        row: Any = {name: _flat(values[name]) for name in ("id", *RunRow.__annotations__)}
        yield row

    def of_checks(self, run: Run) -> Iterator[CheckRow]:
        for check in run["checks"]:
            values: dict[str, object] = {**check, **_place(run), "run": run["run"]}
            row: Any = {name: values.get(name) for name in ("run", *CheckRow.__annotations__)}
            yield row

    def of_tests(self, run: Run) -> Iterator[TestRow]:
        place = _place(run)
        for check in run["checks"]:
            with contextlib.suppress(Missing):  # the store is an export, which withholds them
                for test in self._store.objects.get_json(doc) if (doc := check.get("tests_doc")) else ():
                    raised = errors.find(test["message"]) if test["status"] == "failed" else []
                    yield {
                        "run": run["run"],
                        **place,
                        "check": check["name"],
                        "name": test["name"],
                        "status": test["status"],
                        "error": raised[-1].kind if raised else None,
                        "message": test["message"],
                    }

    def of_events(self, run: Run) -> Iterator[EventRow]:
        place = _place(run)
        with contextlib.suppress(Missing):
            for number, event in enumerate(read.read_transcript(self._store.objects, run).events(), 1):
                tokens = event.tokens
                yield {
                    "run": run["run"],
                    **place,
                    "number": number,
                    "kind": event.kind,
                    "thread": event.thread,
                    "name": event.name,
                    "status": event.status,
                    "start_ms": event.start_ms,
                    "duration_ms": event.duration_ms,
                    "text": event.text,
                    "reasoning": event.reasoning,
                    "commentary": event.commentary,
                    "command": event.command,
                    "arguments": None if event.arguments is None else orjson.dumps(event.arguments).decode(),
                    "input_tokens": tokens["input"] if tokens else None,
                    "cached_tokens": tokens["cached"] if tokens else None,
                    "output_tokens": tokens["output"] if tokens else None,
                    "cost_usd": event.cost_usd,
                }

    def write(self, folder: Path) -> dict[str, int]:
        """Writes each table as JSON lines, in one pass so that all have the same runs. Returns their lengths."""
        tables: dict[str, Callable[[Run], Iterator[object]]] = {
            "runs": self.of_run,
            "checks": self.of_checks,
            "tests": self.of_tests,
            "events": self.of_events,
        }
        counts = dict.fromkeys(tables, 0)
        with contextlib.ExitStack() as stack:
            files = {name: stack.enter_context(open(folder / f"{name}.jsonl", "wb")) for name in tables}
            for run in self.runs:
                for name, rows_of in tables.items():
                    for row in rows_of(run):
                        files[name].write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
                        counts[name] += 1
        return counts


def _place(run: Run) -> Place:
    return {
        "episode": run["episode"],
        "task": run["task"],
        "agent": run["agent"],
        "condition": run["condition"],
        "arm": labels.arm(run),
        "attempt": run["attempt"],
    }


def _flat(value: object) -> object:
    """Returns a list as words and a mapping as JSON text, so that no column's type depends on the data."""
    if isinstance(value, list):
        return " ".join(value)
    return orjson.dumps(value).decode() if isinstance(value, dict) else value
