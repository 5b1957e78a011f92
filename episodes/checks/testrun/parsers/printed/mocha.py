"""What Mocha prints."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, summed

_SUMMARY = re.compile(r"^  \d+ passing \(\d+\w+\)(?:\n  \d+ pending)?(?:\n  \d+ failing)?$", re.M)
_TEST = re.compile(r"^  +([✔✓-]) (.+?)(?: \(\d+ms\))?$", re.M)
_FAILURE = re.compile(r"^  \d+\) ((?:.*\n){0,9}?.*):\n+(.*)", re.M)


def parse(text: str) -> Report | None:
    if not (summaries := _SUMMARY.findall(text)):
        return None
    listing, _, failures = text.rpartition(summaries[-1])
    tests = [Test(name, SKIPPED if mark == "-" else PASSED) for mark, name in _TEST.findall(listing)]
    if summaries[-1].endswith("failing"):
        tests += [
            Test(" ".join(name.split()), FAILED, why.strip()) for name, why in _FAILURE.findall(failures)
        ]
    return summed(summaries, tests, "passing", "failing", "pending")
