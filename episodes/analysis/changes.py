"""Lists what changed in an arm's setup, or in a task, between two episodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from episodes.analysis.report_types import Change
from episodes.records import identity
from episodes.records.kinds import Episode
from episodes.records.plan import Plan, read_plan
from episodes.records.run import Run
from episodes.store import Store, runs
from versions.diff import differences
from versions.files.objects import Objects
from versions.model.manifest import Manifest, read_manifest
from versions.model.roster import Agent

_MOST_CHANGES = 30  # for each arm
_PARTS = {  # readable names for a task's keys
    "prompt_blob": "prompt",
    "hidden_tree": "hidden files",
    "files_tree": "files",
    "solution_tree": "solution",
    "skills_tree": "skills",
}


class Reader(Protocol):
    """The reader of a comparison. Each method hides the objects that they may not see."""

    def manifest(self, manifest: Manifest) -> Manifest: ...
    def agent(self, agent: Agent) -> Agent: ...


@dataclass
class Side:
    """One of two episodes that are compared."""

    store: Store
    episode: Episode

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.store.objects, self.episode["plan_doc"])

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.store.objects, self.episode["version"])

    @cached_property
    def runs(self) -> list[Run]:
        return list(runs.counted_in(self.store, self.episode["episode"]))

    @property
    def arms(self) -> list[tuple[str, str]]:
        return [(agent["name"], each) for agent in self.plan["agents"] for each in self.plan["conditions"]]

    def agent(self, name: str) -> Agent:
        return next(agent for agent in self.plan["agents"] if agent["name"] == name)

    def runs_of(self, arm: tuple[str, str]) -> list[Run]:
        return [run for run in self.runs if (run["agent"], run["condition"]) == arm]


def of_arm(
    sides: tuple[Side, Side], arm: tuple[str, str], name: str, tasks: Sequence[str], reader: Reader | None
) -> list[Change]:
    objects = sides[0].store.objects
    before, after = (_described(side, arm, reader) for side in sides)
    listed = [
        *differences.of_manifests(objects, before, after),
        *_additions(objects, sides, arm[1], tasks),
    ]
    found = [
        Change(arm=name, path=path, change=change, detail=detail)
        for path, change, detail in dict.fromkeys((d.path, d.change, d.detail) for d in listed)
    ]
    if (unlisted := len(found) - _MOST_CHANGES) > 0:
        found[_MOST_CHANGES:] = [
            Change(arm=name, path="…", change="changed", detail=f"and {unlisted:,} more")
        ]
    return found


def unchanged_on(sides: tuple[Side, Side], arm: tuple[str, str], tasks: Sequence[str]) -> set[str]:
    """Returns the tasks on which an arm is the same build in both episodes."""
    before, after = (identity.build_of(side.manifest, side.agent(arm[0]), arm[1]) for side in sides)

    def start(side: Side, task: str) -> object:
        return side.manifest["tasks"][task].get("starts", {}).get(arm[1])

    return {task for task in tasks if before == after and start(sides[0], task) == start(sides[1], task)}


def _described(side: Side, arm: tuple[str, str], reader: Reader | None) -> Mapping[str, object]:
    agent = side.agent(arm[0])
    served = {model for run in side.runs_of(arm) if run["scored"] for model in run.get("served_models", ())}
    manifest, agent = (
        (reader.manifest(side.manifest), reader.agent(agent)) if reader else (side.manifest, agent)
    )
    return {**identity.build_of(manifest, agent, arm[1]), "served_models": sorted(served)}


def _additions(
    objects: Objects, sides: tuple[Side, Side], condition: str, tasks: Sequence[str]
) -> Iterator[differences.Difference]:
    """Yields how the files and tools that a condition adds to these tasks have changed."""
    seen = []
    for task in tasks:
        starts = [side.manifest["tasks"][task].get("starts", {}).get(condition) for side in sides]
        if starts[0] and starts[1] and starts[0] != starts[1]:
            added = [
                {key: tree for key, tree in start.items() if key != "start_tree"} for start in starts if start
            ]
            if added[0] == added[1]:
                yield differences.Difference("condition/start", "changed", "its script made other files")
            elif added not in seen:
                seen.append(added)
                yield from differences.of_manifests(objects, {"condition": added[0]}, {"condition": added[1]})


def of_task(before: Manifest, after: Manifest, name: str) -> list[str]:
    """Returns the parts in which a task differs between two versions."""
    old, new = (dict(manifest["tasks"][name].items()) for manifest in (before, after))
    keys = [key for key in sorted(old.keys() | new.keys() - {"base_hash"}) if old.get(key) != new.get(key)]
    parts = [_PARTS.get(key, key) for key in keys if key not in ("starts", "base_hash")]
    if before["protocol"] != after["protocol"]:
        parts.append("protocol")
    return parts or ["start"]
