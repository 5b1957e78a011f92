"""Runs as they are published: the JSON that commands print and pages serve."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from episodes.analysis import entropy
from episodes.records import outcome
from episodes.revisions import corrections, review
from episodes.store import Store
from episodes.transcript import read
from episodes.transcript.events import Event
from versions.errors import InputError
from versions.objects import Json, Objects

MAX_ANSWER_BYTES = 64 << 10
_AS_RECORDED = (
    *(
        "episode",
        "version",
        "task",
        "agent",
        "condition",
        "attempt",
        "input_hash",
        "outcome",
        "ended",
        "exit_code",
    ),
    *("scored", "voided", "revision", "retry_of", "state", "wall_ms", "cpu_ms", "peak_memory_bytes"),
    *("host", "release", "pinned", "fingerprint", "fault", "graded_by"),
    *("harness", "harness_kind", "local_build", "model", "effort"),
)
_USAGE = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost_usd")
_CHECK = (
    "name",
    "kind",
    "blocker",
    "passed",
    "timed_out",
    "detail",
    "exit_code",
    "wall_ms",
    "tests_passed",
    "tests_failed",
    "tests_skipped",
)


def published(objects: Objects, run: Json) -> Json:
    answer = run.get("answer_blob")
    text = objects.text(answer, MAX_ANSWER_BYTES) if answer else None
    return {
        "id": run["run"],
        **{key: run.get(key) for key in _AS_RECORDED},
        "started_at": run["at"],
        "workspace_hash": run.get("workspace_tree"),
        "flags": run.get("flags", []),
        "original_outcome": run.get("original", run).get("outcome"),
        "why": outcome.why(run),
        "answer": text,
        "answer_truncated": bool(answer and text and objects.size(answer) > MAX_ANSWER_BYTES),
        "checks": [{key: check.get(key) for key in _CHECK} for check in run.get("checks", [])],
        **dict.fromkeys(("turns", "tool_calls", "sub_agents", "longest_tool_call_ms", "time"))
        | (run.get("activity") or {}),
        "process": entropy.with_entropy(run),
        "prompt_hash": run.get("prompt_hash"),
        "usage": dict.fromkeys(_USAGE) | (run.get("usage") or {}),
    }


def each(store: Store, episode: str | None = None, unfinished: bool = False) -> Iterator[Json]:
    """Runs in the order in which they started, read one at a time."""
    where = ["1" if unfinished else "state = 'graded'", *["episode = ?"] * bool(episode)]
    sql = f"SELECT doc FROM run_docs WHERE seq IN (SELECT seq FROM runs WHERE {' AND '.join(where)}) ORDER BY seq"
    for (doc,) in store.index.db.execute(sql, [episode] * bool(episode)):
        yield orjson.loads(doc)


def arm(run: Json) -> str:
    """Work done by hand is an arm of its own, whatever name it was given."""
    by_hand = run.get("by_hand") or "by_hand" in run.get("flags", ())
    name = f"{run['agent']} (by hand)" if by_hand else str(run["agent"])
    return name if run["condition"] == "default" else f"{name}/{run['condition']}"


def tally(runs: Iterable[Json]) -> dict[str, Counter[str]]:
    """For each arm, how many scored runs had each outcome, and how many were `unscored`."""
    counts: dict[str, Counter[str]] = {}
    for run in runs:
        counts.setdefault(arm(run), Counter())[run["outcome"] if run["scored"] else "unscored"] += 1
    return dict(sorted(counts.items()))


def skipped(objects: Objects, run: Json) -> Json:
    return objects.get_json(run["skipped_doc"]) if run.get("skipped_doc") else {"count": 0, "first": []}


def brief(events: Iterable[Event], limit: int) -> Iterator[Event]:
    """Events until their text passes `limit` characters."""
    for event in events:
        yield event
        if (limit := limit - len(event.text)) < 0:
            return


def checkout(objects: Objects, run: Json, target: Path) -> None:
    from versions.importers.folders import new_folder
    from versions.unpack import Unpacker

    if not run.get("workspace_tree"):
        raise InputError(f"run {run['run']} left no files: {outcome.why(run)}")
    with new_folder(target) as folder:
        Unpacker(objects, time=None).apply(folder, None, run["workspace_tree"])


def marks(run: Json) -> list[str]:
    """Short words for whatever a reader of a list should know about a run."""
    applies = {
        "voided": run["voided"],
        "unscored": run.get("scored") is False and not run["voided"],
        "corrected": run["revision"] and not run["voided"],
        "retry": run.get("retry_of"),
        "local_build": run.get("local_build"),
    }
    return [*(word for word in applies if applies[word]), *run.get("flags", [])]


def start_of(objects: Objects, run: Json) -> str | None:
    starts = objects.get_json(run["version"])["tasks"][run["task"]].get("starts")
    return starts[run["condition"]]["start_tree"] if starts else None


def detailed(store: Store, run: Json) -> Json:
    """A published run, with the beginning of each thing that it printed."""
    objects = store.objects
    doc, transcript = published(objects, run), read.of(objects, run)
    for shown, check in zip(doc["checks"], run.get("checks", []), strict=True):
        shown["output"] = (
            objects.text(check["output_blob"], MAX_ANSWER_BYTES) if check.get("output_blob") else None
        )
    return doc | {
        "output": [
            {"at_ms": e.start_ms, "stream": e.name, "text": e.text}
            for e in brief(transcript.printed.pieces(), MAX_ANSWER_BYTES)
        ],
        "transcript": transcript.conversation,
        "skipped": skipped(objects, run)["first"],
        "revisions": corrections.of_run(store, run["run"]),
        "ratings": review.ratings(store, run["run"]),
    }
