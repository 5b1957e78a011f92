"""Grades an episode's stored work with the checks of another version."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

from episodes.build import freezing
from episodes.records import outcome
from episodes.records.assignment import assign
from episodes.records.exclusion import Exclusion
from episodes.records.kinds import Amendment, Episode, RegradeRecord, RevisionRecord, Signature
from episodes.records.machine import as_graded, why_not_rebuilt
from episodes.records.plan import Plan, read_plan
from episodes.records.run import Execution, Grading, Judgement, Run, grader_of
from episodes.revisions.redaction import after_redaction
from episodes.revisions.revision import Conflict, successor
from episodes.running.preflight import readiness
from episodes.running.scheduling.pool import Local
from episodes.running.scheduling.solutions import Solutions
from episodes.store import Store, amendments, find, status, version_facts
from episodes.store import runs as stored_runs
from sandbox.workers import Workers
from versions.diff import differences
from versions.errors import InputError
from versions.files.objects import Objects
from versions.freeze.benchmark_reader import Frozen
from versions.model import protocol
from versions.model.manifest import Manifest, read_manifest
from versions.model.options import options_of
from versions.model.redaction_marks import STARS
from versions.model.roster import BUILT_IN_AGENTS

# The keys of a task that its agent never sees.
_UNSEEN = {"checks", "hidden_tree", "hidden_at", "solution_tree", "must_change"}
_UNSEEN |= {"files_tree", "base_hash", "grade_timeouts", "grader", "redacted"}


class Skipped(TypedDict):
    run: str
    task: str
    reason: str
    scored: bool  # afterwards


@dataclass(frozen=True)
class Regraded:
    version: str  # whose checks graded
    before: dict[str, Run]  # each regraded run as it was
    skipped: list[Skipped]
    by_hand: list[str]  # the regraded runs whose outcome a correction had set
    output_not_kept: list[str]  # the regraded runs that had been redacted


def regrade(
    store: Store,
    episode: Episode,
    target: str,
    signature: Signature,
    jobs: int | None,
    say: Callable[[str], None],
    checks_only: bool = False,
) -> Regraded:
    """Regrades an episode atomically, in one record. Runs that can't be graded faithfully are skipped."""
    objects = store.objects
    if episode["purpose"] == "imported" or status.episode_status(store, episode)["status"] != "finished":
        raise InputError(
            f"episode {episode['episode']} is unfinished or has no stored work", "runner episodes"
        )
    with store.writing(), store.running(episode["episode"]), Local() as workers:
        first, planned = read_manifest(objects, episode["version"]), read_plan(objects, episode["plan_doc"])
        protocol.refuse_unknown(first["protocol"])
        everything = stored_runs.of_episode(store, episode["episode"])
        everything = [run for run in everything if outcome.was_checked(run)]
        version = _resolve(store, target, planned, everything, say)
        manifest = read_manifest(objects, version)
        if first["protocol"] != manifest["protocol"]:
            say(protocol.upgrade_note(f"episode {episode['episode'][:8]}", first["protocol"]))
        if checks_only:  # no check sees a harness or its options
            manifest |= {"harnesses": first["harnesses"], "conditions": first["conditions"]}
        reasons = _obstacles(store, everything, first, manifest) | (
            gone := _machines_gone(everything, manifest)
        )
        runs = [run for run in everything if run["run"] not in reasons]
        if reasons and not runs:
            name, reason = next(iter(reasons.items()))
            raise InputError(
                f"no run can be regraded, as for run {name}: {reason}",
                "run a new episode"
                if name in gone
                else "take the secret out of the benchmark, or run a new episode",
            )
        lost_tasks = {run["task"] for run in everything} - {run["task"] for run in runs}
        planned |= {"tasks": [task for task in planned["tasks"] if task not in lost_tasks]}
        _require_seen_alike(objects, first, manifest, planned)
        readiness.try_out(store, workers, manifest, planned | {"version": version, "agents": []}, say)
        memory = max(task["limits"]["memory_bytes"] for task in manifest["tasks"].values())
        at_once = workers.open(jobs, memory, may_grow=False)
        solutions = Solutions(store, workers, version, manifest)
        paid = sorted({run["task"] for run in runs if run["agent"] not in BUILT_IN_AGENTS})
        excluded = _still_excluded(objects, episode, runs, version)
        tried = solutions.check([task for task in paid if task not in excluded], planned["conditions"], say)
        excluded |= {each["task"]: each for each in tried}
        regraded = _grade(store, workers, runs, version, manifest, planned, at_once)
        for run in runs:
            if finding := regraded[run["run"]].get("finding"):
                excluded.setdefault(run["task"], solutions.exclusion(run["task"], finding))
        gradings = {
            run["run"]: _changes(run, regraded[run["run"]], excluded.get(run["task"])) for run in runs
        }
        by_hand = [run["run"] for run in runs if _was_set_by_hand(store, run)]
        revisions: list[Amendment] = [
            {**successor(run), "changes": gradings[run["run"]] | {"graded_by": version}} for run in runs
        ]
        left = [run for run in everything if run["run"] in reasons]
        aside = [
            revision
            for run in left
            if run["task"] not in lost_tasks
            and (revision := _set_aside(objects, run, version, reasons[run["run"]], signature))
        ]
        with store.ledger.locked():
            store.index.sync()
            if any(find.run(store, run["run"])["revision"] != run["revision"] for run in everything):
                raise Conflict("a run was corrected meanwhile, so none was regraded", "run it again")
            record = RegradeRecord(
                episode=episode["episode"], action="regrade", **signature, revisions=revisions
            )
            if excluded:
                record["excluded"] = list(excluded.values())
            store.append(*(("revision", revision) for revision in aside), ("regrade", record))
    store.index.sync()
    skipped = [
        Skipped(run=run["run"], task=run["task"], reason=reasons[run["run"]], scored=run["scored"])
        for run in stored_runs.among(store, list(reasons))
    ]
    touched = [run["run"] for run in runs if after_redaction.was_touched(store, run)]
    return Regraded(version, {run["run"]: run for run in runs}, skipped, by_hand, touched)


def _still_excluded(
    objects: Objects, episode: Episode, runs: list[Run], version: str
) -> dict[str, Exclusion]:
    """Returns the exclusions that a regrade can't lift.

    A flaky task stays flaky until it changes, and one whose attempts were cancelled has too few runs to compare arms.
    """
    hashes = version_facts.task_hashes(objects, version)
    made = Counter(
        run["task"] for run in runs if run["agent"] not in BUILT_IN_AGENTS and outcome.fills_its_slot(run)
    )
    return {
        task: each
        for task, each in episode["excluded"].items()
        if made[task] < episode["skipped"].get(task, 0)
        or (each["reason"] == "flaky" and each["task_hash"] == hashes.get(task))
    }


def _resolve(store: Store, target: str, planned: Plan, runs: list[Run], say: Callable[[str], None]) -> str:
    """Returns the grading version. If that means freezing a folder, nothing that was redacted is stored again."""
    objects = store.objects

    def vet(new: Frozen) -> None:
        objects.discard_redacted()
        versions = {name for run in runs for name in (run["version"], grader_of(run))}
        pairs: list[tuple[object, object]] = [
            (read_manifest(objects, name), new.manifest)
            for name in versions
            if objects.successor(name) != name
        ]
        pairs += [
            (agent, other)
            for agent in planned["agents"]
            if "redacted" in agent
            for other in new.roster["agents"]
        ]
        if any(after_redaction.reveals_redacted(*pair) for pair in pairs):
            raise InputError(
                "the benchmark's settings still have a text where one was redacted, so nothing was regraded",
                "take the secret out of them; if that changes a harness, add --checks-only",
            )

    with after_redaction.keep_redacted_out(store):
        return freezing.resolve(store, target, say, vet).version["version"]


def _machines_gone(runs: list[Run], manifest: Manifest) -> dict[str, str]:
    """Returns a reason to skip each run of any task in which some run's machine can't be rebuilt.
    If only those runs were skipped, an agent could choose to be among them."""
    own = {}
    for run in runs:
        execution: Execution = {"flags": run["execution_flags"]}
        task = manifest["tasks"].get(run["task"])
        if reason := why_not_rebuilt(as_graded(execution, task) if task else execution):
            own[run["run"]] = reason
    tasks = {run["task"]: run["run"] for run in runs if run["run"] in own}
    others = {
        run["run"]: f"run {other[:12]} of the same task can't be regraded: {own[other]}"
        for run in runs
        if run["run"] not in own and (other := tasks.get(run["task"]))
    }
    return own | others


def _obstacles(store: Store, runs: list[Run], first: Manifest, manifest: Manifest) -> dict[str, str]:
    """Returns a reason to skip each run whose checks would see redacted content."""
    if not amendments.any_redaction(store):
        return {}

    @functools.cache
    def of_task(name: str, condition: str) -> str | None:
        old, new = first["tasks"][name], manifest["tasks"].get(name)
        seen = {key: value for key, value in old.items() if key not in _UNSEEN}
        seen["starts"] = old["starts"][condition]
        if readiness.has_redacted_objects(store, seen) or ("redacted" in old and STARS in str(seen)):
            return "part of what it was given was redacted or withdrawn"
        if new and ("redacted" in new or readiness.has_redacted_objects(store, {**new, "starts": None})):
            return "this version of its task has something that was redacted or withdrawn"
        return None

    def of_run(run: Run) -> str | None:
        if reason := of_task(run["task"], run["condition"]):
            return reason
        files = {
            "_tree": run["workspace_tree"],
            "_blob": run.get("stamps_blob"),
            "_doc": run.get("machine_doc"),
        }
        if readiness.has_redacted_objects(store, files):
            return "part of its files was redacted or withdrawn"
        if readiness.has_redacted_objects(store, {"_blob": run["answer_blob"]}):
            return "its answer was redacted or withdrawn"
        checks = manifest["tasks"][run["task"]]["checks"] if run["task"] in manifest["tasks"] else []
        reads_traffic = any(check["kind"] == "transcript" for check in checks)
        if reads_traffic and readiness.has_redacted_objects(store, {"_blob": run.get("traffic_blob")}):
            return "its traffic was redacted or withdrawn"
        return None

    return {run["run"]: reason for run in runs if (reason := of_run(run))}


def _set_aside(
    objects: Objects, run: Run, version: str, reason: str, signature: Signature
) -> RevisionRecord | None:
    """Returns a revision that unscores a skipped run, or scores it again if its checks match the others'."""
    is_alike = (
        version_facts.graded_as(objects, run) == version_facts.task_hashes(objects, version)[run["task"]]
    )
    if is_alike == (outcome.NOT_REGRADED not in run["flags"]):
        return None
    flags = sorted(set(run["flags"]) ^ {outcome.NOT_REGRADED})
    counts = not run["voided"] and outcome.is_scored(run | {"flags": flags}, run["checks"])
    effect = (
        "The others have its checks again."
        if is_alike
        else "The others have new checks, so it is not scored."
    )
    return {
        **successor(run),
        **signature,
        "action": outcome.NOT_REGRADED,
        "changes": {"flags": flags, "scored": counts},
        "note": f"It can't be regraded: {reason}. {effect}",
    }


def _was_set_by_hand(store: Store, run: Run) -> bool:
    revisions = amendments.revisions_of(store, run["run"])
    return [each["action"] for each in revisions if "outcome" in each["changes"]][-1:] in (
        ["outcome"],
        ["score"],
    )


def _require_seen_alike(objects: Objects, first: Manifest, manifest: Manifest, planned: Plan) -> None:
    if seen := differences.of_manifests(objects, _as_seen(first, planned), _as_seen(manifest, planned)):
        what = ", ".join(difference.path for difference in seen[:5]) + (", ..." if len(seen) > 5 else "")
        is_a_task = any(difference.path.startswith("tasks") for difference in seen)
        fix = "run a new episode" if is_a_task else "add --checks-only, or run a new episode"
        if first["protocol"] != manifest["protocol"]:
            fix = f"to apply only the current rules, name the episode's own version in place of the folder; or {fix}"
        raise InputError(f"the agents saw something that differs in this version: {what}", fix)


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
    return {"tasks": tasks, "harnesses": harnesses, "conditions": conditions}


def _grade(
    store: Store,
    workers: Workers,
    runs: list[Run],
    version: str,
    manifest: Manifest,
    planned: Plan,
    jobs: int,
) -> dict[str, Grading]:
    agents = {agent["name"]: agent for agent in planned["agents"]}
    waiting, gradings = runs[::-1], dict[str, Grading]()
    while len(gradings) < len(runs):
        while waiting and len(runs) - len(waiting) - len(gradings) < jobs:
            run = waiting.pop()
            work = assign(version, manifest, run["task"], run["condition"], agents[run["agent"]])
            execution = run | {"flags": run["execution_flags"]}
            is_touched = after_redaction.was_touched(store, run)
            workers.start(run["run"], after_redaction.judge, store.objects, work, execution, is_touched)
        for event in workers.events(60):
            if event.kind == "failed":
                raise event.value
            gradings[event.job] = event.value
    return gradings


def _changes(run: Run, grading: Grading, exclusion: Exclusion | None) -> Judgement:
    grading = outcome.excluded(grading, exclusion["reason"]) if exclusion else grading
    changes: Judgement = {
        "outcome": grading["outcome"],
        "score": grading["score"],
        "flags": grading["flags"],
        "checks": grading["checks"],
    }
    if not run["voided"] and grading["scored"] != run["scored"]:  # a void stays void
        changes["scored"] = grading["scored"]
    return changes
