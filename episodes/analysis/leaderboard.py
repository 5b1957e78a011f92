"""Ranks every arm that a benchmark has had on the tasks of one version, with each arm's history."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypedDict

from episodes.analysis import excluded_tasks, report_warnings, standings
from episodes.analysis.standings import ArmResult, Cell, Figures
from episodes.analysis.stats import multiple_testing, paired, scale
from episodes.analysis.stats.scale import Scale
from episodes.records import labels
from episodes.records.kinds import POOLED, Version
from episodes.store import Store, catalog, find, status, version_facts
from versions.model.roster import Checkout
from versions.units import plural


class Build(Figures):
    """All the runs of one build of an arm."""

    build: str  # a hash of its harness, model, effort, options, provider and condition
    episodes: list[str]  # newest first
    label: str  # of the version on which it last ran
    last_at: str
    note: str | None  # of the episode in which it last ran
    checkout: Checkout | None  # of its harness, in that episode


class Point(Figures):
    """An arm in one episode: its own runs, and on a task that it only reused, those of the last episode to run it."""

    episode: str
    at: str
    label: str
    task_set: str  # equal where two points are of the same tasks
    build: int  # 0 is the build that stands for the arm, 1 the first of its `history`, and so on
    new_runs: int  # that the episode made itself


class Entry(Build):
    arm: str
    agent: str
    condition: str
    missing_tasks: list[str]
    rank: int | None  # 1 + the arms that are shown to be better; None if it lacks tasks
    lowest_rank: int | None  # behind all the arms that it is not shown to beat
    tied_with: list[str]
    history: list[Build]  # its other builds, newest first
    newer_builds: int  # how many of those came later, and lack tasks
    trend: list[Point]  # oldest first


class Leaderboard(TypedDict):
    benchmark: str
    version: str
    label: str
    tasks: int
    has_scores: bool  # some run's score says more than pass or fail, so scores lead
    arms: list[Entry]  # best first
    unranked: list[Entry]
    warnings: list[str]


@dataclass
class _BuildResults:
    """One build's results in each episode, newest first."""

    arm_results: list[ArmResult]
    starts: dict[str, str]
    siblings: list["_BuildResults"]  # it, and builds that differ only in some tasks' starts

    @functools.cached_property
    def cells(self) -> dict[str, Cell]:
        """Its totals by task. As `--reuse` does, it takes its siblings' runs where their starts match."""
        borrowed = (
            {
                task: cell
                for task, cell in result.own.items()
                if pool.starts.get(task) == self.starts.get(task)
            }
            for pool in self.siblings
            if pool is not self
            for result in pool.arm_results
        )
        return standings.pooled([*(result.own for result in self.arm_results), *borrowed])

    @property
    def attempted(self) -> set[str]:
        """Its tasks, with those whose runs were voided. Or else voiding a run would bring an older build back."""
        return {*self.cells, *(task for result in self.arm_results for task in result.voided)}

    def accepts(self, result: ArmResult) -> bool:
        """Says whether a result is of this build, going by what its condition adds to each task."""
        return result.starts.items() <= self.starts.items() or all(
            self.starts.get(task, start) == start for task, start in result.starts.items()
        )


def build_leaderboard(store: Store, version: Version) -> Leaderboard:
    """Returns a version's leaderboard. It is cached and shared, so don't change it."""
    episodes = status.of_benchmark(store, version["name"])
    results = tuple((e["episode"], changed) for e, changed in episodes if e["purpose"] in POOLED)
    return _cached_leaderboard(store, version["version"], results)


@functools.lru_cache(16)
def _cached_leaderboard(store: Store, version: str, episodes: tuple[tuple[str, int], ...]) -> Leaderboard:
    chosen, tasks = find.version(store, version), version_facts.task_hashes(store.objects, version)
    named = {each["version"]: find.label(each) for each in catalog.versions_of(store, chosen["name"])}
    arm_results: dict[tuple[str, str], list[ArmResult]] = {}
    excluded = excluded_tasks.among(store, (find.episode(store, name) for name, _ in episodes), tasks)
    tasks = {task: digest for task, digest in tasks.items() if task not in excluded}
    wanted = frozenset(tasks.values())
    for episode, changed in episodes:
        for arm, result in standings.of_episode(store, episode, changed, wanted).items():
            arm_results.setdefault(arm, []).append(result)
    agents, conditions = ({arm[part] for arm in arm_results} for part in (0, 1))
    measured = scale.of_scores(run for found in arm_results.values() for each in found for run in each.scores)
    entries, current_builds = list[Entry](), dict[str, _BuildResults]()
    for (agent, condition), found in sorted(arm_results.items()):
        name, pools = labels.short_arm_name(agent, condition, agents, conditions), _builds(found)
        newer = max(
            range(len(pools)), key=lambda number: len(pools[number].attempted)
        )  # the first of the fullest
        pools.insert(0, pools.pop(newer))
        current_builds[name] = pools[0]
        entries.append(
            {
                "arm": name,
                "agent": agent,
                "condition": condition,
                **_build(pools[0], named, measured),
                "missing_tasks": sorted(tasks.keys() - pools[0].cells.keys()),
                "rank": None,
                "lowest_rank": None,
                "tied_with": [],
                "history": [_build(pool, named, measured) for pool in pools[1:]],
                "newer_builds": newer,
                "trend": _trend(found, pools, named, measured),
            }
        )
    ranked = sorted((e for e in entries if not e["missing_tasks"]), key=lambda e: -(e["mean_score"] or 0))
    warnings = _rank(ranked, current_builds, measured) + [
        f"{entry['arm']} has a newer build, tried on {entry['history'][0]['tasks']} of {plural(len(tasks), 'task')}."
        " The one before stands until it has as many."
        for entry in entries
        if entry["newer_builds"]
    ]
    return {
        "benchmark": chosen["name"],
        "version": version,
        "label": find.label(chosen),
        "tasks": len(tasks),
        "has_scores": measured.has_scores,
        "arms": ranked,
        "unranked": [entry for entry in entries if entry["missing_tasks"]],
        "warnings": excluded_tasks.warnings(excluded) + warnings + _warnings(current_builds),
    }


def _builds(arm_results: Sequence[ArmResult]) -> list[_BuildResults]:
    """Groups an arm's results into builds, the one that ran last first."""
    pools, by_hash = list[_BuildResults](), dict[str, list[_BuildResults]]()
    for result in reversed(arm_results):
        alike = by_hash.setdefault(result.build, [])
        if not (pool := next((pool for pool in alike if pool.accepts(result)), None)):
            alike.append(pool := _BuildResults([], {}, alike))
            pools.append(pool)
        pool.arm_results.append(result)
        pool.starts.update(result.starts)
    return pools


def _build(pool: _BuildResults, named: Mapping[str, str], measured: Scale) -> Build:
    newest = pool.arm_results[0]
    return {
        **standings.figures(pool.cells, measured),
        "build": newest.build,
        "episodes": [result.episode for result in pool.arm_results],
        "label": named[newest.version],
        "last_at": newest.at,
        "note": newest.note,
        "checkout": newest.checkout,
    }


def _trend(
    arm_results: Sequence[ArmResult],
    pools: Sequence[_BuildResults],
    named: Mapping[str, str],
    measured: Scale,
) -> list[Point]:
    """Returns a point for each episode. Pooling what it reused would move the line though nothing ran."""
    builds = {result.episode: number for number, pool in enumerate(pools) for result in pool.arm_results}
    points, latest = list[Point](), dict[tuple[str, str, str | None], Cell]()
    for result in arm_results:
        starts = result.starts
        latest |= {(result.build, task, starts.get(task)): cell for task, cell in result.own.items()}
        carried = {
            task: latest.get((result.build, task, starts.get(task)), cell)
            for task, cell in result.reused.items()
        }
        if cells := carried | result.own:
            points.append(
                {
                    **standings.figures(cells, measured),
                    "episode": result.episode,
                    "at": result.at,
                    "label": named[result.version],
                    "task_set": result.task_set,
                    "build": builds[result.episode],
                    "new_runs": sum(cell.runs for cell in result.own.values()),
                }
            )
    return points


def _rank(ranked: Sequence[Entry], current_builds: Mapping[str, _BuildResults], measured: Scale) -> list[str]:
    """Fills in ranks and ties from paired tests, and returns a warning if there are too few tasks.
    It reserves the share of the 5% that a report spends on other tests, so it finds no more than a report."""
    cells, tests = {entry["arm"]: current_builds[entry["arm"]].cells for entry in ranked}, []
    well_tried = sum(
        any(c.runs >= multiple_testing.ENOUGH_RUNS for c in by_task.values()) for by_task in cells.values()
    )
    with_a_model = sum(current_builds[arm].arm_results[0].has_a_model for arm in cells)
    results = {
        arm: [by_task[task].results(task, measured) for task in sorted(by_task)]
        for arm, by_task in cells.items()
    }
    for better, worse in combinations(ranked, 2):
        pairs = list(zip(results[worse["arm"]], results[better["arm"]], strict=True))
        differences, runs = [paired.difference(*pair) for pair in pairs], (worse["scored"], better["scored"])
        tests.append(multiple_testing.over_tasks(paired.p_value(pairs), differences, len(pairs), runs))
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


def _warnings(current_builds: Mapping[str, _BuildResults]) -> list[str]:
    arm_results = [result for pool in current_builds.values() for result in pool.arm_results if result.own]
    warnings = report_warnings.of_fingerprints(
        {seen for result in arm_results for seen in result.fingerprints}
    )
    if len({result.episode for result in arm_results}) > 1:
        warnings.append(
            "These runs are from several episodes, so they weren't shuffled together,"
            " and the host or provider may have changed between them."
        )
    if scripted := [arm for arm, pool in current_builds.items() if pool.arm_results[0].is_scripted]:
        warnings.append(f"These arms have a scripted model: {', '.join(scripted)}.")
    return warnings
