"""The query behind a list of runs: filtered, sorted and paged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import orjson

from episodes.records.run import Run
from episodes.store import Store, find, runs

FILTERS = ("episode", "version", "task", "agent", "condition", "outcome")
_BROAD = 2000  # runs; sorting more than this is slower than reading them in order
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


@dataclass(frozen=True)
class Selection:
    filters: Mapping[str, str] = field(default_factory=dict)  # by the names in FILTERS
    sort: str = "-started"  # a leading minus sorts downwards
    among: list[int] | None = None  # the `seq` of each run that a search found
    without_agents: tuple[str, ...] = ()


def select(store: Store, selection: Selection, limit: int = -1, skip: int = 0) -> Iterator[Run]:
    """Returns the graded runs that match. Their records are read as they are asked for."""
    tests = [_test(store, name, selection.filters[name]) for name in FILTERS if name in selection.filters]
    if selection.among is not None:
        tests.append(("seq IN (SELECT value FROM json_each(?))", orjson.dumps(selection.among).decode()))
    tests += [("agent != ?", agent) for agent in selection.without_agents]
    where = " AND ".join(["+state = 'graded'", *(test for test, _ in tests)])
    direction = "DESC" if selection.sort.startswith("-") else "ASC"
    columns = dict.fromkeys([_SORTS.get(selection.sort.lstrip("-"), "seq"), "seq"])
    order = ", ".join(f"{column} {direction}" for column in columns)
    sql = f"SELECT seq FROM runs WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    found = store.index.rows(sql, *(value for _, value in tests), limit, skip)
    return (runs.at(store, seq) for (seq,) in found)


def _test(store: Store, name: str, value: str) -> tuple[str, str]:
    """Returns the SQL for one filter, and the value for its placeholder."""
    if name == "outcome" and value in _STANDINGS:
        return f"{_STANDINGS[value]} AND ? IS NOT NULL", value
    if name == "episode":
        episode = find.episode(store, value)
        value = episode["episode"]
        if episode["reused_runs"]:
            return (
                f"seq IN (SELECT seq FROM (SELECT ? AS asked), runs WHERE {runs.COUNTS_IN.format('asked')})",
                value,
            )
    elif name == "version":
        value = find.version(store, value)["version"]
    test = "outcome = ? AND scored" if name == "outcome" else f"{name} = ?"
    if store.index.rows(f"SELECT 1 FROM runs WHERE {name} = ? LIMIT 1 OFFSET {_BROAD}", value):
        test = f"+{test}"  # keeps SQLite off this index, and on the one that gives the order
    return test, value
