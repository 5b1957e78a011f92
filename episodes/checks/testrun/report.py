"""What a test runner reported, in the form that every parser in `parsers` returns."""

from collections.abc import Iterable
from typing import NamedTuple

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
QUIET = "the runner doesn't name the tests that pass, so make it verbose"
UNFINISHED = "The test did not finish."
_MAX_SUITES = 50


class Test(NamedTuple):
    name: str
    status: str
    message: str = ""
    ids: tuple[str, ...] = ()  # other names by which a task may list it, best first
    file: str = ""  # its path in the jail, if the runner tells
    local_id: str = ""  # its id without the file, which tests in other files may share
    is_load_error: bool = False  # it stands for a file or package whose tests didn't load or build
    subtests: tuple[
        tuple[str, str], ...
    ] = ()  # the label and message of each that failed; they aren't counted

    @property
    def id(self) -> str:
        return self.ids[0] if self.ids else self.name

    @property
    def spellings(self) -> set[str]:
        return {self.name, self.local_id, *self.ids} - {""}


class Report(NamedTuple):
    """A test run's results. The counts can exceed the list, as a quiet runner names only its failures."""

    passed: int
    failed: int
    skipped: int
    tests: list[Test]
    parents: tuple[Test, ...] = ()  # tests that hold others: they aren't counted, but a list may name them

    @property
    def is_quiet(self) -> bool:
        """Whether most of the tests that passed go unnamed."""
        return self.passed > 2 * sum(test.status == PASSED for test in self.tests)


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
        tuple(test for report in found for test in report.parents),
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


class Suites:
    """Tracks the suites that enclose the current line of an indented test listing."""

    def __init__(self) -> None:
        self._open: list[tuple[int, str]] = []

    def ids(self, indent: int, name: str) -> tuple[str, ...]:
        """Returns the ids of a test on the current line."""
        self._open = [suite for suite in self._open if suite[0] < indent]
        return " > ".join([*(title for _, title in self._open), name]), name

    def enter(self, indent: int, title: str) -> None:
        self._open = [*(suite for suite in self._open if suite[0] < indent), (indent, title)][:_MAX_SUITES]
