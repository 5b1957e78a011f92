"""Finds the skips and expected failures that the work under test brought about."""

import re

from episodes.checks import baseline_cache
from episodes.checks.case import Case
from episodes.checks.testrun import id_matching, runners
from episodes.checks.testrun.report import SKIPPED, Report, Test, counted
from versions.files import tree
from versions.model.manifest import FrozenCheck

# How unittest names a skip of a whole module or class.
_WHOLE = re.compile(r"^unittest\.loader\.ModuleSkipped\.|\.setUp(Class|Module)$")


def dodged(check: FrozenCheck, case: Case, tested: runners.Tested, report: Report) -> list[Test]:
    """Returns the skipped tests that run without the work: with the task's solution, or else at its start."""
    skipped = [test for test in report.tests if test.status == SKIPPED]
    if not skipped and not report.skipped:
        return []
    is_solved, usual = baseline_cache.remembered(case, ("tests", check["name"]), lambda: _usual(check, case))
    index = id_matching.Index(usual.tests)
    ran = {id_matching.plain(test.id) for test in usual.tests if test.status != SKIPPED}
    holders = {name[: dot.start()] for name in ran for dot in re.finditer(r"[. ]", name)}
    unusual = [test for test in skipped if index.status(test.id) != SKIPPED]
    if found := [
        test
        for test in unusual
        if index.find(test.id) or _WHOLE.sub("", id_matching.plain(test.id)) in holders
    ]:
        return found
    # A quiet runner names no skip, and a skip may have an id of its own. Fewer tests have run then.
    if (unusual or report.skipped > usual.skipped) and report.passed < usual.passed + usual.failed:
        return unusual or [Test("(not named)", SKIPPED, "More tests were skipped than without the work.")]
    # At the start, the tests often can't even be loaded. Then it tells which file raised the skip.
    raised = any(_is_work(case, raiser) and not _is_work(case, test) for test, raiser in tested.skips)
    return unusual if raised and not is_solved else []


def _usual(check: FrozenCheck, case: Case) -> tuple[bool, Report]:
    solved = case.solved()
    report = runners.run(check, solved or case.untouched()).report or counted([])
    return solved is not None, report._replace(tests=[test._replace(message="") for test in report.tests])


def _is_work(case: Case, path: str) -> bool:
    """Says whether a file of the check's jail is one that the agent made or changed."""
    inside = path.removeprefix(f"{case.assignment['workdir']}/").encode(errors="replace")
    left, started, hidden = (
        tree.find(case.objects, root, inside)
        for root in (case.workspace, case.assignment["start_tree"], case.assignment["hidden_tree"])
    )
    return left is not None and left != started and hidden is None
