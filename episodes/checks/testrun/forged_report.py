"""Finds tests that a `report` file passes, though the test runner's own record doesn't bear that out.

A report may be made from a log, in which the work can print anything. Whether the record has a test at all, and
under which id, is found by running the check on the task's solution.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from episodes.checks import baseline_cache
from episodes.checks.case import Case
from episodes.checks.testrun import runners, skips
from episodes.checks.testrun.id_matching import Index
from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted
from episodes.checks.testrun.runners import Tested
from versions.model.manifest import FrozenCheck

_MESSAGE = "The report passes this test, but the test runner's own record does not."


class _Record:
    """What the runners recorded. A test that ran several times has its best status, as after a rerun."""

    def __init__(self, tests: Sequence[Test]) -> None:
        worst_first = sorted(tests, key=lambda test: (FAILED, SKIPPED, PASSED).index(test.status))
        self.status = {test.id: test.status for test in worst_first}
        self._index = Index(map(_with_cut_id, tests))

    def ids_of(self, reported: Test) -> set[str]:
        """Returns the ids of the recorded tests that a test of the report stands for."""
        names = [reported.id, *sorted(reported.spellings, key=lambda name: (-len(name), name))]
        return {test.id for test in next(filter(None, map(self._index.matches, names)), [])}


class _Solved(NamedTuple):
    passed: list[Test]  # by its report
    record: _Record


def corrected(
    check: FrozenCheck, case: Case, tested: Tested, lists: dict[str, list[str]], would_pass: bool
) -> Report | None:
    """Returns None if the report has no false pass, or else the report with only the passes that the record has.

    A test that the record lacks counts only if the check `would_pass`, since an honest crash loses the record too.
    """
    report, record = tested.report, _Record(tested.recorded)
    if not (report and tested.is_hooked):
        return None
    bad: set[str | None] = {FAILED, None} if would_pass else {FAILED}
    index, listed = Index([*report.tests, *report.parents]), [name for ids in lists.values() for name in ids]
    unskippable = {*map(index.find, lists["fail_to_pass"])} if skips.raised_by_work(case, tested) else set()

    def is_bad(test: Test, status: str | None) -> bool:
        return status in bad or (status == SKIPPED and test in unskippable)

    def is_in_doubt(test: Test) -> bool:
        return any(is_bad(test, each) for each in [*map(record.status.get, record.ids_of(test))] or [None])

    doubted = [*filter(is_in_doubt, _passed(map(index.find, listed) if listed else report.tests))]
    # Without lists, a report may also leave out the tests that failed.
    may_omit = would_pass and not listed and (tested.lost_record or FAILED in record.status.values())
    if not (doubted or may_omit) or not (solved := _solved(check, case, bool(listed))):
        return None
    if may_omit:
        doubted += [
            test
            for test in solved.passed
            if not index.matches(test.id)
            and is_in_doubt(test)
            and (record.ids_of(test) or not tested.recorded)
        ]

    def is_false(test: Test) -> bool:
        due = [name for name in solved.record.ids_of(test) if solved.record.status[name] == PASSED]
        if not record.ids_of(test):
            return bool(due)
        return any(is_bad(test, record.status[name]) for name in due if name in record.status)

    return _failing(report, dict.fromkeys(doubted)) if any(map(is_false, doubted)) else None


def _failing(report: Report, false: dict[Test, None]) -> Report:
    kept = [test for test in report.tests if test not in false]
    return Report(
        report.passed - (len(report.tests) - len(kept)),
        report.failed + len(false),
        report.skipped,
        [*(test._replace(status=FAILED, message=_MESSAGE) for test in false), *kept],
        tuple(test for test in report.parents if test not in false),
    )


def _solved(check: FrozenCheck, case: Case, by_name: bool) -> _Solved | None:
    def run() -> _Solved | None:
        if not (solved := case.solved()):
            return None
        tested = runners.run(check, solved, by_name)
        recorded = [test._replace(message="") for test in tested.recorded]
        return _Solved(_passed((tested.report or counted([])).tests), _Record(recorded))

    return baseline_cache.get_or_compute(case, ("record", check["name"]), run)


def _passed(tests: Iterable[Test | None]) -> list[Test]:
    return [test for test in tests if test and test.status == PASSED]


def _with_cut_id(test: Test) -> Test:
    """Adds the id that is left when pytest's log is split at spaces, as in SWE-bench's lists."""
    cut = [name.split()[0] for name in test.ids if "::" in name.partition("[")[0] and "[" in name]
    return test._replace(ids=(*test.ids, *cut))
