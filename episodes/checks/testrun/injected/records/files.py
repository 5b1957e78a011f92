"""Writes records in the reports folder. `records.py` describes the format."""

import os

from ..task_runners import ASKED

REPORTS = "/run/runner-reports/"
MAX_MESSAGE = 2000
MAX_SUBTESTS = 1000  # of one process, so that they can't make its record too large to be read
WORKDIR, HIDDEN = ASKED.get("RUNNER_WORKDIR", "") + "/", ASKED.get("RUNNER_HIDDEN", "") + "/"


def append(name, *values):
    lines = []
    if values:  # most processes write nothing, and needn't import it
        import json

        lines = [json.dumps(value) + "\n" for value in values]
    try:
        with open(REPORTS + name, "a") as file:
            file.write("".join(lines))
    except PermissionError:  # the printed results count instead
        pass


def record(runner, *values):
    append("%s-%d.jsonl" % (runner, os.getpid()), *values)


def row(name, status, message="", **more):
    if status == "failed" and "RUNNER_CTEST" in os.environ:  # CTest counts the failure, unless it expects one
        more["kind"] = "group"
    return dict(more, name=name, status=status, message=message[-MAX_MESSAGE:])


_subtests_noted = [0]


def note_subtest(test_row, label, message):
    """Adds a failed sub-test to its test's row."""
    _subtests_noted[0] += 1
    if _subtests_noted[0] <= MAX_SUBTESTS:
        test_row.setdefault("subtests", []).append([label[:300], message[-MAX_MESSAGE:]])


def spellings(path):
    """Returns the ways in which an id can name a file, best first."""
    paths = [path[len(WORKDIR) :], path] if path.startswith(WORKDIR) else [path]
    return paths + ([path[len(HIDDEN) :]] if path.startswith(HIDDEN) else [])
