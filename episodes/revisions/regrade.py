"""Grades an episode's stored work with the checks of another version."""

from collections.abc import Callable

from episodes.attempt import attempt, host
from episodes.records import outcome
from episodes.revisions import corrections
from episodes.running import plan, preflight
from episodes.store import Store, catalog, find, status
from sandbox.workers import Workers
from versions import diff
from versions.errors import InputError
from versions.objects import Json

_UNSEEN = ("checks", "hidden_tree", "hidden_at", "solution_tree", "must_change", "files_tree")  # of a task


def regrade(
    store: Store, episode: Json, target: str, signature: Json, jobs: int | None, say: Callable[[str], None]
) -> tuple[str, dict[str, str]]:
    """Returns the grading version, and each run's outcome before. One record holds every revision, so it is all or none."""
    objects = store.objects
    if episode["purpose"] == "imported" or status.of(store, episode)["status"] != "finished":
        raise InputError(
            f"episode {episode['episode']} is unfinished or has no stored work", "runner episodes"
        )
    with store.writing(), store.running(episode["episode"]), Workers() as workers:
        version = catalog.resolve(store, target, say)["version"]
        planned, manifest = objects.get_json(episode["plan_doc"]), objects.get_json(version)
        if seen := diff.of_manifests(
            objects, _as_seen(objects.get_json(episode["version"]), planned), _as_seen(manifest, planned)
        ):
            what = ", ".join(difference.path for difference in seen[:5]) + (", ..." if len(seen) > 5 else "")
            raise InputError(
                f"the agents saw something that differs in this version: {what}", "run a new episode"
            )
        preflight.check(store, workers, manifest, planned | {"version": version, "agents": []}, say)
        runs = [
            run
            for run in find.runs(store, "episode", episode["episode"])
            if run["ended"] not in outcome.UNSCORED
        ]
        preflight.refuse_redacted(store, [{"workspace_tree": run["workspace_tree"]} for run in runs])
        memory = max(task["limits"]["memory_bytes"] for task in manifest["tasks"].values())
        gradings = _grade(store, workers, runs, version, manifest, planned, jobs or host.default_jobs(memory))
        revisions = [
            corrections.successor(run) | {"changes": gradings[run["run"]] | {"graded_by": version}}
            for run in runs
        ]
        with store.ledger.locked():
            store.index.sync()
            if any(find.run(store, run["run"])["revision"] != run["revision"] for run in runs):
                raise corrections.Conflict(
                    "a run was corrected meanwhile, so none was regraded", "run it again"
                )
            store.append(
                (
                    "regrade",
                    {"episode": episode["episode"], "action": "regrade", **signature, "revisions": revisions},
                )
            )
    store.index.sync()
    return version, {run["run"]: run["outcome"] for run in runs}


def _as_seen(manifest: Json, planned: Json) -> Json:
    """All that the episode's agents were given or held to."""
    unseen = set(_UNSEEN) - (
        {"solution_tree"} if any(agent["name"] == "reference" for agent in planned["agents"]) else set()
    )
    tasks = {}
    for name in manifest["tasks"].keys() & set(planned["tasks"]):
        task = {key: value for key, value in manifest["tasks"][name].items() if key not in unseen}
        starts = {c: start for c, start in task["starts"].items() if c in planned["conditions"]}
        tasks[name] = task | {"limits": task["limits"] | {"check_time_ms": None}, "starts": starts}
    harnesses = {
        agent["harness"]: manifest["harnesses"].get(agent["harness"])
        for agent in planned["agents"]
        if agent["harness"]
    }
    return {"protocol": manifest["protocol"], "tasks": tasks, "harnesses": harnesses}


def _grade(
    store: Store, workers: Workers, runs: list[Json], version: str, manifest: Json, planned: Json, jobs: int
) -> dict[str, Json]:
    agents = {agent["name"]: agent for agent in planned["agents"]}
    waiting, gradings = runs[::-1], dict[str, Json]()
    while len(gradings) < len(runs):
        while waiting and len(runs) - len(waiting) - len(gradings) < jobs:
            run = waiting.pop()
            work = plan.attempt_manifest(
                version, manifest, run["task"], run["condition"], agents[run["agent"]]
            )
            workers.start(
                run["run"], attempt.judge, store.objects, work, run | {"flags": run["execution_flags"]}
            )
        for event in workers.events(60):
            if event.kind == "failed":
                raise event.value
            gradings[event.job] = {
                key: event.value[key] for key in ("outcome", "flags", "checks")
            }  # a void stays void
    return gradings
