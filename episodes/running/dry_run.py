"""Previews an episode for `--dry-run`: its attempts, cost and time.
No version, episode or run is recorded."""

from collections.abc import Callable
from typing import TypedDict

from episodes.analysis.stats import power
from episodes.analysis.stats.power import Detectable
from episodes.attempt.host import fingerprint
from episodes.records import outcome
from episodes.records.plan import Plan, Slot, SlotKeys, read_plan
from episodes.running import episode
from episodes.running.episode import RunOptions
from episodes.running.planning import draft, estimate, plan, redo, reuse
from episodes.running.planning.estimate import Estimate
from episodes.running.preflight import readiness
from episodes.store import Store, runs
from versions.model.manifest import Manifest, read_manifest
from versions.model.roster import BUILT_IN_AGENTS


class Forecast(TypedDict):
    version: str
    seed: int | None
    attempts: int
    jobs: int
    estimated_cost_usd: float | None  # this and the time are None unless every attempt has an estimate
    estimated_time_ms: int | None
    estimates: list[Estimate]
    order: list[SlotKeys]
    reused: list[str]  # earlier runs that would count
    detectable: Detectable  # by the whole plan, however much of it has been run


def start(
    store: Store, target: str, choice: plan.Choice, pace: RunOptions, say: Callable[[str], None], purpose: str
) -> Forecast:
    with store.writing():
        version, manifest, roster = draft.read(store, target, say)
        planned = plan.make(version, manifest, roster, choice)
        if purpose == "rehearsal":
            planned["agents"] = [
                readiness.with_scripted_model(store.objects, agent) for agent in planned["agents"]
            ]
        elif choice.reuse:
            planned = reuse.without_reused(store, manifest, planned, [fingerprint()])
        return _forecast(store, manifest, planned, list(map(Slot._make, planned["order"])), pace, purpose)


def resume(store: Store, reference: str, pace: RunOptions, redo_voided: bool) -> Forecast:
    found, pace = episode.resumable(store, reference, pace)
    planned = read_plan(store.objects, found["plan_doc"])
    again = set(redo.voided_runs(store, found["episode"]) if redo_voided else ())
    done = {
        Slot.from_run(run)
        for run in runs.each(store, found["episode"], unfinished=True)
        if run["state"] != "started" and outcome.fills_its_slot(run) and run["run"] not in again
    }
    slots = [slot for slot in map(Slot._make, planned["order"]) if slot not in done]
    slots = [slot for slot in slots if slot.task not in found["skipped"] or slot.agent in BUILT_IN_AGENTS]
    return _forecast(
        store, read_manifest(store.objects, found["version"]), planned, slots, pace, found["purpose"]
    )


def _forecast(
    store: Store, manifest: Manifest, planned: Plan, slots: list[Slot], pace: RunOptions, purpose: str
) -> Forecast:
    estimates = estimate.estimate_arms(store, manifest, planned, slots, purpose)
    jobs = pace.jobs or episode.default_jobs_for(
        [manifest["tasks"][task]["limits"] for task in planned["tasks"]]
    )
    return {
        "version": planned["version"],
        "seed": planned["seed"],
        "attempts": len(slots),
        "jobs": jobs,
        "estimated_cost_usd": estimate.total_cost(estimates),
        "estimated_time_ms": estimate.total_time(estimates, jobs),
        "estimates": estimates,
        "order": [slot.as_keys() for slot in slots],
        "reused": planned.get("reused", []),
        "detectable": power.of_plan(planned),
    }
