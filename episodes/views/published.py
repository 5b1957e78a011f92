"""Runs as they are published: the JSON that commands print and pages serve. docs/commands.md lists the fields."""

from collections import Counter
from pathlib import Path
from typing import NotRequired, TypedDict

from episodes.analysis import treatments
from episodes.analysis.stats import entropy
from episodes.records import outcome, scoring
from episodes.records.check_result import CheckResult, Interference
from episodes.records.kinds import Rating, Revision
from episodes.records.measures import Activity, Process, Use
from episodes.records.plan import Slot, SlotKeys
from episodes.records.run import Run, SkippedFile, SkippedFiles, as_first_recorded
from episodes.store import Store, amendments, version_facts
from episodes.transcript.events import Event, brief
from episodes.workspace import system_changes
from episodes.workspace.system_changes import SystemChange
from sandbox.gateway.records import Usage
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import shared_manifest

MAX_ANSWER_BYTES = 64 << 10
MAX_MACHINE_CHANGES = 1000
_NO_ACTIVITY: Activity = {
    "turns": None,
    "tool_calls": None,
    "sub_agents": None,
    "longest_tool_call_ms": None,
    "time": None,
}
_NO_USAGE: Usage = {
    "requests": None,
    "input_tokens": None,
    "cached_tokens": None,
    "output_tokens": None,
    "cost_usd": None,
}


class PublishedCheck(TypedDict):
    name: str
    kind: str
    blocker: bool
    passed: bool
    timed_out: bool
    detail: str
    exit_code: int | None
    wall_ms: int | None
    tests_passed: int | None
    tests_failed: int | None
    tests_skipped: int | None
    reward: float | None
    output: NotRequired[str | None]  # its beginning, in a DetailedRun
    interference: NotRequired[list[Interference]]  # in a DetailedRun


class PublishedRun(SlotKeys, Activity):
    """Unlike a `Run`, it has every key, with None for what wasn't measured."""

    id: str
    episode: str
    version: str
    input_hash: str | None
    task_hash: str
    outcome: str | None
    score: float | None
    scores: dict[str, float]  # the rewards' other numbers
    ended: str | None
    exit_code: int | None
    scored: bool | None
    voided: bool
    revision: int
    retry_of: str | None
    fork_of: str | None
    forked_at: int | None
    state: str
    wall_ms: int | None
    cpu_ms: int | None
    peak_memory_bytes: int | None
    host: str | None
    release: str | None
    pinned: bool | None
    fingerprint: str | None
    fault: str | None
    graded_by: str | None
    harness: str | None
    harness_kind: str | None
    local_build: bool | None
    harness_commit: str | None
    harness_dirty: bool | None
    model: str | None
    effort: str | None
    served_models: list[str] | None
    started_at: str
    workspace_hash: str | None
    flags: list[str]
    original_outcome: str | None
    original_score: float | None
    why: str  # the outcome, explained in a sentence
    answer: str | None
    answer_truncated: bool
    checks: list[PublishedCheck]
    tools_used: dict[str, int] | None  # calls, by the tool's name
    skills_used: list[str] | None
    process: Process | None
    prompt_hash: str | None
    usage: Usage


class OutputPiece(TypedDict):
    at_ms: int
    stream: str
    text: str


class MachineChange(TypedDict):
    path: str
    change: str
    was: str | None  # owner, group and mode
    now: str | None


class Log(TypedDict):
    path: str
    bytes: int
    text: str  # its beginning


class DetailedRun(PublishedRun):
    logs: list[Log]
    output: list[OutputPiece]
    transcript: list[Event]
    skipped: list[SkippedFile]
    machine_changes: list[MachineChange]
    revisions: list[Revision]
    ratings: list[Rating]


def summary(objects: Objects, run: Run) -> PublishedRun:
    answer = run.get("answer_blob")
    text = objects.text(answer, MAX_ANSWER_BYTES) if answer else None
    used = treatments.uses_of(objects, run)
    return {
        "id": run["run"],
        "episode": run["episode"],
        "version": run["version"],
        **Slot.from_run(run).as_keys(),
        "input_hash": run["input_hash"],
        "task_hash": version_facts.task_hashes(objects, run["version"])[run["task"]],
        "outcome": run.get("outcome"),
        "score": scoring.score_of(run) if "outcome" in run else None,
        "scores": _named_scores(objects, run.get("checks", [])),
        "ended": run.get("ended"),
        "exit_code": run.get("exit_code"),
        "scored": run.get("scored"),
        "voided": run["voided"],
        "revision": run["revision"],
        "retry_of": run["retry_of"],
        "fork_of": run["fork"]["parent"] if "fork" in run else None,
        "forked_at": run["fork"]["turn"] if "fork" in run else None,
        "state": run["state"],
        "wall_ms": run.get("wall_ms"),
        "cpu_ms": run.get("cpu_ms"),
        "peak_memory_bytes": run.get("peak_memory_bytes"),
        "host": run.get("host"),
        "release": run.get("release"),
        "pinned": run.get("pinned"),
        "fingerprint": run.get("fingerprint"),
        "fault": run.get("fault"),
        "graded_by": run.get("graded_by"),
        "harness": run.get("harness"),
        "harness_kind": run.get("harness_kind"),
        "local_build": run.get("local_build"),
        "harness_commit": run["checkout"]["commit"] if "checkout" in run else None,
        "harness_dirty": run["checkout"]["dirty"] if "checkout" in run else None,
        "model": run.get("model"),
        "effort": run.get("effort"),
        "served_models": run.get("served_models"),
        "started_at": run["at"],
        "workspace_hash": run.get("workspace_tree"),
        "flags": run.get("flags", []),
        "original_outcome": as_first_recorded(run).get("outcome"),
        "original_score": scoring.score_of(as_first_recorded(run)) if "outcome" in run else None,
        "why": outcome.why(run),
        "answer": text,
        "answer_truncated": bool(answer and text and objects.size(answer) > MAX_ANSWER_BYTES),
        "checks": [_check(check) for check in run.get("checks", [])],
        **(_NO_ACTIVITY | run.get("activity", {})),
        "tools_used": None if used is None else _counts(used, "tool"),
        "skills_used": None if used is None else list(_counts(used, "skill")),
        "process": entropy.with_entropy(run),
        "prompt_hash": run.get("prompt_hash"),
        "usage": _NO_USAGE | run.get("usage", _NO_USAGE),
    }


def _counts(used: list[Use], kind: str) -> dict[str, int]:
    return {each["name"]: each["count"] for each in used if each["kind"] == kind and each["count"]}


def use_in_words(objects: Objects, run: Run) -> str:
    used = treatments.uses_of(objects, run) or []
    tools = ", ".join(f"{name} {count:,}" for name, count in Counter(_counts(used, "tool")).most_common(30))
    parts = {"Tools": tools, "Skills": ", ".join(_counts(used, "skill"))}
    return " ".join(f"{title}: {names}." for title, names in parts.items() if names)


def logs(objects: Objects, run: Run) -> list[tuple[str, tree.Entry]]:
    """Returns the files that a run's harness names in `logs`, unless this store withholds them."""
    if "logs_tree" not in run or not objects.has(objects.successor(run["logs_tree"])):
        return []
    return [
        (tree.path_text(path), entry) for path, entry in tree.walk(objects, run["logs_tree"]) if entry.is_file
    ]


def _named_scores(objects: Objects, checks: list[CheckResult]) -> dict[str, float]:
    """Returns the rewards' other numbers. If several checks have rewards, each name starts with its check's."""
    rewarded = [check for check in checks if "reward" in check]
    return {
        f"{check['name']}.{name}" if len(rewarded) > 1 else name: number
        for check in rewarded
        if check.get("scores_doc")
        for name, number in objects.get_json(check["scores_doc"])
    }


def _check(check: CheckResult) -> PublishedCheck:
    return {
        "name": check["name"],
        "kind": check["kind"],
        "blocker": check["blocker"],
        "passed": check["passed"],
        "timed_out": check["timed_out"],
        "detail": check["detail"],
        "exit_code": check.get("exit_code"),
        "wall_ms": check.get("wall_ms"),
        "tests_passed": check.get("tests_passed"),
        "tests_failed": check.get("tests_failed"),
        "tests_skipped": check.get("tests_skipped"),
        "reward": check.get("reward"),
    }


def detailed(store: Store, run: Run) -> DetailedRun:
    """Returns a published run, with its transcript and the beginning of each thing that it printed."""
    from episodes.transcript import read  # it loads every harness

    objects = store.objects
    doc, transcript = summary(objects, run), read.read_transcript(objects, run)
    for shown, check in zip(doc["checks"], run.get("checks", []), strict=True):
        shown["output"] = objects.text(blob, MAX_ANSWER_BYTES) if (blob := check.get("output_blob")) else None
        shown["interference"] = objects.get_json(noted) if (noted := check.get("interference_doc")) else []
    return {
        **doc,
        "output": [
            {"at_ms": e.start_ms, "stream": e.name, "text": e.text}
            for e in brief(transcript.printed.pieces(), MAX_ANSWER_BYTES)
        ],
        "logs": [
            {"path": path, "bytes": entry.size, "text": objects.text(entry.hash, MAX_ANSWER_BYTES)}
            for path, entry in logs(objects, run)
        ],
        "transcript": transcript.conversation,
        "skipped": skipped(objects, run)["first"],
        "machine_changes": [
            {"path": tree.path_text(each.change.path), "change": each.kind, "was": each.was, "now": each.now}
            for each in machine_changes(objects, run)[0][:MAX_MACHINE_CHANGES]
        ],
        "revisions": amendments.revisions_of(store, run["run"]),
        "ratings": amendments.ratings_of(store, run["run"]),
    }


def skipped(objects: Objects, run: Run) -> SkippedFiles:
    return objects.get_json(run["skipped_doc"]) if run.get("skipped_doc") else {"count": 0, "first": []}


def machine_changes(objects: Objects, run: Run) -> tuple[list[SystemChange], Counter[bytes]]:
    if "machine_doc" not in run:
        return [], Counter()
    workdir = shared_manifest(objects, run["version"])["tasks"][run["task"]]["workdir"]
    return system_changes.list_changes(objects, objects.get_json(run["machine_doc"]), workdir)


def start_of(objects: Objects, run: Run) -> str | None:
    """Returns the tree that a run started from, or None for an imported one."""
    if run.get("booted_tree"):
        return run["booted_tree"]
    starts = shared_manifest(objects, run["version"])["tasks"][run["task"]].get("starts")
    return starts[run["condition"]]["start_tree"] if starts else None


def checkout(objects: Objects, run: Run, target: Path) -> None:
    from versions.files import stamps
    from versions.files.unpack import FROZEN_AT, Unpacker
    from versions.importers.folders import new_folder

    if not run.get("workspace_tree"):
        raise InputError(f"run {run['run']} left no files: {outcome.why(run)}")
    with new_folder(target) as folder:
        stamped = stamps.read(objects, run.get("stamps_blob"))
        Unpacker(objects, time=FROZEN_AT if stamped.inside else None).apply(
            folder, None, run["workspace_tree"]
        )
        stamps.apply(objects, folder, run["workspace_tree"], stamped, tame=True)
