"""Reads what the hooks in `injected/` leave in the reports folder.

| file | holds |
| --- | --- |
| `RUNNER.jsonl`, `RUNNER-*.jsonl` | JSON lines: `"began"`, a row for each test, `"ended"` |
| `RUNNER.hooked` | nothing: the hook was loaded, as any of the runner's other files also shows |
| `RUNNER*.xml` | JUnit XML |
| `cargo-*.libtest`, `.plan`, `.sources` | see `parsers.libtest` |
| `cargo.unhooked` | nothing: a test program had a harness of its own |
| `unittest.relayed` | nothing: what pytest or unittest printed may reach the check's output unmarked, as through a pipe |
| `*.skips` | JSON lines: the file of a skipped test, and the other file that raised the skip |
| `early` | nothing: the work ended a Node.js test run with 0 |

A row has a `name` and a `status`, and may have a `message`, `file`, `local_id`, `aliases`, `subtests` (the label and
message of each that failed) and a `kind`, which is `test`, `group` or `load`.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from episodes.checks.testrun.parsers import junit, libtest
from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, UNFINISHED, Report, Test, counted
from sandbox.scratch import read_back

MAX_BYTES, MAX_FILES = 64 << 20, 20_000
_STARTED = "started"  # the status of a Go test that has no result yet
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Records(NamedTuple):
    reports: list[tuple[str, Report]]  # each with its runner
    hooked: set[str]  # the runners whose hook was loaded, whether or not they then ran
    is_unfinished: bool  # whether a runner began and left no readable results
    is_partly_hooked: bool
    ended_early: bool
    is_relayed: bool
    skips: list[tuple[str, str]]


def read(folder: Path) -> Records:
    files = _read_files(folder)
    reports: list[tuple[str, Report | None]] = []
    for name, text in files.items():
        stem, _, ending = name.rpartition(".")
        if ending == "jsonl" and text != "":
            reports.append((_runner(name), parse(text or "")))
        elif ending == "xml":
            reports.append((_runner(name), junit.find(text or "")[0]))
        elif ending == "plan" or (ending == "libtest" and f"{stem}.plan" not in files):
            parts = (files.get(f"{stem}.{part}") or "" for part in ("libtest", "plan", "sources"))
            reports.append((_runner(name), libtest.parse(*parts)))
    return Records(
        [(runner, report) for runner, report in reports if report],
        {_runner(name) for name in files},
        any(report is None for _, report in reports),
        "cargo.unhooked" in files,
        "early" in files,
        "unittest.relayed" in files,
        [skip for name, text in files.items() if name.endswith(".skips") for skip in _skips(text or "")],
    )


def _runner(name: str) -> str:
    return re.split(r"[-.]", name)[0]


def _read_files(folder: Path) -> dict[str, str | None]:
    """Returns each file's text, or None if it can't be read."""
    os.chmod(folder, 0o700)  # the jail may have locked it
    names = os.listdir(folder)
    if len(names) > MAX_FILES:
        return {"early": ""}
    files: dict[str, str | None] = {}
    bytes_left = MAX_BYTES
    for name in sorted(names):
        data = read_back(folder, name, bytes_left)
        files[name] = None if data is None else data.decode(errors="replace")
        bytes_left -= len(data or b"")
    return files


def parse(text: str) -> Report | None:
    """Reads one `.jsonl` file. Returns None if it is malformed, or its last run didn't end."""
    try:
        lines = [json.loads(line) for line in text.split("\n") if line]
        if not lines or [line for line in lines if isinstance(line, str)][-1:] == ["began"]:
            return None
        rows = [(_test(line), line.get("kind") == "group") for line in lines if not isinstance(line, str)]
    except _MALFORMED:
        return None
    tests, groups = ([test for test, is_group in rows if is_group == wanted] for wanted in (False, True))
    if any(test.status == _STARTED for test in tests):
        return _go_report(tests)
    return counted(tests)._replace(parents=tuple(groups))


def _test(row: Any) -> Test:
    if row["status"] not in (PASSED, FAILED, SKIPPED, _STARTED):
        raise ValueError(row["status"])
    name, aliases = str(row["name"]), map(str, row.get("aliases", ()))
    message, file, local_id = (str(row.get(key, "")) for key in ("message", "file", "local_id"))
    is_load_error = row.get("kind") == "load"
    return Test(name, row["status"], message, (name, *aliases), file, local_id, is_load_error, _subtests(row))


def _subtests(row: Any) -> tuple[tuple[str, str], ...]:
    try:
        return tuple((str(label), str(message)) for label, message in row.get("subtests", ()))
    except _MALFORMED:  # they are only shown, so they can't make a record unreadable
        return ()


def _go_report(rows: list[Test]) -> Report:
    """Fails the tests that only started. A parent isn't counted, unless it fails when no sub-test does."""
    results = [test for test in rows if test.status != _STARTED]
    finished = Counter(test.name for test in results)
    for test in rows:
        if test.status == _STARTED:
            finished[test.name] -= 1
            if finished[test.name] < 0:
                results.append(test._replace(status=FAILED, message=UNFINISHED))
    repeated = {
        (test.name.rpartition("/")[0], status) for test in results for status in (test.status, PASSED)
    }
    parents = tuple(test for test in results if (test.name, test.status) in repeated)
    return counted([test for test in results if (test.name, test.status) not in repeated])._replace(
        parents=parents
    )


def _skips(text: str) -> list[tuple[str, str]]:
    try:
        return [(str(test), str(raiser)) for test, raiser in map(json.loads, text.splitlines())]
    except _MALFORMED:
        return []
