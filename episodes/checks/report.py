"""What a test runner reported, in one shape for every parser in `reports`."""

from collections.abc import Iterable
from typing import NamedTuple

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


class Test(NamedTuple):
    name: str
    status: str
    message: str = ""


class Report(NamedTuple):
    """The counts can exceed the list: a quiet runner names only its failures."""

    passed: int
    failed: int
    skipped: int
    tests: list[Test]


def counted(tests: list[Test]) -> Report:
    statuses = [test.status for test in tests]
    return Report(statuses.count(PASSED), statuses.count(FAILED), statuses.count(SKIPPED), tests)


def total(reports: Iterable[Report | None]) -> Report | None:
    found = [report for report in reports if report]
    if not found:
        return None
    return Report(
        sum(report.passed for report in found),
        sum(report.failed for report in found),
        sum(report.skipped for report in found),
        [test for report in found for test in report.tests],
    )


def summed(summaries: list[str], tests: list[Test], passed: str, failed: str, skipped: str) -> Report | None:
    """Builds a report from summaries such as `2 passed, 1 failed`.

    The last three arguments are each status's words. All summaries add up and a listed failure always counts,
    so a forged line can't hide a real one.
    """
    if not summaries:
        return None
    words = " ".join(summaries).replace(",", " ").replace(";", " ").split()
    pairs = [(int(n), w) for n, w in zip(words, words[1:], strict=False) if n.isdecimal() and len(n) < 10]
    good, bad, left = (sum(n for n, w in pairs if w in names.split()) for names in (passed, failed, skipped))
    return Report(good, max(bad, counted(tests).failed), left, tests)
