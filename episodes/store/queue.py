"""The queue of detached episodes that are waiting their turn, and their logs. It is no part of the ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

import orjson

from episodes.store import Store


class Queued(TypedDict):
    episode: str
    label: str  # of its version


def log_of(store: Store, episode: str) -> Path:
    return store.root / "logs" / f"{episode}.log"


def waiting(store: Store) -> list[Queued]:
    """Returns the episodes that are waiting, first in line first. A published site shows none."""
    found: list[Queued] = []
    for path in () if store.is_pinned else sorted(store.root.glob("queue/*")):
        with suppress(FileNotFoundError, orjson.JSONDecodeError):  # it is leaving or joining
            found.append(orjson.loads(path.read_bytes()))
    return [entry for entry in found if store.is_running(entry["episode"])]


@contextmanager
def joined(store: Store, entry: Queued) -> Iterator[None]:
    """Keeps an episode in the queue. Hold `store.running` for it first."""
    for stale in store.root.glob(f"queue/*-{entry['episode']}"):
        stale.unlink()
    path = store.root / "queue" / f"{time.time_ns():020}-{entry['episode']}"
    path.parent.mkdir(0o700, exist_ok=True)
    path.write_bytes(orjson.dumps(entry))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def ahead_of(store: Store, episode: str) -> list[str]:
    """Returns the episodes that are running, or waiting in front of this one."""
    order = [entry["episode"] for entry in waiting(store)]
    behind = order[order.index(episode) :] if episode in order else [episode]
    return [each for each in store.running_episodes() if each not in behind]
