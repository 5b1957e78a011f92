"""Estimates the time and cost of planned attempts from earlier runs of the same agent on the same task."""

from collections import Counter, deque
from math import ceil
from statistics import fmean
from typing import Literal, NamedTuple, TypedDict

from episodes.records import labels, outcome
from episodes.records.assignment import Assignment, assign
from episodes.records.plan import Plan, Slot
from episodes.records.run import Run, cost_of
from episodes.store import Store, runs
from versions.model.manifest import Manifest
from versions.model.options import options_hash

NEWEST = 20  # earlier runs that count towards one estimate

type Basis = Literal["same_input", "same_names"]


class Estimate(TypedDict):
    """The estimate for all the attempts of one arm on one task."""

    task: str
    agent: str
    condition: str
    arm: str
    attempts: int
    basis: Basis | None  # `same_names` is another version or condition of the same benchmark
    earlier_runs: int
    time_ms: int | None  # the agent's and the checks'
    cost_usd: float | None


class _Spent(NamedTuple):
    time_ms: int
    cost_usd: float | None


class _History:
    def __init__(self, store: Store, benchmark: str, tasks: list[str], purpose: str) -> None:
        self._spent: dict[tuple[object, ...], deque[_Spent]] = {}
        for run in runs.of_benchmark(store, benchmark, tasks, purpose):
            if run["ended"] not in outcome.UNSCORED and not run["voided"]:
                scripted = "scripted_model" in run["flags"]
                names = (run["task"], run["agent"], run["harness_kind"], run["model"], run["effort"])
                for key in ((scripted, run["input_hash"]), (scripted, *names, run.get("options_hash"))):
                    self._spent.setdefault(key, deque(maxlen=NEWEST)).append(_spent_by(run))

    def similar_runs(self, task: str, assignment: Assignment) -> tuple[Basis | None, list[_Spent]]:
        """Returns the most similar earlier runs. Scripted and real models are never mixed."""
        agent = assignment["agent"]
        scripted = bool(agent["provider"] and agent["provider"]["script_blob"])
        if same := self._spent.get((scripted, assignment["input_hash"])):
            return "same_input", list(same)
        names = (task, agent["name"], assignment["harness"]["kind"], agent["model"], agent["effort"])
        similar = list(self._spent.get((scripted, *names, options_hash(agent) or None), ()))
        return "same_names" if similar else None, similar


def _spent_by(run: Run) -> _Spent:
    time_ms = (run["wall_ms"] or 0) + sum(check.get("wall_ms") or 0 for check in run["checks"])
    return _Spent(time_ms, None if "usage_unknown" in run["flags"] else cost_of(run))


def estimate_arms(
    store: Store, manifest: Manifest, plan: Plan, slots: list[Slot], purpose: str
) -> list[Estimate]:
    history = _History(store, manifest["name"], plan["tasks"], purpose)
    agents = {agent["name"]: agent for agent in plan["agents"]}
    found: list[Estimate] = []
    for (task, agent, condition), count in sorted(Counter(slot[:3] for slot in slots).items()):
        basis, earlier = history.similar_runs(
            task, assign(plan["version"], manifest, task, condition, agents[agent])
        )
        costs = [spent.cost_usd for spent in earlier if spent.cost_usd is not None]
        if not agents[agent]["provider"]:  # it can reach no model
            costs = [0.0]
        found.append(
            {
                "task": task,
                "agent": agent,
                "condition": condition,
                "arm": labels.arm_name(agent, condition, by_hand=False),
                "attempts": count,
                "basis": basis,
                "earlier_runs": len(earlier),
                "time_ms": round(count * fmean(spent.time_ms for spent in earlier)) if earlier else None,
                "cost_usd": round(count * fmean(costs), 10) if costs else None,
            }
        )
    return found


def total_cost(estimates: list[Estimate]) -> float | None:
    costs = [each["cost_usd"] for each in estimates if each["cost_usd"] is not None]
    return round(sum(costs), 10) if len(costs) == len(estimates) else None


def total_time(estimates: list[Estimate], jobs: int) -> int | None:
    """Returns the time of as many rounds as the jobs need, or that of the longest attempt if that is more."""
    times = [(each["time_ms"], each["attempts"]) for each in estimates if each["time_ms"] is not None]
    if len(times) < len(estimates):
        return None
    count = sum(attempts for _, attempts in times)
    mean_ms = sum(ms for ms, _ in times) // max(count, 1)
    return max([mean_ms * ceil(count / jobs), *(ms // attempts for ms, attempts in times)])
