"""Queries for runs."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from episodes.records.run import Outcome, Run
from episodes.store import Store


def each(store: Store, episode: str | None = None, unfinished: bool = False) -> Iterator[Run]:
    """Yields runs in the order in which they started, reading one at a time."""
    tests = ["1" if unfinished else "state = 'graded'", "episode = ?1" if episode else "?1 IS NULL"]
    sql = f"SELECT seq, doc FROM run_docs WHERE seq IN (SELECT seq FROM runs WHERE {' AND '.join(tests)}) ORDER BY seq"
    yield from store.index.each(sql, episode or None)


def of_episode(store: Store, episode: str) -> list[Run]:
    """Returns every attempt that started in an episode, finished or not, in the order of starting."""
    return list(each(store, episode, unfinished=True))


def of_benchmark(store: Store, benchmark: str, tasks: list[str], purpose: str) -> Iterator[Run]:
    """Yields the graded runs on some tasks, in any version of a benchmark, oldest first."""
    episodes = (
        "SELECT episodes.id FROM episodes JOIN versions ON versions.id = episodes.version"
        " WHERE name = ? AND json_extract(CAST(episodes.doc AS TEXT), '$.purpose') = ?"
    )
    tests = f"episode IN ({episodes}) AND task IN (SELECT value FROM json_each(?)) AND state = 'graded'"
    sql = f"SELECT seq, doc FROM run_docs WHERE seq IN (SELECT seq FROM runs WHERE {tests}) ORDER BY seq"
    return store.index.each(sql, benchmark, purpose, orjson.dumps(tasks).decode())


def at(store: Store, seq: int) -> Run:
    """Returns the run whose `started` record has this number."""
    run: Run = store.index.docs("SELECT doc FROM run_docs WHERE seq = ?", seq)[0]
    return run


def ungraded(store: Store) -> list[Run]:
    """Returns the attempts that are running or were cut off."""
    return store.index.docs(
        "SELECT doc FROM run_docs WHERE seq IN (SELECT seq FROM runs INDEXED BY unfinished_runs WHERE state != 'graded')"
    )


def graded_ids(store: Store, episode: str) -> set[str]:
    return {
        run
        for (run,) in store.index.rows("SELECT id FROM runs WHERE episode = ? AND state = 'graded'", episode)
    }


class OutcomeCount(NamedTuple):
    agent: str
    condition: str
    by_hand: bool
    outcome: Outcome
    scored: bool
    voided: bool
    original: str | None  # the outcome as first recorded, if it was scored then
    runs: int


def count_outcomes(store: Store, episode: str) -> list[OutcomeCount]:
    columns = "agent, condition, by_hand, outcome, scored, voided, original"
    sql = f"SELECT {columns}, count(*) FROM runs WHERE episode = ? AND state = 'graded' GROUP BY {columns}"
    return [OutcomeCount(*row) for row in store.index.rows(sql, episode)]


class Effort(NamedTuple):
    agent: str
    condition: str
    wall_ms: int | None
    tokens: int | None
    passed: bool


def efforts(store: Store, episode: str) -> list[Effort]:
    """Returns what each scored run of an episode took."""
    sql = "SELECT agent, condition, wall_ms, tokens, outcome = 'pass' FROM runs WHERE episode = ? AND scored"
    return [Effort(*row) for row in store.index.rows(sql, episode)]


class Brief(NamedTuple):
    id: str
    task: str
    agent: str
    condition: str
    attempt: int
    state: str
    outcome: Outcome | None
    scored: bool | None
    voided: bool
    ended: str | None
    fills: bool


def briefs(store: Store, episode: str, first_task: str, last_task: str) -> list[Brief]:
    """Returns an episode's runs on a range of tasks, by attempt, without reading their records."""
    sql = (
        f"SELECT {', '.join(Brief._fields)} FROM runs INDEXED BY runs_by_episode"
        " WHERE episode = ? AND task BETWEEN ? AND ? ORDER BY attempt, seq"
    )
    return [Brief(*row) for row in store.index.rows(sql, episode, first_task, last_task)]
