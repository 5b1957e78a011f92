"""Finds the voided runs of an episode that can be attempted again when it is resumed."""

from episodes.records import outcome
from episodes.store import Store, find, runs
from versions.errors import InputError


def voided_runs(store: Store, episode: str) -> list[str]:
    """Returns the voided runs that still fill their place in the plan. An excluded task gets no new attempts."""
    excluded = find.episode(store, episode)["excluded"]
    found, is_regraded = [], False
    for run in runs.each(store, episode):
        is_regraded |= run.get("graded_by") not in (None, run["version"])
        if run["voided"] and run["task"] not in excluded and outcome.fills_its_slot(run):
            found.append(run["run"])
    if found and is_regraded:
        raise InputError(
            f"episode {episode} was regraded, so new runs would meet other checks than the rest did",
            "regrade it with its own version, attempt the voided runs again, and then regrade it as before",
        )
    return found
