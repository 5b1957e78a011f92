"""Lists runs from the index, with filtering, sorting, counting and paging."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from episodes.records.outcome import OUTCOMES
from episodes.records.run import Run
from episodes.store import Store, find, runs
from versions.choices import picked, suggest

FILTERS = ("episode", "version", "task", "agent", "condition", "outcome", "flag")
SORTS = {
    "started": "seq",
    "task": "task",
    "agent": "agent",
    "outcome": "outcome",
    "score": "score",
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
    unfinished: bool = False  # also the attempts that are running or were cut off


class _Clause(NamedTuple):
    sql: str  # with one placeholder
    value: str
    column: str | None = None  # if the clause begins with an indexed column


def select(store: Store, selection: Selection, limit: int = -1, skip: int = 0) -> Iterator[Run]:
    """Returns the runs that match. Their records are read as they are asked for."""
    clauses = _clauses(store, selection)
    # A plus keeps SQLite off a column's index, and on the one that gives the order.
    where = [
        "1" if selection.unfinished else "+state = 'graded'",
        *(f"+{clause.sql}" if _is_broad(store, clause) else clause.sql for clause in clauses),
    ]
    direction = "DESC" if selection.sort.startswith("-") else "ASC"
    columns = dict.fromkeys([SORTS.get(selection.sort.lstrip("-"), "seq"), "seq"])
    order = ", ".join(f"{column} {direction}" for column in columns)
    sql = f"SELECT seq FROM runs WHERE {' AND '.join(where)} ORDER BY {order} LIMIT ? OFFSET ?"
    found = store.index.rows(sql, *(clause.value for clause in clauses), limit, skip)
    return (runs.at(store, seq) for (seq,) in found)


def count(store: Store, selection: Selection) -> int:
    """Counts the matching runs. The graded ones are all matches less the few ungraded, which indexes can answer."""
    clauses = _clauses(store, selection)
    where, values = [clause.sql for clause in clauses], [clause.value for clause in clauses]
    everything = "SELECT count(*) FROM runs" + (f" WHERE {' AND '.join(where)}" if where else "")
    ungraded = f"SELECT count(*) FROM runs INDEXED BY unfinished_runs WHERE {' AND '.join(["state != 'graded'", *where])}"
    [(matches, open_)] = store.index.rows(f"SELECT ({everything}), ({ungraded})", *values, *values)
    return int(matches if selection.unfinished else matches - open_)


def unknown_names(store: Store, filters: Mapping[str, str]) -> list[str]:
    """Returns a message for each task, agent, condition or flag in the filters that no run has."""
    problems = []
    for name in (name for name in ("task", "agent", "condition", "flag") if name in filters):
        source = "value FROM runs, json_each(flags)" if name == "flag" else f"{name} FROM runs"
        known = [value for (value,) in store.index.rows(f"SELECT DISTINCT {source}")]
        if filters[name] not in known:
            problems.append(f"no run has the {name} `{filters[name]}`; {suggest(filters[name], known)}")
    return problems


def _clauses(store: Store, selection: Selection) -> list[_Clause]:
    clauses = [_clause(store, name, selection.filters[name]) for name in FILTERS if name in selection.filters]
    if selection.among is not None:
        clauses.append(
            _Clause("seq IN (SELECT value FROM json_each(?))", orjson.dumps(selection.among).decode())
        )
    return clauses + [_Clause("agent != ?", agent) for agent in selection.without_agents]


def _clause(store: Store, name: str, value: str) -> _Clause:
    if name == "outcome":
        picked("outcome", [value], list(OUTCOME_CHOICES))
        if value in _GROUPS:
            return _Clause(f"{_GROUPS[value]} AND ? IS NOT NULL", value)
        return _Clause("outcome = ? AND scored", value, name)
    if name == "flag":
        return _Clause("EXISTS (SELECT 1 FROM json_each(flags) WHERE value = ?)", value)
    if name == "episode":
        episode = find.episode(store, value)
        value = episode["episode"]
        if episode["reused_runs"]:
            counted = runs.COUNTS_IN.format("asked")
            return _Clause(f"seq IN (SELECT seq FROM (SELECT ? AS asked), runs WHERE {counted})", value)
    elif name == "version":
        value = find.version(store, value)["version"]
    return _Clause(f"{name} = ?", value, name)


def _is_broad(store: Store, clause: _Clause) -> bool:
    sql = f"SELECT 1 FROM runs WHERE {clause.column} = ? LIMIT 1 OFFSET {_BROAD}"
    return clause.column is not None and bool(store.index.rows(sql, clause.value))
