"""Finds tests that were skipped, or expected to fail, only because of the agent's changes."""

import re
from collections.abc import Callable

from episodes.checks.case import Case
from episodes.checks.testrun import id_matching, runners
from episodes.checks.testrun.report import SKIPPED, Report, Test, counted
from versions.files import tree
from versions.files.objects import canonical, digest
from versions.model.manifest import FrozenCheck

# How unittest names a skip of a whole module or class.
_WHOLE = re.compile(r"^unittest\.loader\.ModuleSkipped\.|\.setUp(Class|Module)$")
_PER_ATTEMPT_KEYS = ("input_hash", "harness", "agent", "options", "replay_blob")
_MAX_CACHED = 256
_baselines: dict[tuple[str, str], tuple[bool, Report]] = {}  # by task and check, for this worker


def caused_by_work(check: FrozenCheck, case: Case, tested: runners.Tested, report: Report) -> list[Test]:
    """Returns the skipped tests that run without the work: with the task's solution, or else at its start."""
    own = tested.own_files
    report = _without(
        report, lambda test: test.file in own.added or (test in own.inline and test.status == SKIPPED)
    )
    skipped = [test for test in report.tests if test.status == SKIPPED]
    if not skipped and not report.skipped:
        return []
    is_solved, baseline = _baseline(check, case)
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
    raised = any(_is_work(case, raiser) and not _is_work(case, test) for test, raiser in tested.skips)
    return newly_skipped if raised and not is_solved else []


def _without(report: Report, is_left_out: Callable[[Test], bool]) -> Report:
    gone = counted([test for test in report.tests if is_left_out(test)])
    kept = [test for test in report.tests if not is_left_out(test)]
    return Report(
        report.passed - gone.passed, report.failed - gone.failed, report.skipped - gone.skipped, kept
    )


def _baseline(check: FrozenCheck, case: Case) -> tuple[bool, Report]:
    """Returns whether the task has a solution, and the results of the task's own tests with it, or else at the start."""
    task = {key: value for key, value in case.assignment.items() if key not in _PER_ATTEMPT_KEYS}
    key = digest(canonical(task)), check["name"]
    if key not in _baselines:
        if len(_baselines) == _MAX_CACHED:
            del _baselines[next(iter(_baselines))]
        solved = case.solved()
        tested = runners.run(check, solved or case.untouched())
        report = _without(tested.report or counted([]), lambda test: test.file in tested.own_files.added)
        tests = [test._replace(message="") for test in report.tests]
        _baselines[key] = solved is not None, report._replace(tests=tests)
    return _baselines[key]


def _is_work(case: Case, path: str) -> bool:
    """Says whether a file of the check's jail is one that the agent made or changed."""
    inside = path.removeprefix(f"{case.assignment['workdir']}/").encode(errors="replace")
    left, started, hidden = (
        tree.find(case.objects, root, inside)
        for root in (case.workspace, case.assignment["start_tree"], case.assignment["hidden_tree"])
    )
    return left is not None and left != started and hidden is None
