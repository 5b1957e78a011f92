"""Sums each arm's passes, scores, cost and time by task within one episode, as input to the leaderboard."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from math import fsum
from typing import NamedTuple

from episodes.analysis.report_types import MeanScore, TaskRate
from episodes.analysis.stats import rates
from episodes.analysis.stats.paired import Results
from episodes.analysis.stats.scale import Scale
from episodes.records import identity
from episodes.records.plan import read_plan
from episodes.store import Store, find, runs, version_facts
from episodes.store.runs import RunScore
from versions.files.objects import Objects, canonical, digest
from versions.model.manifest import read_manifest
from versions.model.roster import Checkout


class Cell(NamedTuple):
    """Sums over one arm's scored runs of one task. See `runs.Tally`."""

    runs: int
    passes: int
    cost_usd: float
    priced: int
    cost_unknown: int
    wall_ms: float
    timed: int
    scores: tuple[float | None, ...]

    def results(self, task: str, measured: Scale) -> Results:
        return Results(tuple(measured.counted(task, score) for score in self.scores))


class Figures(TaskRate, MeanScore):
    tasks: int
    passes: int
    scored: int
    cost_usd: float | None  # this and the time are of one attempt: the mean over tasks of each task's mean
    runs_of_unknown_cost: int
    time_ms: float | None


@dataclass
class ArmResult:
    """One arm's results in one episode."""

    episode: str
    version: str
    at: str
    build: str  # the hash of all that the arm is on every task
    starts: Mapping[str, str]  # the hash of what its condition makes of each task
    has_a_model: bool
    is_scripted: bool
    note: str | None
    checkout: Checkout | None
    own: dict[str, Cell] = field(default_factory=dict)  # by task
    reused: dict[str, Cell] = field(default_factory=dict)
    scores: set[RunScore] = field(default_factory=set)  # the distinct ones
    voided: set[str] = field(default_factory=set)  # tasks
    fingerprints: set[str | None] = field(default_factory=set)

    @functools.cached_property
    def task_set(self) -> str:
        return digest(canonical(sorted(self.own | self.reused)))[:16]


def pooled(parts: Iterable[Mapping[str, Cell]]) -> dict[str, Cell]:
    by_task: dict[str, list[Cell]] = {}
    for part in parts:
        for task, cell in part.items():
            by_task.setdefault(task, []).append(cell)
    return {task: _sum(cells) for task, cells in by_task.items()}


def _sum(cells: list[Cell]) -> Cell:
    *counts, scores = zip(*cells, strict=True)
    return Cell._make([*map(sum, counts), tuple(chain.from_iterable(scores))])


def figures(by_task: Mapping[str, Cell], measured: Scale) -> Figures:
    cells = by_task.values()
    passed = rates.over_tasks([cell.passes / cell.runs for cell in cells])
    scored: MeanScore = {"mean_score": passed["task_rate"], "score_interval": passed["task_interval"]}
    if measured.has_scores:
        means = [cell.results(task, measured).mean for task, cell in by_task.items()]
        scored = rates.mean_score(means, measured.are_shares)
    costs = [cell.cost_usd / cell.priced for cell in cells if cell.priced]
    times = [cell.wall_ms / cell.timed for cell in cells if cell.timed]
    return {
        "tasks": len(cells),
        "passes": sum(cell.passes for cell in cells),
        "scored": sum(cell.runs for cell in cells),
        **passed,
        **scored,
        "cost_usd": fsum(costs) / len(costs) if costs else None,
        "runs_of_unknown_cost": sum(cell.cost_unknown for cell in cells),
        "time_ms": fsum(times) / len(times) if times else None,
    }


@functools.lru_cache(4096)
def of_episode(
    store: Store, name: str, changed: int, wanted: frozenset[str]
) -> Mapping[tuple[str, str], ArmResult]:
    """Returns the results of each arm that has scored runs, by agent and condition.
    `wanted` has the hashes of the tasks that count. `changed` only invalidates the cache."""
    objects, episode = store.objects, find.episode(store, name)
    manifest, plan = read_manifest(objects, episode["version"]), read_plan(objects, episode["plan_doc"])
    agents = {agent["name"]: agent for agent in plan["agents"]}
    found: dict[tuple[str, str], ArmResult] = {}
    for tally in runs.tallies(store, name):
        if not (result := found.get(tally[:2])):
            agent = agents[tally.agent]
            result = found[tally[:2]] = ArmResult(
                name,
                episode["version"],
                episode["at"],
                digest(canonical(identity.build_of(manifest, agent, tally.condition))),
                _starts(
                    objects, episode["version"] if tally.reused else tally.grader, tally.condition, wanted
                ),
                bool(agent["provider"]) or episode["purpose"] == "imported",
                bool(agent["provider"] and agent["provider"]["script_blob"]),
                episode.get("note"),
                agent.get("checkout"),
            )
        if version_facts.task_hashes(objects, tally.grader)[tally.task] in wanted:
            result.fingerprints.add(tally.fingerprint)
            result.scores.update(
                RunScore(*tally[:3], passed, tally.score)
                for passed, count in ((True, tally.passes), (False, tally.runs - tally.passes))
                if count
            )
            cell = Cell._make([*tally[7:], (tally.score,) * tally.runs])
            cells = result.reused if tally.reused else result.own
            cells[tally.task] = _sum([cells[tally.task], cell]) if tally.task in cells else cell
    for agent_name, condition, task in runs.voided_tasks(store, name):
        if (agent_name, condition) in found and version_facts.task_hashes(objects, episode["version"])[
            task
        ] in wanted:
            found[agent_name, condition].voided.add(task)
    return found


@functools.lru_cache(64)
def _starts(objects: Objects, version: str, condition: str, wanted: frozenset[str]) -> Mapping[str, str]:
    """Returns a hash of a condition's start for each of a version's tasks that is wanted."""
    hashes = version_facts.task_hashes(objects, version)
    return {
        name: digest(canonical(task.get("starts", {}).get(condition)))
        for name, task in read_manifest(objects, version)["tasks"].items()
        if hashes[name] in wanted
    }
