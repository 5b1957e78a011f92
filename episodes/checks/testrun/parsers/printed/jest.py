"""What Jest prints."""

import re
from collections.abc import Iterator

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Suites, Test, summed

_SUMMARY = re.compile(r"^Tests: +(.*\d total)$", re.M)
_LINE = re.compile(r"^( *)(?:(?<= )([✓✕○✎]) (?:skipped |todo )?)?(\S.*?)(?: \(\d+ m?s\))?$", re.M)
_FAILURE = re.compile(r"^  ● (?!Console$)(.+)\n\n(.*)", re.M)
_NO_SUITE = "Test suite failed to run"


def parse(text: str) -> Report | None:
    if not (summaries := _SUMMARY.findall(text)):
        return None
    text = text.partition("\nSummary of all failing tests")[0]
    failures = [
        Test(name, FAILED, why.strip(), (name.replace(" › ", " > "), name.rpartition(" › ")[2]))
        for name, why in _FAILURE.findall(text)
    ]
    if not any("failed" in summary for summary in summaries):  # a warning has the same bullet
        failures = [test for test in failures if test.name == _NO_SUITE]
    return summed(summaries, [*_listed(text), *dict.fromkeys(failures)], "passed", "failed", "skipped todo")


def _listed(text: str) -> Iterator[Test]:
    suites = Suites()
    for indent, mark, name in _LINE.findall(text):
        if not indent:  # a file's heading
            suites = Suites()
        elif not mark:
            suites.enter(len(indent), name)
        elif mark != "✕":
            yield Test(name, PASSED if mark == "✓" else SKIPPED, "", suites.ids(len(indent), name))
