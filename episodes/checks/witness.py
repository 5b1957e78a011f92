"""Start-up code for the check's jail, which notes whether a test runner reached its end.

What a runner prints can be imitated by the code under test, which then only has to exit with 0.
The scripts in injected/ write to a folder instead.
"""

import json
from pathlib import Path

from episodes.checks.report import FAILED, PASSED, SKIPPED, Report, Test, counted

FOLDER = "/run/runner-reports"
PYTHON = (Path(__file__).parent / "injected/startup.py").read_text()
NODE = (Path(__file__).parent / "injected/preload.cjs").read_text()


def parse(text: str) -> Report | None:
    """Reads what the Python script wrote for one process. Returns None unless its last run ended."""
    lines = text.splitlines()
    if not lines or lines[-1] == "began":
        return None
    try:
        tests = [Test(*map(str, row)) for line in lines if line != "began" for row in json.loads(line)]
    except (ValueError, TypeError, RecursionError):
        return None
    return counted(tests) if all(test.status in (PASSED, FAILED, SKIPPED) for test in tests) else None
