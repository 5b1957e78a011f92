"""Finds earlier runs that can stand in for planned attempts (`--reuse`). It takes all, so none is picked."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator

from episodes.analysis import excluded_tasks
from episodes.records import identity
from episodes.records.exclusion import Exclusion
from episodes.records.plan import Plan, read_plan
from episodes.store import Store, runs, status, version_facts
from episodes.store.runs import ReuseCandidate
from versions.model.manifest import Manifest, read_manifest
from versions.model.roster import Agent


def without_reused(store: Store, manifest: Manifest, plan: Plan, fingerprints: Collection[str]) -> Plan:
    """Returns the plan with only the attempts that are missing. `fingerprints` are of the hosts that will run it."""
    matching = [
        run for run in _matching_runs(store, manifest, plan) if run.fingerprint in (None, *fingerprints)
    ]
    reused = [run for run in matching if not run.voided]
    made = Counter((run.task, run.agent, run.condition) for run in reused)
    plan = plan | {"order": [slot for slot in plan["order"] if slot[3] > made[slot[:3]]]}
    if reused:
        plan["reused"] = [run.id for run in reused]
    if voided := [run.id for run in matching if run.voided]:
        plan["passed_over"] = voided
    return plan


def _matching_runs(store: Store, manifest: Manifest, plan: Plan) -> Iterator[ReuseCandidate]:
    """Yields this benchmark's runs that had the same inputs and checks as the plan would give."""
    objects, tasks = store.objects, set(plan["tasks"])
    agents = {agent["name"]: agent for agent in plan["agents"]}
    hashes = version_facts.task_hashes(objects, plan["version"])
    manifest_of = functools.lru_cache(4)(lambda version: read_manifest(objects, version))
    for episode, _ in status.of_benchmark(store, manifest["name"]):
        if episode["purpose"] != "benchmark":
            continue
        theirs, their_plan = manifest_of(episode["version"]), read_plan(objects, episode["plan_doc"])
        arms = {
            (agent["name"], condition): agent
            for agent in their_plan["agents"]
            for condition in set(their_plan["conditions"]) & set(plan["conditions"])
            if agent["name"] in agents
            and identity.build_of(theirs, agent, condition)
            == identity.build_of(manifest, agents[agent["name"]], condition)
        }
        for run in runs.reuse_candidates(store, episode["episode"]) if arms else ():
            if run.task not in tasks or not (agent := arms.get((run.agent, run.condition))):
                continue
            task = manifest["tasks"][run.task]
            if (
                version_facts.task_hashes(objects, run.grader)[run.task] == hashes[run.task]
                and theirs["tasks"][run.task]["starts"][run.condition] == task["starts"][run.condition]
                and (task["limits"]["cost_usd"] is None or _prices(agent) == _prices(agents[run.agent]))
            ):
                yield run


def _prices(agent: Agent) -> object:
    """Returns an agent's prices, which under a cost limit decide how far it gets."""
    return agent["price"], agent.get("other_models")


def known_flaky(store: Store, manifest: Manifest, plan: Plan) -> list[Exclusion]:
    """Returns the plan's tasks that an earlier episode found flaky. No run of them is worth reusing or paying for."""
    earlier = (episode for episode, _ in status.of_benchmark(store, manifest["name"]))
    found = excluded_tasks.among(store, earlier, version_facts.task_hashes(store.objects, plan["version"]))
    return [each for task, each in found.items() if task in plan["tasks"] and each["reason"] == "flaky"]


def still_to_run(plan: Plan) -> Plan:
    """Returns the plan without the agents and tasks that have no attempt to make, and so need no key or trial."""
    tasks, agents = ({slot[field] for slot in plan["order"]} for field in (0, 1))
    return plan | {
        "tasks": [task for task in plan["tasks"] if task in tasks],
        "agents": [agent for agent in plan["agents"] if agent["name"] in agents],
    }
