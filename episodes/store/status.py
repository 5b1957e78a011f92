"""Lists a store's episodes, with the status, progress and cost of each."""

from typing import TypedDict

import orjson

from episodes.records.curve import ForkPoint
from episodes.records.kinds import Episode, HarnessCheckout
from episodes.store import Store, find, queue
from versions.model.roster import BUILT_IN_AGENTS
from versions.units import plural, show_cost


class Status(TypedDict):
    episode: str
    version: str
    label: str  # of the version, as shop@3
    purpose: str
    note: str | None
    fork: ForkPoint | None
    checkouts: list[HarnessCheckout]
    started_at: str
    status: (
        str  # queued, running, finished, stopped (by its runner, resumably) or abandoned (its runner died)
    )
    stopped_by: str | None  # why it was stopped
    planned: int  # attempts, less those at tasks that were found broken or flaky
    filled: int  # planned attempts that have had a scored run
    reused: int  # runs of earlier episodes that count in it, beside those planned
    cost_usd: float | None  # of every run so far, scored or not; None if none has a known cost
    runs_of_unknown_cost: int
    jobs: int | None  # attempts at once, at its start
    most_at_once: int | None
    bundled_from: str | None


def episode_status(store: Store, episode: Episode) -> Status:
    running = store.is_running(episode["episode"])
    # It may have finished since the index was read.
    if not running and all(event["event"] == "resumed" for event in episode["progress"][-1:]):
        store.index.sync()
        episode = find.episode(store, episode["episode"])
    last = episode["progress"][-1]["event"] if episode["progress"] else None
    [(filled, cost, unknown)] = store.index.rows(
        "SELECT count(nullif(fills, 0)), sum(cost_usd), count(nullif(cost_unknown, 0)) FROM runs WHERE episode = ?",
        episode["episode"],
    )
    planned = episode["planned"] - sum(episode["skipped"].values())
    if episode["skipped"]:
        filled -= _filled_on_skipped_tasks(store, episode)
    if filled >= planned:
        status = "finished"
    elif running and any(entry["episode"] == episode["episode"] for entry in queue.waiting(store)):
        status = "queued"
    else:
        status = "running" if running else "abandoned" if last in (None, "resumed") else "stopped"
    return {
        "episode": episode["episode"],
        "version": episode["version"],
        "label": find.label(find.version(store, episode["version"])),
        "purpose": episode["purpose"],
        "note": episode.get("note"),
        "fork": episode.get("fork"),
        "checkouts": episode.get("checkouts", []),
        "started_at": episode["at"],
        "status": status,
        "stopped_by": last if status == "stopped" else None,
        "planned": planned,
        "filled": filled,
        "reused": episode["reused_runs"],
        "cost_usd": None if cost is None else round(cost, 10),
        "runs_of_unknown_cost": unknown,
        "jobs": episode["jobs"],
        "most_at_once": max((event.get("most_at_once", 0) for event in episode["progress"]), default=0)
        or None,
        "bundled_from": episode.get("bundled_from"),
    }


def _filled_on_skipped_tasks(store: Store, episode: Episode) -> int:
    sql = "SELECT task, agent, count(*) FROM runs WHERE episode = ? AND fills GROUP BY 1, 2"
    rows = store.index.rows(sql, episode["episode"])
    return sum(
        count for task, agent, count in rows if task in episode["skipped"] and agent not in BUILT_IN_AGENTS
    )


def cost_in_words(state: Status) -> str | None:
    """Formats an episode's cost, or returns None if no model has taken part."""
    cost, unknown = state["cost_usd"], state["runs_of_unknown_cost"]
    if state["purpose"] == "rehearsal":
        return "nothing (rehearsed)"
    if not unknown:
        return None if cost is None else show_cost(cost)
    return f"at least {show_cost(cost)} (unknown for {plural(unknown, 'run')})" if cost else "unknown"


def newest(store: Store, limit: int = -1, version: str | None = None, skip: int = 0) -> list[Status]:
    sql = f"SELECT doc FROM episodes WHERE {'version = ?3' if version else '?3 IS NULL'} ORDER BY seq DESC LIMIT ?1 OFFSET ?2"
    return [episode_status(store, episode) for episode in store.index.docs(sql, limit, skip, version)]


def episodes_of(store: Store, version: str) -> list[Episode]:
    """Returns a version's episodes, oldest first."""
    return store.index.docs("SELECT doc FROM episodes WHERE version = ? ORDER BY seq", version)


def forks_of(store: Store, run: str) -> list[Episode]:
    sql = "SELECT doc FROM episodes WHERE json_extract(CAST(doc AS TEXT), '$.fork.parent') = ? ORDER BY seq"
    return store.index.docs(sql, run)


def of_benchmark(store: Store, benchmark: str) -> list[tuple[Episode, int]]:
    """Returns a benchmark's episodes, oldest first, each with a number that changes with its results."""
    sql = "SELECT episodes.doc, changed FROM episodes JOIN versions ON versions.id = version WHERE name = ?"
    found: list[tuple[Episode, int]] = [(orjson.loads(doc), n) for doc, n in store.index.rows(sql, benchmark)]
    return sorted(found, key=lambda pair: started(pair[0]))


def started(episode: Episode) -> tuple[str, int]:
    """Returns what orders episodes in time. The ledger's order doesn't, as a bundle may bring older ones."""
    return episode["at"], episode["seq"]
