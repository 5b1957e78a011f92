"""Chooses which runs of two episodes stand for "before" and for "now". Reuse and resuming mix up their order."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from episodes.records.run import Run


@dataclass
class Pair:
    """Two arms' runs on the tasks in common."""

    baseline: str
    arm: str
    before: list[Run] = field(default_factory=list)
    after: list[Run] = field(default_factory=list)
    same: set[str] = field(
        default_factory=set
    )  # tasks with no run since, which have the same runs on both sides
    set_aside: int = 0  # scored runs that were dropped from a side, as they belong to the other's time
    reversed: int = 0  # tasks on which the arm is another build, with runs older than the baseline's
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by task


def pair(
    names: tuple[str, str],
    before: list[Run],
    after: list[Run],
    tasks: Sequence[str],
    unchanged: Collection[str],
    episode: str,
) -> Pair:
    """Pairs runs task by task. `episode` is the later one. On the `unchanged` tasks both sides are one build, so
    only time tells them apart."""
    found, runs = Pair(*names), (by_task(before), by_task(after))
    for task in tasks:
        old, new = (side.get(task, []) for side in runs)
        if not (_scored(old) and _scored(new)):
            found.left_out[task] = f"{found.arm} has no scored run in one episode"
            continue
        if task not in unchanged:
            found.reversed += min(_times(new)) < max(_times(old))
            kept = old, new
        elif not all(map(_scored, kept := _in_order(old, new, episode))):
            shared = [run for run in new if run["run"] in _scored(old)]
            if not shared or _scored(kept[1]):
                found.left_out[task] = (
                    f"{found.arm} ran it first in this episode, and then in the earlier one"
                )
                continue
            kept = shared, shared
            found.same.add(task)
        found.set_aside += len(_scored(old)) + len(_scored(new)) - sum(len(_scored(side)) for side in kept)
        found.before += kept[0]
        found.after += kept[1]
    return found


def _in_order(old: list[Run], new: list[Run], episode: str) -> tuple[list[Run], list[Run]]:
    """Returns the runs of one build such that all of the first began before any of the second.

    The later episode keeps its own runs, and those that it reused if they are newer than all of the earlier one's.
    """
    last_before = max(_times(old))
    new = [run for run in new if run["episode"] == episode or _time(run) > last_before]
    first_now = min(_times(new), default=None)
    return [run for run in old if first_now is None or _time(run) < first_now], new


def by_task(runs: Iterable[Run]) -> dict[str, list[Run]]:
    found: dict[str, list[Run]] = {}
    for run in runs:
        found.setdefault(run["task"], []).append(run)
    return found


def _scored(runs: list[Run]) -> set[str]:
    return {run["run"] for run in runs if run["scored"]}


def _time(run: Run) -> tuple[str, int]:
    return run["at"], run["seq"]


def _times(runs: list[Run]) -> list[tuple[str, int]]:
    return [_time(run) for run in runs if run["scored"]]
