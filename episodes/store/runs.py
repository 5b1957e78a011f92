"""Queries the store's index for runs and their totals, by episode or by benchmark."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from episodes.records.run import Outcome, Run
from episodes.store import Store

COUNTS_IN = "(episode = {0} OR seq IN (SELECT seq FROM reused WHERE episode = {0}))"  # takes a placeholder
_COUNTED = COUNTS_IN.format("?1")


def each(store: Store, episode: str | None = None, unfinished: bool = False) -> Iterator[Run]:
    """Yields runs in the order in which they started, reading one at a time."""
    tests = ["1" if unfinished else "state = 'graded'", "episode = ?1" if episode else "?1 IS NULL"]
    sql = f"SELECT seq, doc FROM run_docs WHERE seq IN (SELECT seq FROM runs WHERE {' AND '.join(tests)}) ORDER BY seq"
    yield from store.index.each(sql, episode or None)


def counted_in(store: Store, episode: str, unfinished: bool = False) -> Iterator[Run]:
    """Yields the runs that make an episode's results: those that it reused, and then its own."""
    state = "1" if unfinished else "+state = 'graded'"
    sql = f"SELECT seq, doc FROM run_docs WHERE seq IN (SELECT seq FROM runs WHERE {_COUNTED} AND {state}) ORDER BY seq"
    return store.index.each(sql, episode)


def reused_from(store: Store, episode: str) -> list[str]:
    """Returns the episodes whose runs this one reused, oldest first."""
    sql = "SELECT runs.episode FROM reused JOIN runs USING (seq) WHERE reused.episode = ? GROUP BY 1 ORDER BY min(seq)"
    return [lender for (lender,) in store.index.rows(sql, episode)]


def graders(store: Store, episode: str) -> list[tuple[str, str]]:
    """Returns each task of an episode with each version whose checks gave one of its scored runs a verdict."""
    return store.index.rows(f"SELECT DISTINCT task, grader FROM runs WHERE {_COUNTED} AND scored", episode)


class ReuseCandidate(NamedTuple):
    """A run that `--reuse` might take."""

    id: str
    task: str
    agent: str
    condition: str
    grader: str
    fingerprint: str | None
    voided: bool


def reuse_candidates(store: Store, episode: str) -> list[ReuseCandidate]:
    """Returns an episode's own runs that are scored or were voided."""
    sql = f"SELECT {', '.join(ReuseCandidate._fields)} FROM runs WHERE episode = ? AND (scored OR voided) ORDER BY seq"
    return [ReuseCandidate(*row) for row in store.index.rows(sql, episode)]


class Tally(NamedTuple):
    """Sums over the scored runs that are alike in the first seven fields."""

    agent: str
    condition: str
    task: str
    grader: str
    fingerprint: str | None
    reused: bool
    score: float | None
    runs: int
    passes: int
    cost_usd: float
    priced: int  # runs that have a cost
    cost_unknown: int  # runs whose cost is missing or a lower bound, though a model took part
    wall_ms: float
    timed: int


def tallies(store: Store, episode: str) -> list[Tally]:
    sql = (
        "SELECT agent, condition, task, grader, fingerprint, episode != ?1, score, count(*), sum(outcome = 'pass'),"
        " total(cost_usd), count(cost_usd), sum(cost_unknown), total(wall_ms), count(wall_ms)"
        f" FROM runs WHERE {_COUNTED} AND scored GROUP BY 1, 2, 3, 4, 5, 6, 7"
    )
    return list(map(Tally._make, store.index.rows(sql, episode)))


def graders_of_passes(store: Store, task: str) -> list[str]:
    """Returns each version whose checks a task of this name has passed, in any episode."""
    sql = "SELECT DISTINCT grader FROM runs INDEXED BY runs_by_task WHERE task = ? AND outcome = 'pass' AND scored"
    return [version for (version,) in store.index.rows(sql, task)]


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


def among(store: Store, ids: list[str]) -> list[Run]:
    """Returns those of these runs that the store has."""
    sql = "SELECT doc FROM runs JOIN run_docs USING (seq) WHERE id IN (SELECT value FROM json_each(?)) ORDER BY seq"
    return store.index.docs(sql, orjson.dumps(ids).decode())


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
    sql = f"SELECT {columns}, count(*) FROM runs WHERE {_COUNTED} AND +state = 'graded' GROUP BY {columns}"
    return [OutcomeCount(*row) for row in store.index.rows(sql, episode)]


class RunScore(NamedTuple):
    agent: str
    condition: str
    task: str
    passed: bool
    score: float | None


def scores(store: Store, episode: str, original: bool = False) -> list[RunScore]:
    """Returns the score of each scored run, as corrected or as first recorded."""
    outcome, score, counts = (
        ("original", "original_score", "original NOT NULL") if original else ("outcome", "score", "scored")
    )
    sql = (
        f"SELECT agent, condition, task, {outcome} = 'pass', {score} FROM runs WHERE {_COUNTED} AND {counts}"
    )
    return list(map(RunScore._make, store.index.rows(sql, episode)))


def voided_tasks(store: Store, episode: str) -> list[tuple[str, str, str]]:
    """Returns each agent, condition and task of which an episode has a voided run of its own."""
    return store.index.rows(
        "SELECT DISTINCT agent, condition, task FROM runs WHERE episode = ? AND voided", episode
    )


def covered(store: Store, episode: str) -> list[tuple[str, str, str, str]]:
    """Returns each agent, condition, task and grading version that has a scored run in an episode."""
    sql = f"SELECT DISTINCT agent, condition, task, grader FROM runs WHERE {_COUNTED} AND scored"
    return store.index.rows(sql, episode)


class Effort(NamedTuple):
    agent: str
    condition: str
    wall_ms: int | None
    tokens: int | None
    passed: bool


def efforts(store: Store, episode: str) -> list[Effort]:
    """Returns what each scored run of an episode took."""
    sql = f"SELECT agent, condition, wall_ms, tokens, outcome = 'pass' FROM runs WHERE {_COUNTED} AND scored"
    return [Effort(*row) for row in store.index.rows(sql, episode)]


class Brief(NamedTuple):
    id: str
    task: str
    agent: str
    condition: str
    attempt: int
    state: str
    outcome: Outcome | None
    score: float | None
    scored: bool | None
    voided: bool
    ended: str | None
    fills: bool
    episode: str


def briefs(store: Store, episode: str) -> list[Brief]:
    """Returns the runs that count in an episode, the reused ones first, without reading their records."""
    sql = f"SELECT {', '.join(Brief._fields)} FROM runs WHERE {_COUNTED} ORDER BY episode = ?1, attempt, seq"
    return list(map(Brief._make, store.index.rows(sql, episode)))
