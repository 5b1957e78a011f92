"""Makes an episode's plan: which agents attempt which tasks, how often and in what order."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from episodes.records.plan import Plan, Slot, plain_order
from versions.choices import picked, suggest
from versions.errors import InputError
from versions.files.objects import canonical, digest
from versions.model.manifest import Manifest
from versions.model.roster import BUILT_IN_AGENTS, Roster, Tag, built_in

MAX_SLOTS = 1_000_000


@dataclass(frozen=True)
class Choice:
    """What the command line may narrow or override."""

    agents: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)  # names or globs
    attempts: int | None = None
    seed: int | None = None
    reuse: bool = False
    tags: list[str] = field(default_factory=list)


def make(version: str, manifest: Manifest, roster: Roster, choice: Choice) -> Plan:
    listed = {agent["name"]: agent for agent in roster["agents"]}
    matrices: dict[str, list[str]] = {}
    for agent in roster["agents"]:
        if "matrix" in agent:
            matrices.setdefault(agent["matrix"], []).append(agent["name"])
    chosen = picked("agent", choice.agents, [*listed, *matrices, *BUILT_IN_AGENTS]) or list(listed)
    agents = list(dict.fromkeys(each for name in chosen for each in matrices.get(name, [name])))
    if not agents:
        raise InputError(
            "the benchmark lists no agent", "add [agents.NAME] to benchmark.toml, or use --agent reference"
        )
    tasks = _tasks(list(manifest["tasks"]), roster.get("tags", []), choice)
    attempts = choice.attempts or roster["attempts"]
    if (total := len(tasks) * len(agents) * len(roster["conditions"]) * attempts) > MAX_SLOTS:
        raise InputError(f"that is {total:,} attempts, and an episode holds at most {MAX_SLOTS:,}")
    seed = int.from_bytes(os.urandom(4)) if choice.seed is None else choice.seed
    plan: Plan = {
        "version": version,
        "tasks": tasks,
        "agents": [listed.get(name) or built_in(name) for name in agents],
        "attempts": attempts,
        "seed": seed,
        "order": plain_order(shuffled(tasks, agents, roster["conditions"], attempts, seed)),
        "conditions": roster["conditions"],
        "retries": roster["retries"],
        "claims": roster["claims"],
        "red_lines": roster["red_lines"],
    }
    tags = [tag | {"tasks": sorted({*tag["tasks"]} & {*tasks})} for tag in roster.get("tags", ())]
    return plan | {"tags": used} if (used := [tag for tag in tags if tag["tasks"]]) else plan


def _tasks(known: list[str], tags: list[Tag], choice: Choice) -> list[str]:
    """Returns the tasks that fit any of the chosen names and have any of the chosen tags."""
    named = {task for pattern in choice.tasks for task in _matching(pattern, known)} or set(known)
    if choice.tags:
        picked("tag", choice.tags, [tag["name"] for tag in tags])
        named &= {task for tag in tags if tag["name"] in choice.tags for task in tag["tasks"]}
    if not named:
        raise InputError("no task that --task names has that --tag")
    return sorted(named)


def _matching(pattern: str, known: list[str]) -> list[str]:
    if pattern in known or not set(pattern) & set("*?["):
        return picked("task", [pattern], known)
    if not (found := [task for task in known if fnmatchcase(task, pattern)]):
        raise InputError(f"no task matches `{pattern}`; {suggest(pattern, known)}")
    return found


def shuffled(
    tasks: list[str], agents: list[str], conditions: list[str], attempts: int, seed: int
) -> list[Slot]:
    """Returns every planned attempt, in shuffled blocks that each hold every arm on every task once. A task's
    arms are adjacent, so drift hits all alike. Sorting by hash gives one order for a seed in every release,
    which a library's shuffle would not."""

    def draw(*parts: object) -> str:
        return digest(canonical([str(seed), *parts]))

    slots = [
        Slot(t, a, c, n) for n in range(1, attempts + 1) for t in tasks for a in agents for c in conditions
    ]
    return sorted(slots, key=lambda slot: (slot.attempt, draw(slot.attempt, slot.task), draw(*slot)))
