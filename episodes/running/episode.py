"""Starts and resumes episodes: freezes the benchmark, plans, checks the hosts, and runs the scheduler."""

import contextlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from episodes.attempt import execute
from episodes.attempt.host import default_jobs, fingerprint
from episodes.build import freezing
from episodes.records.exclusion import Exclusion
from episodes.records.kinds import Episode, EpisodeHead, EpisodeRecord, ProgressRecord
from episodes.records.plan import Plan, read_plan
from episodes.running.planning import draft, plan, redo, reuse
from episodes.running.preflight import readiness
from episodes.running.scheduling.interrupts import Stop
from episodes.running.scheduling.pool import Local, Pool
from episodes.running.scheduling.scheduler import Scheduler, Watcher
from episodes.running.scheduling.turns import Turn
from episodes.store import Store, find, new_id, status
from sandbox import capacity
from versions.errors import InputError
from versions.model import protocol
from versions.model.manifest import FrozenLimits, read_manifest
from versions.units import plural


@dataclass(frozen=True)
class RunOptions:
    """The options that, unlike the plan, may change when an episode is resumed."""

    jobs: int | None = None
    max_cost: float | None = None  # for the whole episode, with what it has spent before
    cluster: str | None = None
    detach: Callable[[str], None] | None = None  # see `Turn`


@dataclass(frozen=True)
class Ending:
    episode: EpisodeHead
    reason: str  # finished, unfilled, interrupted, max_cost or failed
    error: Exception | None = None
    fault: str | None = None  # why attempts are unfilled


def start(
    store: Store,
    target: str,
    choice: plan.Choice,
    pace: RunOptions,
    watcher: Watcher,
    purpose: str = "benchmark",
    note: str = "",
) -> Ending:
    with store.writing():
        version, roster, _ = freezing.resolve(store, target, watcher.say)
        manifest = read_manifest(store.objects, version["version"])
        planned = plan.make(version["version"], manifest, roster, choice)
        if purpose == "rehearsal":
            planned["agents"] = [
                readiness.with_scripted_model(store.objects, agent) for agent in planned["agents"]
            ]
        episode: EpisodeHead = {"episode": new_id(), "version": version["version"], "purpose": purpose}
        if note:
            episode["note"] = note
        if masked := draft.masked(target):
            episode["masked"] = masked
        watcher.say(f"version  {find.label(version)}  {version['version']}")
        turn, known_flaky = Turn(store, watcher.say, pace.detach), []
        with contextlib.ExitStack() as stack:
            workers = stack.enter_context(contextlib.closing(_pool(store, pace, planned)))
            stack.enter_context(store.running(episode["episode"]))
            if choice.reuse and purpose == "benchmark":
                if pace.detach:  # its plan must wait for the runs of those ahead, but its errors needn't
                    _check_hosts(store, workers, _reusing(store, workers, planned), pace, watcher)
                    turn.wait_in_queue(episode["episode"], find.label(version))
                stack.enter_context(turn.reusing(manifest["name"]))
                if turn.was_stopped:  # a plan made now would pay again for what those ahead are running
                    raise KeyboardInterrupt
                planned = _reusing(store, workers, planned)
                known_flaky = reuse.known_flaky(store, manifest, planned)
                watcher.say(f"reused   {plural(len(planned.get('reused', ())), 'earlier run')}")
            return _run(
                store, episode, planned, pace, watcher, workers, turn, new=True, known_flaky=known_flaky
            )


def start_planned(
    store: Store, episode: EpisodeHead, planned: Plan, pace: RunOptions, watcher: Watcher
) -> Ending:
    """Runs a new episode whose plan is made. Call it inside `store.writing()`."""
    with contextlib.closing(_pool(store, pace, planned)) as workers, store.running(episode["episode"]):
        return _run(
            store, episode, planned, pace, watcher, workers, Turn(store, watcher.say, pace.detach), new=True
        )


def _reusing(store: Store, workers: Pool, planned: Plan) -> Plan:
    store.index.sync()
    fingerprints = {host.call(fingerprint) for host in workers.hosts().values()}
    return reuse.without_reused(
        store, read_manifest(store.objects, planned["version"]), planned, fingerprints
    )


def _check_hosts(store: Store, workers: Pool, planned: Plan, pace: RunOptions, watcher: Watcher) -> None:
    manifest, priced = read_manifest(store.objects, planned["version"]), pace.max_cost is not None
    for host in workers.hosts().values():
        readiness.check(store, host, manifest, reuse.still_to_run(planned), watcher.say, priced=priced)


def resume(
    store: Store, reference: str, pace: RunOptions, watcher: Watcher, redo_voided: bool = False
) -> Ending:
    episode, pace = resumable(store, reference, pace)
    planned = read_plan(store.objects, episode["plan_doc"])
    turn = Turn(store, watcher.say, pace.detach)
    with (
        store.writing(),
        contextlib.closing(_pool(store, pace, planned)) as workers,
        store.running(episode["episode"]),
    ):
        return _run(store, episode, planned, pace, watcher, workers, turn, new=False, redo_voided=redo_voided)


def resumable(store: Store, reference: str, pace: RunOptions) -> tuple[Episode, RunOptions]:
    """Returns an episode and the options to resume it with, or raises if it can't be resumed."""
    episode = find.episode(store, reference)
    if episode["purpose"] not in ("benchmark", "validate", "rehearsal", "fork"):
        raise InputError(f"episode {episode['episode']} was not run by Coldbench, so it can't be resumed")
    followed = read_manifest(store.objects, episode["version"])["protocol"]
    protocol.refuse_unknown(followed)
    if followed in protocol.LAST_RELEASE:
        raise InputError(
            f"episode {episode['episode']} follows protocol {followed}, which this release does not execute",
            f"finish it with Coldbench {protocol.LAST_RELEASE[followed]}, or start a new episode",
        )
    return episode, replace(pace, jobs=pace.jobs or _saved_jobs(episode))


def _saved_jobs(episode: Episode) -> int | None:
    """Returns the --jobs that an episode was last run with, if any."""
    resumed = [event for event in episode["progress"] if event["event"] == "resumed"]
    return (resumed[-1] if resumed else episode).get("asked_jobs")


def _size_pool(workers: Pool, pace: RunOptions, limits: list[FrozenLimits]) -> int:
    """Sizes the pool, and returns how many attempts run at once at first. By default, jails with a CPU limit
    share no core. The number may grow past one per core only if there is no cost limit, which could cut them
    all off."""
    jobs, (memory, cpus) = pace.jobs, _largest_limits(limits)
    owns_cores = any("cpus" in each for each in limits)
    may_grow = not (jobs or owns_cores) and pace.max_cost is None
    if not jobs and cpus > 1:
        jobs = min(host.call(default_jobs_for, limits) for host in workers.hosts().values())
    return workers.open(jobs, memory, may_grow)


def _largest_limits(limits: list[FrozenLimits]) -> tuple[int, int]:
    """Returns the most memory and CPUs that any task may take."""
    return max(each["memory_bytes"] for each in limits), max(each.get("cpus", 1) for each in limits)


def default_jobs_for(limits: list[FrozenLimits]) -> int:
    """Returns how many attempts this host takes at once by default."""
    memory_bytes, cpus = _largest_limits(limits)
    return max(1, min(default_jobs(memory_bytes), capacity.cores() // cpus))


def _pool(store: Store, pace: RunOptions, planned: Plan) -> Pool:
    if pace.cluster is None:
        execute.preload(planned["agents"])
        return Local()
    if not importlib.util.find_spec("ray"):
        raise InputError(
            "--cluster needs Ray, which is not installed",
            'pip install ".[cluster]", in a checkout of Coldbench',
        )
    from episodes.running.cluster.pool import Cluster

    return Cluster(store.objects, pace.cluster)


def _run(
    store: Store,
    episode: EpisodeHead,
    planned: Plan,
    pace: RunOptions,
    watcher: Watcher,
    workers: Pool,
    turn: Turn,
    new: bool,
    redo_voided: bool = False,
    known_flaky: Sequence[Exclusion] = (),
) -> Ending:
    manifest = read_manifest(store.objects, planned["version"])
    limits = [manifest["tasks"][task]["limits"] for task in planned["tasks"]]
    store.index.sync()
    voided = redo.voided_runs(store, episode["episode"]) if redo_voided else []
    if redo_voided:
        watcher.say(f"{plural(len(voided), 'voided run')} to attempt again")
    if (
        not (new or voided)
        and status.episode_status(store, find.episode(store, episode["episode"]))["status"] == "finished"
    ):
        return Ending(episode, "finished")
    _check_hosts(store, workers, planned, pace, watcher)
    jobs = _size_pool(workers, pace, limits)
    if new:
        saved = store.objects.put_json(planned)
        record = EpisodeRecord(
            **episode, plan_doc=saved, planned=len(planned["order"]), jobs=jobs, asked_jobs=pace.jobs
        )
        if "reused" in planned:
            record["reused"] = planned["reused"]
        checkouts = {
            a["harness"]: a["checkout"] for a in planned["agents"] if a["harness"] and "checkout" in a
        }
        if checkouts:
            record["checkouts"] = [{"harness": name, **checkout} for name, checkout in checkouts.items()]
        store.append(("episode", record))
    else:
        resumed = ProgressRecord(episode=episode["episode"], event="resumed", jobs=jobs, asked_jobs=pace.jobs)
        with store.ledger.locked():  # so that no run is reinstated between the query and the record
            store.index.sync()
            if voided:
                resumed["redo"] = redo.voided_runs(store, episode["episode"])
            store.append(("progress", resumed))
    watcher.say(
        f"episode  {episode['episode']}  {plural(len(planned['order']), 'attempt')}, {jobs} at a time, seed {planned['seed']}"
    )
    scheduler = Scheduler(store, episode, planned, manifest, watcher, pace.max_cost, known_flaky)
    turn.wait_in_queue(episode["episode"], find.label(find.version(store, episode["version"])))
    try:
        turn.raise_if_stopped()
        ending = Ending(
            episode, "unfilled" if scheduler.run(workers) else "finished", fault=scheduler.last_fault
        )
    except Stop as stop:
        ending = Ending(episode, stop.reason)
    except Exception as error:
        ending = Ending(episode, "failed", error)
    with contextlib.suppress(OSError):  # on a full disk, resuming will do this
        scheduler.cut_off()
        stopped = ProgressRecord(
            episode=episode["episode"], event=ending.reason, most_at_once=scheduler.most_at_once
        )
        store.append(("progress", stopped))
    store.index.sync()
    return ending
