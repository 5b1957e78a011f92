"""Finds tests that were skipped, or expected to fail, only because of the agent's changes."""

import re
from collections.abc import Callable

from episodes.checks import baseline_cache
from episodes.checks.case import Case
from episodes.checks.testrun import id_matching, runners
from episodes.checks.testrun.report import SKIPPED, Report, Test, counted
from versions.files import tree
from versions.model.manifest import FrozenCheck

# How unittest names a skip of a whole module or class.
_WHOLE = re.compile(r"^unittest\.loader\.ModuleSkipped\.|\.setUp(Class|Module)$")


def caused_by_work(check: FrozenCheck, case: Case, tested: runners.Tested, report: Report) -> list[Test]:
    """Returns the skipped tests that run without the work: with the task's solution, or else at its start."""
    own = tested.own_files
    report = _without(
        report, lambda test: test.file in own.added or (test in own.inline and test.status == SKIPPED)
    )
    skipped = [test for test in report.tests if test.status == SKIPPED]
    if not skipped and not report.skipped:
        return []
    is_solved, baseline = baseline_cache.get_or_compute(
        case, ("tests", check["name"]), lambda: _baseline(check, case)
    )
    index = id_matching.Index(baseline.tests)
    ran = {id_matching.plain(test.id) for test in baseline.tests if test.status != SKIPPED}
    parents = {name[: dot.start()] for name in ran for dot in re.finditer(r"[. ]", name)}
    newly_skipped = [test for test in skipped if index.status(test.id) != SKIPPED]
    if found := [
        test
        for test in newly_skipped
        if index.find(test.id) or _WHOLE.sub("", id_matching.plain(test.id)) in parents
    ]:
        return found
    # The rest have new ids. In a file that the work changed, they are its own tests.
    others = [test for test in newly_skipped if test.file not in tested.own_files.written]
    more_skips = report.skipped - (len(newly_skipped) - len(others)) > baseline.skipped
    # A quiet runner names no skip, and a skip may have an id of its own. Fewer tests have run then.
    if (others or more_skips) and report.passed < baseline.passed + baseline.failed:
        return others or [Test("(not named)", SKIPPED, "More tests were skipped than without the work.")]
    # On the starting files the tests often can't even load, so go by which file raised the skip.
    return newly_skipped if not is_solved and raised_by_work(case, tested) else []


def raised_by_work(case: Case, tested: runners.Tested) -> bool:
    """Says whether the work's code raised a skip, or an expected failure, in one of the task's tests."""
    return any(_is_work(case, raiser) and not _is_work(case, test) for test, raiser in tested.skips)


def _without(report: Report, is_left_out: Callable[[Test], bool]) -> Report:
    gone = counted([test for test in report.tests if is_left_out(test)])
    kept = [test for test in report.tests if not is_left_out(test)]
    return Report(
        report.passed - gone.passed, report.failed - gone.failed, report.skipped - gone.skipped, kept
    )


def _baseline(check: FrozenCheck, case: Case) -> tuple[bool, Report]:
    """Returns whether the task has a solution, and the results of the task's own tests with it, or else at the start."""
    solved = case.solved()
    tested = runners.run(check, solved or case.untouched())
    report = _without(tested.report or counted([]), lambda test: test.file in tested.own_files.added)
    return solved is not None, report._replace(tests=[test._replace(message="") for test in report.tests])


def _is_work(case: Case, path: str) -> bool:
    """Says whether a file of the check's jail is one that the agent made or changed."""
    inside = path.removeprefix(f"{case.assignment['workdir']}/").encode(errors="replace")
    left, started, hidden = (
        tree.find(case.objects, root, inside)
        for root in (case.workspace, case.assignment["start_tree"], case.assignment["hidden_tree"])
    )
    return left is not None and left != started and hidden is None
