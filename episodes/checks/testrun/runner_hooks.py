"""Loads the scripts that record test results from inside a test runner, and parses what they write.
Printed results aren't enough, since the code under test can imitate them and exit with 0."""

import json
from collections.abc import Iterable
from pathlib import Path

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted

FOLDER = "/run/runner-reports"
PYTHON = (Path(__file__).parent / "injected/startup.py").read_text()
FOLLOW = (Path(__file__).parent / "injected/follow.py").read_text()
NODE = (Path(__file__).parent / "injected/preload.cjs").read_text()
NODE_BY_NAME = (Path(__file__).parent / "injected/follow.cjs").read_text()


def parse(text: str) -> Report | None:
    """Reads what the Python scripts wrote for one process. Returns None unless its last run ended."""
    lines = text.splitlines()
    if not lines or lines[-1] == "began":
        return None
    try:
        tests = [_test(*row) for line in lines if line != "began" for row in json.loads(line)]
    except (ValueError, TypeError, RecursionError):
        return None
    return counted(tests) if all(test.status in (PASSED, FAILED, SKIPPED) for test in tests) else None


def _test(name: object, status: object, message: object = "", ids: Iterable[object] = ()) -> Test:
    return Test(str(name), str(status), str(message), tuple(map(str, ids)))


def skips(text: str) -> list[tuple[str, str]]:
    """Reads the skips of one process, each as the test's file and the other file that raised it."""
    try:
        return [(str(test), str(raiser)) for test, raiser in map(json.loads, text.splitlines())]
    except (ValueError, TypeError, RecursionError):
        return []
