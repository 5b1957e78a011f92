"""Reads intent-bench's ledger into an episode that is labelled as imported."""

import re
from collections import Counter
from pathlib import Path

from episodes.attempt import execute
from episodes.exchange import spreadsheet
from episodes.records import outcome
from episodes.running.plan import Slot
from episodes.store import Store, catalog
from versions import roster, values
from versions.errors import InputError
from versions.objects import Json, canonical, digest

_NAMES = ("experiment", "condition", "agent")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "turns",
    "backtracks",
    "tool_calls_intent",
    "tool_calls_other",
    "tests_passed",
    "tests_failed",
)
_MORE_COUNTS = (
    "run_number",
    "total_tokens",
    "tool_tokens",
    "planning_tokens",
    "execution_tokens",
    "tests_total",
)
_DECIMALS = ("wall_clock_seconds", "knowledge_entropy")
_REQUIRED = ("session_id", "outcome", *_NAMES, "input_tokens", "output_tokens")


def read(path: Path) -> tuple[list[Json], list[str]]:
    """The distinct rows, and the id of each row that repeats one."""
    rows: dict[str, tuple[int, Json]] = {}
    doubled = []
    for line, cells in spreadsheet.read(path, _REQUIRED):
        row = _parsed(cells, f"{path}: line {line}")
        first_line, first = rows.setdefault(row["session_id"], (line, row))
        if differing := [key for key in row if row[key] != first[key]]:
            raise InputError(
                f"{path}: lines {first_line} and {line} have the id {row['session_id']} but differ in `{differing[0]}`"
            )
        doubled += [row["session_id"]] * (line != first_line)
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
    for key in (*_COUNTS, *_MORE_COUNTS, *_DECIMALS):
        row[key] = _number(cells.get(key, ""), key in _DECIMALS, f"{where}: `{key}`")
    return row


def _number(text: str, decimal: bool, where: str) -> float | None:
    """No column has three decimals, so a separator before three digits groups thousands, in any locale."""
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


def record(store: Store, path: Path) -> Json:
    """Ids come from the content, so importing the same runs again adds nothing."""
    rows, doubled = read(path)
    objects, attempts, slots = store.objects, Counter[tuple[str, ...]](), []
    several = len({row["treatment"] for row in rows if row["condition"] != "control"}) > 1
    prompts: dict[str, str] = {}
    for row in rows:
        if prompts.setdefault(row["experiment"], row["prompt_sha256"]) != row["prompt_sha256"]:
            raise InputError(
                f"{path}: the runs of {row['experiment']} had different prompts, so they can't be pooled",
                "import them apart",
            )
        condition = (
            row["treatment"]
            if several and row["condition"] != "control" and row["treatment"]
            else row["condition"]
        )
        attempts[place := (row["experiment"], row["agent"], condition)] += 1
        slots.append(Slot(*place, attempts[place]))
    tasks, agents = sorted({slot.task for slot in slots}), sorted({slot.agent for slot in slots})
    conditions = sorted({slot.condition for slot in slots}, key=lambda name: (name != "control", name))
    content = sorted(canonical(row | {"timestamp": ""}) for row in rows)  # spreadsheets rewrite dates
    manifest: Json = {
        "protocol": None,
        "imported": "intent-bench",
        "name": "intent-bench",
        "content": digest(b"".join(content)),
        "harnesses": {},
    }
    manifest |= {
        "tasks": {task: {} for task in tasks},
        "conditions": {condition: {} for condition in conditions},
    }
    listed = {
        "agents": [roster.built_in(name) for name in agents],
        "attempts": max(attempts.values()),
        "conditions": conditions,
    }
    listed |= {"retries": 0, "claims": [], "red_lines": []}
    with store.writing(), store.ledger.locked():
        version = catalog.record(store, objects.put_json(manifest), "intent-bench", listed)["version"]
        named = {"episode": digest(f"episode {version}".encode())[:16], "version": version}
        records = []
        if not store.index.rows("SELECT 1 FROM episodes WHERE id = ?", named["episode"]):
            plan = objects.put_json(
                listed
                | {"version": version, "tasks": tasks, "seed": None, "order": [list(slot) for slot in slots]}
            )
            records.append(
                (
                    "episode",
                    named
                    | {
                        "purpose": "imported",
                        "plan_doc": plan,
                        "planned": len(rows),
                        "jobs": None,
                        "source_blob": objects.put(path.read_bytes()),
                    },
                )
            )
        known = {
            run
            for (run,) in store.index.rows(
                "SELECT id FROM runs WHERE episode = ? AND state = 'graded'", named["episode"]
            )
        }
        ids = [digest(f"{version} {row['session_id']}".encode())[:16] for row in rows]
        records += [
            each
            for run, row, slot in zip(ids, rows, slots, strict=True)
            if run not in known
            for each in _records(run, named, row, slot)
        ]
        head = store.append(*records)
    return named | {
        "imported": len(rows) - len(known),
        "duplicates": len(doubled),
        "already_stored": len(known),
        "duplicate_ids": doubled,
        "head": str(head),
    }


def _records(run: str, named: Json, row: Json, slot: Slot) -> list[tuple[str, Json]]:
    seconds, turns, backtracks = row["wall_clock_seconds"], row["turns"], row["backtracks"]
    calls = (
        None if row["tool_calls_other"] is None else row["tool_calls_other"] + (row["tool_calls_intent"] or 0)
    )
    counted = None not in (row["input_tokens"], row["output_tokens"])
    measured = execute.unmeasured("exited") | {
        "ended": None,
        "flags": ["imported"],
        "wall_ms": None if seconds is None else round(seconds * 1000),
    }
    measured |= {
        "usage": {"requests": None, "cached_tokens": None, "cost_usd": None}
        | {key: row[key] if counted else None for key in _COUNTS[:2]}
    }
    measured |= {"activity": {"turns": turns, "tool_calls": calls}}
    measured |= {
        "process": {
            "backtrack_rate": backtracks / turns if turns and backtracks is not None else None,
            "entropy": row["knowledge_entropy"],
        }
    }
    tests = {
        "name": "tests",
        "kind": "tests",
        "blocker": True,
        "passed": row["outcome"] == "pass",
        "timed_out": False,
        "detail": "as imported",
    }
    origin = {
        "input_hash": None,
        "retry_of": None,
        "model": row["model"] or None,
        "source_id": row["session_id"],
    }
    return [
        ("started", {"run": run} | named | slot._asdict() | origin),
        ("executed", {"run": run} | measured),
        (
            "graded",
            {
                "run": run,
                "outcome": row["outcome"],
                "scored": True,
                "flags": ["imported"],
                "checks": [tests | {key: row[key] for key in _COUNTS[-2:]}],
            },
        ),
    ]
