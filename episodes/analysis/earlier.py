"""Finds the earlier episodes that an episode can be compared with, and the one that is its fair match."""

import functools
from typing import NamedTuple

from episodes.records.kinds import Episode
from episodes.store import Store, find, runs, status, version_facts

MOST_LISTED = 30
_FAIR = 0.9  # of what the best match shares


class Earlier(NamedTuple):
    episode: Episode
    arms: int  # in common
    tasks: int  # the same, and graded alike
    is_the_match: bool


class _Cell(NamedTuple):
    agent: str
    condition: str
    task_hash: str


def candidates(store: Store, episode: Episode) -> list[Earlier]:
    """Returns the latest episodes that share an arm and a task with this one, newest first.

    The fair match is the newest that shares nearly as much as any does, and at least half of the tasks.
    """
    history = status.of_benchmark(store, find.version(store, episode["version"])["name"])
    own = _cells(
        store, episode["episode"], next(n for each, n in history if each["episode"] == episode["episode"])
    )
    found, best = list[tuple[Episode, frozenset[_Cell]]](), 0
    for other, changed in reversed(history):
        is_earlier = other["purpose"] == episode["purpose"] != "fork" and status.started(
            other
        ) < status.started(episode)
        if is_earlier and (shared := own & _cells(store, other["episode"], changed)):
            found.append((other, shared))
            best = max(best, len(shared))
            if best == len(own) and len(found) >= MOST_LISTED:
                break
    fair = (
        other for other, shared in found if len(shared) >= _FAIR * best and 2 * _tasks(shared) >= _tasks(own)
    )
    match = next(fair, None)
    return [
        Earlier(other, len({cell[:2] for cell in shared}), _tasks(shared), other is match)
        for number, (other, shared) in enumerate(found)
        if number < MOST_LISTED or other is match
    ]


def _tasks(cells: frozenset[_Cell]) -> int:
    return len({cell.task_hash for cell in cells})


@functools.lru_cache(256)
def _cells(store: Store, episode: str, changed: int) -> frozenset[_Cell]:
    """Returns what an episode has scored runs of. `changed` only invalidates the cache."""
    return frozenset(
        _Cell(agent, condition, version_facts.task_hashes(store.objects, grader)[task])
        for agent, condition, task, grader in runs.covered(store, episode)
    )
