"""The query behind a list of runs: filtered, sorted, counted and paged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from episodes.records.outcome import OUTCOMES
from episodes.records.run import Run
from episodes.store import Store, find, runs
from versions.choices import picked, suggest

FILTERS = ("episode", "version", "task", "agent", "condition", "outcome")
SORTS = {
    "started": "seq",
    "task": "task",
    "agent": "agent",
    "outcome": "outcome",
    "time": "wall_ms",
    "tokens": "tokens",
    "cost": "cost_usd",
}
_GROUPS = {  # what `outcome` may be, besides an outcome
    "not_pass": "outcome != 'pass' AND scored",
    "unscored": "NOT scored AND NOT voided",
    "void": "voided",
}
OUTCOME_CHOICES = (*OUTCOMES, *_GROUPS)
_BROAD = 2000  # runs; sorting more than this is slower than reading them in order


@dataclass(frozen=True)
class Selection:
    filters: Mapping[str, str] = field(default_factory=dict)  # by the names in FILTERS
    sort: str = "-started"  # a leading minus sorts downwards
    among: list[int] | None = None  # the `seq` of each run that a search found
    without_agents: tuple[str, ...] = ()


class _Test(NamedTuple):
    sql: str  # with one placeholder
    value: str
    column: str | None = None  # if the test begins with a column that has an index


def select(store: Store, selection: Selection, limit: int = -1, skip: int = 0) -> Iterator[Run]:
    """Returns the graded runs that match. Their records are read as they are asked for."""
    tests = _tests(store, selection)
    # A plus keeps SQLite off a column's index, and on the one that gives the order.
    where = ["+state = 'graded'", *(f"+{test.sql}" if _is_broad(store, test) else test.sql for test in tests)]
    direction = "DESC" if selection.sort.startswith("-") else "ASC"
    columns = dict.fromkeys([SORTS.get(selection.sort.lstrip("-"), "seq"), "seq"])
    order = ", ".join(f"{column} {direction}" for column in columns)
    sql = f"SELECT seq FROM runs WHERE {' AND '.join(where)} ORDER BY {order} LIMIT ? OFFSET ?"
    found = store.index.rows(sql, *(test.value for test in tests), limit, skip)
    return (runs.at(store, seq) for (seq,) in found)


def count(store: Store, selection: Selection) -> int:
    """Counts all that match, which an index can do alone, and takes away the few that are not graded."""
    tests = _tests(store, selection)
    where, values = [test.sql for test in tests], [test.value for test in tests]
    everything = "SELECT count(*) FROM runs" + (f" WHERE {' AND '.join(where)}" if where else "")
    ungraded = f"SELECT count(*) FROM runs INDEXED BY unfinished_runs WHERE {' AND '.join(["state != 'graded'", *where])}"
    return int(store.index.rows(f"SELECT ({everything}) - ({ungraded})", *values, *values)[0][0])


def unknown_names(store: Store, filters: Mapping[str, str]) -> list[str]:
    """Says which of the names to filter by no run has."""
    problems = []
    for name in (name for name in ("task", "agent", "condition") if name in filters):
        known = [value for (value,) in store.index.rows(f"SELECT DISTINCT {name} FROM runs")]
        if filters[name] not in known:
            problems.append(f"no run has the {name} `{filters[name]}`; {suggest(filters[name], known)}")
    return problems


def _tests(store: Store, selection: Selection) -> list[_Test]:
    tests = [_test(store, name, selection.filters[name]) for name in FILTERS if name in selection.filters]
    if selection.among is not None:
        tests.append(_Test("seq IN (SELECT value FROM json_each(?))", orjson.dumps(selection.among).decode()))
    return tests + [_Test("agent != ?", agent) for agent in selection.without_agents]


def _test(store: Store, name: str, value: str) -> _Test:
    if name == "outcome":
        picked("outcome", [value], list(OUTCOME_CHOICES))
        if value in _GROUPS:
            return _Test(f"{_GROUPS[value]} AND ? IS NOT NULL", value)
        return _Test("outcome = ? AND scored", value, name)
    if name == "episode":
        episode = find.episode(store, value)
        value = episode["episode"]
        if episode["reused_runs"]:
            counted = runs.COUNTS_IN.format("asked")
            return _Test(f"seq IN (SELECT seq FROM (SELECT ? AS asked), runs WHERE {counted})", value)
    elif name == "version":
        value = find.version(store, value)["version"]
    return _Test(f"{name} = ?", value, name)


def _is_broad(store: Store, test: _Test) -> bool:
    sql = f"SELECT 1 FROM runs WHERE {test.column} = ? LIMIT 1 OFFSET {_BROAD}"
    return test.column is not None and bool(store.index.rows(sql, test.value))
