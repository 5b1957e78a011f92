"""Measures how an agent worked, such as its rework and backtracking. docs/experiments.md has the formulas."""

import re
from collections.abc import Iterator
from itertools import islice

from episodes.attempt import file_access
from episodes.records.measures import Process
from episodes.transcript import activity
from episodes.transcript.events import Event
from versions.files import tree
from versions.files.objects import Objects

_MANIFEST = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|setup\.py|requirements\.txt|go\.mod|cargo\.toml|pom\.xml|build\.gradle(\.kts)?|gemfile|composer\.json)$"
)
_TESTS = re.compile(r"(^|/)(tests?|spec|__tests__)/")
_SOURCE = re.compile(r"/.*\.(py|[jt]sx?|go|rs|java|kt|rb|php|c|cpp|cs|sh)$")
_ENTRY = re.compile(r"(^|/)(main|__main__|index|app|cli|server)\.\w+$")
_DOCS = re.compile(r"^(readme|docs?/)")


def measure(objects: Objects, events: list[Event], workspace: str, workdir: str) -> Process:
    calls = [(event, file_access.files_accessed(event, workdir)) for event in events if event.kind == "tool"]
    worked = [(call, touched) for call, touched in calls if call.status != "refused"]
    edits = [path for _, touched in worked for path in touched.edited]
    gone = {path for path in set(edits) if not tree.find(objects, workspace, path.encode())}
    lasting = sum(bool(t.edited - gone) if t.edited else call.status == "ok" for call, t in worked)
    paths = [
        tree.path_text(path).lower()
        for path, entry in islice(_own_files(objects, workspace), 50_000)
        if entry.is_file
    ]
    return _around_first_edit(
        events, next((call.start_ms for call, touched in worked if touched.edited), None)
    ) | {
        "backtrack_rate": _backtracks(worked) / turns if (turns := len(activity.turns(events))) else None,
        "productivity": lasting / len(calls) if calls else 1.0,
        "rework": 1 - len(set(edits)) / len(edits) if edits else 0.0,
        "conventionality": conventionality(paths),
    }


def _own_files(objects: Objects, workspace: str) -> Iterator[tuple[bytes, tree.Entry]]:
    for name, entry in tree.read(objects, workspace).items():
        if name not in (b".git", b"node_modules", b".venv", b"target"):
            yield from (
                tree.walk(objects, entry.hash, name + b"/") if entry.kind == tree.FOLDER else [(name, entry)]
            )


def _around_first_edit(events: list[Event], first_edit_ms: int | None) -> Process:
    """Splits a run's tokens at its first edit. The reply that makes the edit counts as after it."""
    counted = [
        (event.end_ms, event.tokens["input"] + event.tokens["output"]) for event in events if event.tokens
    ]
    before = sum(tokens for end_ms, tokens in counted if first_edit_ms is None or end_ms < first_edit_ms)
    after = sum(tokens for _, tokens in counted) - before
    if not counted:
        return {"tokens_before_edit": None, "tokens_after_edit": None, "before_after_ratio": None}
    return {
        "tokens_before_edit": before,
        "tokens_after_edit": after,
        "before_after_ratio": before / after if after else None,
    }


def _backtracks(calls: list[tuple[Event, file_access.FileAccess]]) -> int:
    first_read: dict[tuple[str, str], int] = {}
    turns = set()
    for call, touched in calls:  # the calls of one turn start together
        first = [first_read.setdefault((call.thread, path), call.start_ms) for path in touched.read]
        if min(first, default=call.start_ms) < call.start_ms:
            turns.add((call.thread, call.start_ms))
    return len(turns)


def conventionality(paths: list[str]) -> float:
    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, paths))

    apart = has(_TESTS) and any(_SOURCE.search(path) and not _TESTS.search(path) for path in paths)
    return (has(_MANIFEST) + apart + has(_ENTRY) + has(_DOCS)) / 4
