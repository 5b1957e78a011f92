"""Grades an episode's stored work with the checks of another version."""

from collections.abc import Callable

from episodes.attempt import attempt, host
from episodes.build import freezing
from episodes.records import outcome
from episodes.records.assignment import assign
from episodes.records.kinds import Amendment, Episode, RegradeRecord, Signature
from episodes.records.plan import Plan, read_plan
from episodes.records.run import Grading, Judgement, Run
from episodes.revisions.revision import Conflict, successor
from episodes.running import preflight
from episodes.store import Store, find, status
from episodes.store import runs as stored_runs
from sandbox.workers import Workers
from versions import diff
from versions.errors import InputError
from versions.manifest import Manifest, read_manifest
from versions.options import options_of
from versions.protocol import NEWEST

_UNSEEN = (
    "checks",
    "hidden_tree",
    "hidden_at",
    "solution_tree",
    "must_change",
    "files_tree",
    "base_hash",
    "grade_timeouts",
)  # of a task


def regrade(
    store: Store,
    episode: Episode,
    target: str,
    signature: Signature,
    jobs: int | None,
    say: Callable[[str], None],
    checks_only: bool = False,
) -> tuple[str, dict[str, str]]:
    """Returns the grading version, and each run's outcome before. One record holds every revision, so it is all or none."""
    objects = store.objects
    if episode["purpose"] == "imported" or status.of(store, episode)["status"] != "finished":
        raise InputError(
            f"episode {episode['episode']} is unfinished or has no stored work", "runner episodes"
        )
    with store.writing(), store.running(episode["episode"]), Workers() as workers:
        first = read_manifest(objects, episode["version"])
        version = freezing.resolve(store, target, say, first["protocol"] or NEWEST).version["version"]
        planned, manifest = read_plan(objects, episode["plan_doc"]), read_manifest(objects, version)
        if checks_only:  # no check sees a harness or its options
            manifest |= {"harnesses": first["harnesses"], "conditions": first["conditions"]}
        if seen := diff.of_manifests(
            objects,
            _as_seen(first, planned),
            _as_seen(manifest, planned),
        ):
            what = ", ".join(difference.path for difference in seen[:5]) + (", ..." if len(seen) > 5 else "")
            is_a_task = any(difference.path.startswith(("tasks", "protocol")) for difference in seen)
            raise InputError(
                f"the agents saw something that differs in this version: {what}",
                "run a new episode" if is_a_task else "add --checks-only, or run a new episode",
            )
        preflight.check(store, workers, manifest, planned | {"version": version, "agents": []}, say)
        runs = [
            run
            for run in stored_runs.of_episode(store, episode["episode"])
            if run["ended"] not in outcome.UNSCORED
        ]
        preflight.refuse_redacted(store, [{"workspace_tree": run["workspace_tree"]} for run in runs])
        memory = max(task["limits"]["memory_bytes"] for task in manifest["tasks"].values())
        gradings = _grade(store, workers, runs, version, manifest, planned, jobs or host.default_jobs(memory))
        revisions: list[Amendment] = [
            {**successor(run), "changes": gradings[run["run"]] | {"graded_by": version}} for run in runs
        ]
        with store.ledger.locked():
            store.index.sync()
            if any(find.run(store, run["run"])["revision"] != run["revision"] for run in runs):
                raise Conflict("a run was corrected meanwhile, so none was regraded", "run it again")
            record = RegradeRecord(
                episode=episode["episode"], action="regrade", **signature, revisions=revisions
            )
            store.append(("regrade", record))
    store.index.sync()
    return version, {run["run"]: run["outcome"] for run in runs}


def _as_seen(manifest: Manifest, planned: Plan) -> dict[str, object]:
    """Returns the part of a manifest that the episode's agents were given or held to."""
    unseen = set(_UNSEEN)
    if any(agent["name"] == "reference" for agent in planned["agents"]):
        unseen.remove("solution_tree")
    tasks = {}
    for name in manifest["tasks"].keys() & set(planned["tasks"]):
        task = manifest["tasks"][name]
        tasks[name] = {key: value for key, value in task.items() if key not in unseen} | {
            "limits": {**task["limits"], "check_time_ms": None},
            "starts": {c: start for c, start in task["starts"].items() if c in planned["conditions"]},
        }
    harnesses = {
        agent["harness"]: manifest["harnesses"].get(agent["harness"])
        for agent in planned["agents"]
        if agent["harness"]
    }
    conditions = {name: options_of(manifest["conditions"].get(name) or {}) for name in planned["conditions"]}
    return {
        "protocol": manifest["protocol"],
        "tasks": tasks,
        "harnesses": harnesses,
        "conditions": conditions,
    }


def _grade(
    store: Store,
    workers: Workers,
    runs: list[Run],
    version: str,
    manifest: Manifest,
    planned: Plan,
    jobs: int,
) -> dict[str, Judgement]:
    agents = {agent["name"]: agent for agent in planned["agents"]}
    by_id = {run["run"]: run for run in runs}
    waiting, gradings = runs[::-1], dict[str, Judgement]()
    while len(gradings) < len(runs):
        while waiting and len(runs) - len(waiting) - len(gradings) < jobs:
            run = waiting.pop()
            work = assign(version, manifest, run["task"], run["condition"], agents[run["agent"]])
            workers.start(
                run["run"], attempt.judge, store.objects, work, run | {"flags": run["execution_flags"]}
            )
        for event in workers.events(60):
            if event.kind == "failed":
                raise event.value
            grading: Grading = event.value

            gradings[event.job] = {
                "outcome": grading["outcome"],
                "flags": grading["flags"],
                "checks": grading["checks"],
            }
            run = by_id[event.job]
            if not run["voided"] and grading["scored"] != run["scored"]:  # a void stays void
                gradings[event.job]["scored"] = grading["scored"]
    return gradings
