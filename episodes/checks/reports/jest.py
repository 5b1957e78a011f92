"""What Jest prints."""

import re

from episodes.checks.report import FAILED, PASSED, SKIPPED, Report, Test, summed

_SUMMARY = re.compile(r"^Tests: +(.*\d total)$", re.M)
_TEST = re.compile(r"^ +([✓✕○✎]) (?:skipped |todo )?(.+?)(?: \(\d+ m?s\))?$", re.M)
_FAILURE = re.compile(r"^  ● (?!Console$)(.+)\n\n(.*)", re.M)
_NO_SUITE = "Test suite failed to run"


def parse(text: str) -> Report | None:
    summaries = _SUMMARY.findall(text)
    text = text.partition("\nSummary of all failing tests")[0]
    tests = [
        Test(name, PASSED if mark == "✓" else SKIPPED) for mark, name in _TEST.findall(text) if mark != "✕"
    ]
    tests += [Test(name, FAILED, why.strip()) for name, why in _FAILURE.findall(text)]
    if summaries and not any("failed" in summary for summary in summaries):  # a warning has the same bullet
        tests = [test for test in tests if test.status != FAILED or test.name == _NO_SUITE]
    return summed(summaries, list(dict.fromkeys(tests)), "passed", "failed", "skipped todo")
