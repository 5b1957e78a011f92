"""What Vitest prints."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, summed

_SUMMARY = re.compile(r"^ +Tests  (\d.*\(\d+\)|no tests)$", re.M)
_TEST = re.compile(r"^ ([✓↓]) (\S+ > .+?)(?: \d+ms)?$", re.M)
_FAILURE = re.compile(r"^ FAIL  (.+)(?=\n(.*))", re.M)


def parse(text: str) -> Report | None:
    tests = [Test(name, PASSED if mark == "✓" else SKIPPED) for mark, name in _TEST.findall(text)]
    tests += [Test(name, FAILED, why) for name, why in dict(_FAILURE.findall(text)).items()]
    return summed(_SUMMARY.findall(text), tests, "passed", "failed", "skipped todo")
