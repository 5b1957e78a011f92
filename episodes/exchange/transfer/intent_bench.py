"""Imports a CSV file of results from intent-bench, another benchmark runner, as an episode."""

import re
from collections import Counter
from pathlib import Path
from typing import TypedDict

from episodes.attempt import execute
from episodes.exchange.transfer import csv_rows
from episodes.records import outcome
from episodes.records.check_result import CheckResult
from episodes.records.kinds import EpisodeRecord, ExecutedRecord, GradedRecord, Record
from episodes.records.plan import Plan, Slot, plain_order
from episodes.records.run import Execution, Grading, Started, started_elsewhere
from episodes.store import Store, catalog, runs, status
from versions.config import values
from versions.errors import InputError
from versions.files.objects import Json, canonical, digest
from versions.model import roster

_NAMES = ("experiment", "condition", "agent")
_COUNTS = (
    *("input_tokens", "output_tokens", "turns", "backtracks", "tool_calls_intent", "tool_calls_other"),
    *("tests_passed", "tests_failed", "run_number", "total_tokens", "tool_tokens", "planning_tokens"),
    *("execution_tokens", "tests_total"),
)
_DECIMALS = ("wall_clock_seconds", "knowledge_entropy")
_REQUIRED = ("session_id", "outcome", *_NAMES, "input_tokens", "output_tokens")


def read(path: Path) -> tuple[list[Json], list[str]]:
    """Returns the distinct rows, and the id of each row that repeats one."""
    rows: dict[str, tuple[int, Json]] = {}
    doubled = []
    for line, cells in csv_rows.read(path, _REQUIRED):
        row = _parsed(cells, f"{path}: line {line}")
        first_line, first = rows.setdefault(row["session_id"], (line, row))
        if differing := [key for key in row if row[key] != first[key]]:
            raise InputError(
                f"{path}: lines {first_line} and {line} have the id {row['session_id']} but differ in `{differing[0]}`"
            )
        if line != first_line:
            doubled.append(row["session_id"])
    if not rows:
        raise InputError(f"{path} holds no run")
    return [row for _, row in rows.values()], doubled


def _parsed(cells: dict[str, str], where: str) -> Json:
    row: Json = {
        key: cells.get(key, "")
        for key in ("session_id", "timestamp", "treatment", "model", "prompt_sha256", "transcript_path")
    }
    for key in ("session_id", *_NAMES):
        try:
            row[key] = values.checked_name(cells[key])
        except ValueError as error:
            raise InputError(f"{where}: `{key}` {error}") from None
    row["outcome"] = cells["outcome"].lower()
    if row["outcome"] not in outcome.OUTCOMES:
        raise InputError(
            f"{where}: `outcome` is {cells['outcome']!r}, not one of {', '.join(outcome.OUTCOMES)}"
        )
    for key in (*_COUNTS, *_DECIMALS):
        row[key] = _number(cells.get(key, ""), key in _DECIMALS, f"{where}: `{key}`")
    return row


def _number(text: str, decimal: bool, where: str) -> float | None:
    """Reads a number as a spreadsheet may have saved it.

    No column has three decimals, so a separator before three digits groups thousands, in any locale.
    """
    if text.lower() in ("", "na", "n/a", "null"):
        return None
    match = re.fullmatch(
        r"(\d{1,15}|[1-9]\d{0,2}(?:[,.'\s]\d{2,3}){0,3}[,.'\s]\d{3})(?:[.,](\d{1,2}))?",
        text.replace("’", "'"),
    )
    if not match or (not decimal and int(match[2] or 0)):
        raise InputError(
            f"{where} is {text!r}, not a {'' if decimal else 'whole '}number",
            "save the column with all its digits",
        )
    whole = int(re.sub(r"\D", "", match[1]))
    return float(f"{whole}.{match[2] or 0}") if decimal else whole


class ImportedRuns(TypedDict):
    episode: str
    version: str
    imported: int
    duplicates: int
    already_stored: int
    duplicate_ids: list[str]
    head: str


def record(store: Store, path: Path) -> ImportedRuns:
    """Imports the file's runs. Ids come from the content, so importing them again adds nothing."""
    rows, doubled = read(path)
    objects, slots = store.objects, _slots(rows, path)
    tasks, agents = sorted({slot.task for slot in slots}), sorted({slot.agent for slot in slots})
    conditions = sorted({slot.condition for slot in slots}, key=lambda name: (name != "control", name))
    listed = roster.without_harnesses(agents, conditions, attempts=max(slot.attempt for slot in slots))
    with store.writing(), store.ledger.locked():
        store.index.sync()
        version = objects.put_json(_manifest(rows, tasks, conditions))
        if not catalog.roster_of(store, version):
            catalog.record(store, version, "intent-bench", listed)
        episode = digest(f"episode {version}".encode())[:16]
        records: list[Record] = []
        if not any(known["episode"] == episode for known in status.episodes_of(store, version)):
            plan: Plan = {
                **listed,
                "version": version,
                "tasks": tasks,
                "seed": None,
                "order": plain_order(slots),
            }
            opening: EpisodeRecord = {
                "episode": episode,
                "version": version,
                "purpose": "imported",
                "plan_doc": objects.put_json(plan),
                "planned": len(rows),
                "jobs": None,
                "source_blob": objects.put(path.read_bytes()),
            }
            records.append(("episode", opening))
        known = runs.graded_ids(store, episode)
        for row, slot in zip(rows, slots, strict=True):
            if (run := digest(f"{version} {row['session_id']}".encode())[:16]) not in known:
                started: Started = {
                    **started_elsewhere(run, episode, version, slot),
                    "model": row["model"] or None,
                    "source_id": row["session_id"],
                }
                records += [
                    ("started", started),
                    ("executed", ExecutedRecord(run=run, **_execution(row))),
                    ("graded", GradedRecord(run=run, **_grading(row))),
                ]
        head = store.append(*records)
    return {
        "episode": episode,
        "version": version,
        "imported": len(rows) - len(known),
        "duplicates": len(doubled),
        "already_stored": len(known),
        "duplicate_ids": doubled,
        "head": str(head),
    }


def _slots(rows: list[Json], path: Path) -> list[Slot]:
    """Returns each row's place in the episode. Several treatments become a condition each."""
    several = len({row["treatment"] for row in rows if row["condition"] != "control"}) > 1
    attempts, prompts, slots = Counter[tuple[str, ...]](), dict[str, str](), []
    for row in rows:
        if prompts.setdefault(row["experiment"], row["prompt_sha256"]) != row["prompt_sha256"]:
            raise InputError(
                f"{path}: the runs of {row['experiment']} had different prompts, so they can't be pooled",
                "import them apart",
            )
        named = several and row["condition"] != "control" and row["treatment"]
        place = (row["experiment"], row["agent"], row["treatment"] if named else row["condition"])
        attempts[place] += 1
        slots.append(Slot(*place, attempts[place]))
    return slots


def _manifest(rows: list[Json], tasks: list[str], conditions: list[str]) -> dict[str, object]:
    """Returns a `Manifest` whose tasks and conditions are only names."""
    content = sorted(canonical(row | {"timestamp": ""}) for row in rows)  # spreadsheets rewrite dates
    return {
        "protocol": None,
        "imported": "intent-bench",
        "name": "intent-bench",
        "content": digest(b"".join(content)),
        "harnesses": {},
        "tasks": {task: {} for task in tasks},
        "conditions": {condition: {} for condition in conditions},
    }


def _execution(row: Json) -> Execution:
    seconds, turns, backtracks = row["wall_clock_seconds"], row["turns"], row["backtracks"]
    calls = (
        None if row["tool_calls_other"] is None else row["tool_calls_other"] + (row["tool_calls_intent"] or 0)
    )
    counted = None not in (row["input_tokens"], row["output_tokens"])
    return {
        **execute.unmeasured(None),
        "flags": ["imported"],
        "wall_ms": None if seconds is None else round(seconds * 1000),
        "usage": {
            "requests": None,
            "cached_tokens": None,
            "cost_usd": None,
            "input_tokens": row["input_tokens"] if counted else None,
            "output_tokens": row["output_tokens"] if counted else None,
        },
        "activity": {"turns": turns, "tool_calls": calls},
        "process": {
            "backtrack_rate": backtracks / turns if turns and backtracks is not None else None,
            "entropy": row["knowledge_entropy"],
        },
    }


def _grading(row: Json) -> Grading:
    tests: CheckResult = {
        "name": "tests",
        "kind": "tests",
        "blocker": True,
        "passed": row["outcome"] == "pass",
        "timed_out": False,
        "detail": "as imported",
        "tests_passed": row["tests_passed"],
        "tests_failed": row["tests_failed"],
    }
    return {"outcome": row["outcome"], "scored": True, "flags": ["imported"], "checks": [tests]}
