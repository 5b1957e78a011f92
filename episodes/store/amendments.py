"""Queries for what has been appended on top of runs: revisions and ratings."""

from episodes.records.kinds import Rating, Revision
from episodes.store import Store, runs
from versions.model.roster import BUILT_IN_AGENTS

REMOVALS = ("redact", "withdraw")  # the actions that remove bytes
_UNRATED = f"""
SELECT id FROM runs
WHERE scored AND ended IS NOT NULL AND agent NOT IN {BUILT_IN_AGENTS} AND episode = coalesce(?1, episode)
AND NOT EXISTS (SELECT 1 FROM ratings WHERE run = runs.id AND author = coalesce(?2, author))
ORDER BY random() LIMIT 1
"""


def revisions_of(store: Store, run: str) -> list[Revision]:
    return store.index.docs("SELECT doc FROM revisions WHERE run = ? ORDER BY seq", run)


def newest_revisions(store: Store, limit: int, skip: int) -> list[Revision]:
    return store.index.docs("SELECT doc FROM revisions ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, skip)


def any_redaction(store: Store) -> bool:
    return bool(store.index.rows("SELECT 1 FROM revisions WHERE action IN (?, ?) LIMIT 1", *REMOVALS))


def ratings_of(store: Store, run: str) -> list[Rating]:
    return store.index.docs("SELECT doc FROM ratings WHERE run = ? ORDER BY seq", run)


def ratings_by_run(store: Store) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for rating in store.index.docs("SELECT doc FROM ratings"):
        found.setdefault(rating["run"], []).append(rating["rating"])
    return found


def rated_in(store: Store, episode: str) -> list[tuple[str, str, str]]:
    """Returns the id, agent and condition of each scored run that counts in an episode and has a rating."""
    sql = f"SELECT id, agent, condition FROM runs WHERE id IN (SELECT run FROM ratings) AND scored AND {runs.COUNTS_IN.format('?1')}"
    return store.index.rows(sql, episode)


def draw_unrated(store: Store, episode: str | None, reviewer: str | None) -> str | None:
    """Returns a run, at random, that this reviewer has not rated. With no reviewer, one that nobody has."""
    return next((run for (run,) in store.index.rows(_UNRATED, episode, reviewer)), None)
