"""Every arm that a benchmark has had, ranked on the tasks of one version, with its history."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypedDict

from episodes.analysis import cautions, standings
from episodes.analysis.standings import Cell, Score, Showing
from episodes.analysis.stats import multiple_testing, paired
from episodes.analysis.stats.paired import Counts
from episodes.records import labels
from episodes.records.kinds import POOLED, Version
from episodes.store import Store, catalog, find, status, version_facts


class Build(Score):
    """All the runs of one build of an arm."""

    build: str  # a hash of its harness, model, effort, options, provider and condition
    episodes: list[str]  # newest first
    label: str  # of the version on which it last ran
    last_at: str


class Point(Score):
    """An arm in one episode."""

    episode: str
    at: str
    label: str
    task_set: str  # equal where two points are of the same tasks
    build: int  # 0 is the one that stands for the arm, 1 the first of its `history`, and so on


class Entry(Build):
    arm: str
    agent: str
    condition: str
    missing_tasks: list[str]
    rank: int | None  # 1 + the arms that are shown to be better; None if it lacks tasks
    lowest_rank: int | None  # behind all the arms that it is not shown to beat
    tied_with: list[str]
    history: list[Build]  # its earlier builds, newest first
    trend: list[Point]  # oldest first


class Leaderboard(TypedDict):
    benchmark: str
    version: str
    label: str
    tasks: int
    arms: list[Entry]  # best first
    unranked: list[Entry]
    warnings: list[str]


@dataclass
class _Pool:
    """The showings of one build, newest first."""

    showings: list[Showing]
    starts: dict[str, str]
    kin: list["_Pool"]  # with itself: the builds that differ only in what their condition adds to some tasks

    @functools.cached_property
    def cells(self) -> dict[str, Cell]:
        """On the other tasks, its kin were given just what it was, and `--reuse` takes their runs too."""
        borrowed = (
            {
                task: cell
                for task, cell in showing.own.items()
                if pool.starts.get(task) == self.starts.get(task)
            }
            for pool in self.kin
            if pool is not self
            for showing in pool.showings
        )
        return standings.pooled([*(showing.own for showing in self.showings), *borrowed])

    def takes(self, showing: Showing) -> bool:
        """A condition may add other files to each task, so a build is known by those too."""
        return showing.starts.items() <= self.starts.items() or all(
            self.starts.get(task, start) == start for task, start in showing.starts.items()
        )


def build_leaderboard(store: Store, version: Version) -> Leaderboard:
    """The result is shared between callers, and must only be read."""
    episodes = status.of_benchmark(store, version["name"])
    results = tuple((e["episode"], changed) for e, changed in episodes if e["purpose"] in POOLED)
    return _of(store, version["version"], results)


@functools.lru_cache(16)
def _of(store: Store, version: str, episodes: tuple[tuple[str, int], ...]) -> Leaderboard:
    chosen, tasks = find.version(store, version), version_facts.task_hashes(store.objects, version)
    named = {each["version"]: find.label(each) for each in catalog.versions_of(store, chosen["name"])}
    showings: dict[tuple[str, str], list[Showing]] = {}
    wanted = frozenset(tasks.values())
    for episode, changed in episodes:
        for arm, showing in standings.of_episode(store, episode, changed, wanted).items():
            showings.setdefault(arm, []).append(showing)
    agents, conditions = ({arm[part] for arm in showings} for part in (0, 1))
    entries, standing = list[Entry](), dict[str, _Pool]()
    for (agent, condition), found in sorted(showings.items()):
        name, pools = labels.told_apart(agent, condition, agents, conditions), _builds(found)
        standing[name] = pools[0]
        entries.append(
            {
                "arm": name,
                "agent": agent,
                "condition": condition,
                **_build(pools[0], named),
                "missing_tasks": sorted(tasks.keys() - pools[0].cells.keys()),
                "rank": None,
                "lowest_rank": None,
                "tied_with": [],
                "history": [_build(pool, named) for pool in pools[1:]],
                "trend": _trend(found, pools, named),
            }
        )
    ranked = sorted((e for e in entries if not e["missing_tasks"]), key=lambda e: -(e["task_rate"] or 0))
    warnings = _rank(ranked, standing)
    return {
        "benchmark": chosen["name"],
        "version": version,
        "label": find.label(chosen),
        "tasks": len(tasks),
        "arms": ranked,
        "unranked": [entry for entry in entries if entry["missing_tasks"]],
        "warnings": warnings + _warnings(standing),
    }


def _builds(showings: Sequence[Showing]) -> list[_Pool]:
    """Sorts an arm's showings into builds, the one that ran last first."""
    pools, by_hash = list[_Pool](), dict[str, list[_Pool]]()
    for showing in reversed(showings):
        alike = by_hash.setdefault(showing.build, [])
        if not (pool := next((pool for pool in alike if pool.takes(showing)), None)):
            alike.append(pool := _Pool([], {}, alike))
            pools.append(pool)
        pool.showings.append(showing)
        pool.starts.update(showing.starts)
    return pools


def _build(pool: _Pool, named: Mapping[str, str]) -> Build:
    newest = pool.showings[0]
    is_one_episode = len(pool.showings) == 1 and newest.own == newest.counted and len(pool.kin) == 1
    return {
        **(newest.score if is_one_episode else standings.score(pool.cells)),
        "build": newest.build,
        "episodes": [showing.episode for showing in pool.showings],
        "label": named[newest.version],
        "last_at": newest.at,
    }


def _trend(showings: Sequence[Showing], pools: Sequence[_Pool], named: Mapping[str, str]) -> list[Point]:
    builds = {showing.episode: number for number, pool in enumerate(pools) for showing in pool.showings}
    return [
        {
            **s.score,
            "episode": s.episode,
            "at": s.at,
            "label": named[s.version],
            "task_set": s.task_set,
            "build": builds[s.episode],
        }
        for s in showings
        if s.counted
    ]


def _rank(ranked: Sequence[Entry], standing: Mapping[str, _Pool]) -> list[str]:
    """Fills in ranks and ties, from a paired test of every two arms. Returns a warning if none could find anything.

    It sets aside what a report spends on single tasks and on tokens, so it parts no arms that a report wouldn't.
    """
    cells, tests = {entry["arm"]: standing[entry["arm"]].cells for entry in ranked}, []
    well_tried = sum(
        any(c.runs >= multiple_testing.ENOUGH_RUNS for c in by_task.values()) for by_task in cells.values()
    )
    with_a_model = sum(standing[arm].showings[0].has_a_model for arm in cells)
    for better, worse in combinations(ranked, 2):
        theirs = cells[worse["arm"]]
        counts = [
            Counts(theirs[t].passes, theirs[t].runs, c.passes, c.runs)
            for t, c in cells[better["arm"]].items()
        ]
        differences, runs = [task.difference for task in counts], (worse["scored"], better["scored"])
        tests.append(multiple_testing.over_tasks(paired.p_value(counts), differences, len(counts), runs))
    multiple_testing.correct(tests, reserved=(2 if well_tried > 1 else 1) * (2 if with_a_model > 1 else 1))
    for entry in ranked:
        entry.update({"rank": 1, "lowest_rank": len(ranked)})
    for (better, worse), test in zip(combinations(ranked, 2), tests, strict=True):
        if test.found:
            worse["rank"] = (worse["rank"] or 0) + 1
            better["lowest_rank"] = (better["lowest_rank"] or 0) - 1
        else:
            better["tied_with"].append(worse["arm"])
            worse["tied_with"].append(better["arm"])
    if tests and all(test.needed for test in tests):
        return [
            f"There are too few tasks to tell these arms apart: it takes {min(t.needed or 0 for t in tests)}."
        ]
    return []


def _warnings(standing: Mapping[str, _Pool]) -> list[str]:
    showings = [showing for pool in standing.values() for showing in pool.showings if showing.own]
    warnings = cautions.of_fingerprints({seen for showing in showings for seen in showing.fingerprints})
    if len({showing.episode for showing in showings}) > 1:
        warnings.append(
            "These runs are from several episodes, so they weren't shuffled together,"
            " and the host or provider may have changed between them."
        )
    if scripted := [arm for arm, pool in standing.items() if pool.showings[0].is_scripted]:
        warnings.append(f"These arms have a scripted model: {', '.join(scripted)}.")
    return warnings
