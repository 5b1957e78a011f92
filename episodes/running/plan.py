"""An episode's plan: who attempts what, in which order. It is saved before the first launch."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from versions.errors import InputError
from versions.objects import Json, canonical, digest

MAX_SLOTS = 1_000_000
BUILT_IN = ("reference", "noop")


class Slot(NamedTuple):
    """One planned attempt. It is filled by one scored run, however many unscored ones come before."""

    task: str
    agent: str
    condition: str
    attempt: int


@dataclass(frozen=True)
class Choice:
    """What the command line may narrow or override."""

    agents: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    attempts: int | None = None
    seed: int | None = None


def make(version: str, manifest: Json, roster: Json, choice: Choice) -> Json:
    from versions.roster import built_in

    listed = {agent["name"]: agent for agent in roster["agents"]}
    agents = picked("agent", choice.agents, [*listed, *BUILT_IN]) or list(listed)
    if not agents:
        raise InputError(
            "the benchmark lists no agent", "add [agents.NAME] to benchmark.toml, or use --agent reference"
        )
    tasks = sorted(picked("task", choice.tasks, list(manifest["tasks"])) or manifest["tasks"])
    attempts = choice.attempts or roster["attempts"]
    if (total := len(tasks) * len(agents) * len(roster["conditions"]) * attempts) > MAX_SLOTS:
        raise InputError(f"that is {total:,} attempts, and an episode holds at most {MAX_SLOTS:,}")
    seed = int.from_bytes(os.urandom(4)) if choice.seed is None else choice.seed
    return {
        "version": version,
        "tasks": tasks,
        "agents": [listed.get(name) or built_in(name) for name in agents],
        "attempts": attempts,
        "seed": seed,
        "order": [list(slot) for slot in shuffled(tasks, agents, roster["conditions"], attempts, seed)],
        **{key: roster[key] for key in ("conditions", "retries", "claims", "red_lines")},
    }


def picked(noun: str, chosen: list[str], known: list[str]) -> list[str]:
    for name in chosen:
        if name not in known:
            from versions.settings import suggest

            raise InputError(f"there is no {noun} `{name}`; {suggest(name, known)}")
    return list(dict.fromkeys(chosen))


def shuffled(
    tasks: list[str], agents: list[str], conditions: list[str], attempts: int, seed: int
) -> list[Slot]:
    """A block holds every arm on every task once, with a task's arms side by side, so drift hits all alike.

    Sorting by hash, rather than a library's shuffle, gives one order for a seed in every release.
    """

    def draw(*parts: object) -> str:
        return digest(canonical([str(seed), *parts]))

    slots = [
        Slot(t, a, c, n) for n in range(1, attempts + 1) for t in tasks for a in agents for c in conditions
    ]
    return sorted(slots, key=lambda slot: (slot.attempt, draw(slot.attempt, slot.task), draw(*slot)))


def attempt_manifest(version: str, manifest: Json, task: str, condition: str, agent: Json) -> Json:
    """All that one attempt needs, beside the objects that it names."""
    given = {"version": version, "task": task, "condition": condition}
    given |= {
        "harness": agent["harness"] or agent["name"],
        "model": agent["model"],
        "effort": agent["effort"],
    }
    frozen = dict(manifest["tasks"][task])
    start = frozen.pop("starts")[condition]
    del frozen["files_tree"]
    return frozen | {
        "input_hash": digest(canonical(given)),
        "start_tree": start["start_tree"],
        "tools_tree": start["tools_tree"],
        "harness": manifest["harnesses"][agent["harness"]] if agent["harness"] else {"kind": agent["name"]},
        "agent": agent,
    }
