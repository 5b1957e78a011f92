"""Follows or stops an episode that another process is running, and says how it ended."""

import fcntl
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from episodes.running.episode import Ending
from episodes.store import Store, find, queue, status
from versions.errors import HostError, InputError, NotFound

_EVERY_S = 0.2


def find_id(store: Store, reference: str) -> str:
    """Returns an episode's whole id. One with --reuse is not in the ledger until its turn comes."""
    waiting = [entry["episode"] for entry in queue.waiting(store)]
    if reference == "latest" and waiting:
        return waiting[-1]
    try:
        return find.episode(store, reference)["episode"]
    except NotFound:
        known = {*store.running_episodes(), *(path.stem for path in store.root.glob("logs/*.log"))}
        if len(found := [each for each in known if reference and each.startswith(reference)]) != 1:
            raise
        return found[0]


def follow(store: Store, episode: str, say: Callable[[str], None]) -> Ending:
    """Passes on a detached episode's log, or else its count of attempts, until it is over."""
    with suppress(FileNotFoundError), open(queue.log_of(store, episode), errors="replace") as log:
        is_written = _is_locked(log.fileno())
        if is_written or not store.is_running(episode):  # otherwise it was resumed in a terminal
            while True:
                for line in log:
                    say(line.rstrip("\n"))
                if not is_written:
                    break
                time.sleep(_EVERY_S)
                is_written = _is_locked(log.fileno())
    shown = None
    while store.is_running(episode):
        store.index.sync()
        with suppress(NotFound):
            state = status.episode_status(store, find.episode(store, episode))
            if shown != (shown := f"[{state['filled']}/{state['planned']}]"):
                say(shown)
        time.sleep(_EVERY_S)
    return _ending(store, episode)


def stop(store: Store, episode: str) -> Ending | None:
    """Interrupts an episode as Ctrl-C would, and waits for its runner to record that.
    Returns None for one with --reuse that was still waiting, and so leaves no record."""
    if store.is_running(episode):
        if (pid := store.runner_of(episode)) is None and store.is_running(episode):
            raise InputError(f"episode {episode} is being run on another host, or in another container")
        try:
            with suppress(ProcessLookupError):
                if pid:
                    os.kill(pid, signal.SIGTERM)
        except PermissionError:
            raise InputError(f"episode {episode} is being run by another user") from None
    while store.is_running(episode):
        time.sleep(_EVERY_S / 4)
    store.index.sync()
    try:
        find.episode(store, episode)
    except NotFound:
        return None
    return _ending(store, episode)


def _is_locked(log: int) -> bool:
    """Says whether a runner is still writing to a log."""
    try:
        fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(log, fcntl.LOCK_UN)
    return False


def _ending(store: Store, episode: str) -> Ending:
    store.index.sync()
    log = queue.log_of(store, episode)
    where = f"; see {log}" if log.exists() else ""
    try:
        recorded = find.episode(store, episode)
    except NotFound:
        raise HostError(f"episode {episode} ended before it was planned{where}", "start it again") from None
    state = status.episode_status(store, recorded)
    if state["status"] == "finished":
        return Ending(recorded, "finished")
    if state["stopped_by"] in (None, "failed"):
        why = "failed" if state["stopped_by"] else "lost its runner"
        return Ending(recorded, "failed", HostError(f"the episode {why}{where}", None))
    return Ending(recorded, state["stopped_by"] or "")
