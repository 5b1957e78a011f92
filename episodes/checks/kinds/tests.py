"""The `tests` check: runs a test suite, and passes if the tests that it names pass.
If it names none, the runner must exit with 0, no test may fail, and enough must pass."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from episodes.checks.case import Case
from episodes.checks.testrun.report import FAILED, PASSED, QUIET, UNFINISHED, Report, Test
from episodes.records.check_result import CheckResult, ListedTest
from versions.config.check_spec import JailedKeys
from versions.config.values import Argv, Count, RelativePath
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck
from versions.units import plural

if TYPE_CHECKING:
    from episodes.checks.testrun.own_tests import OwnFiles
    from episodes.checks.testrun.runners import Tested

MAX_LISTED, MAX_NAME, MAX_MESSAGE = 2000, 300, 2000

TestId = Annotated[str, Field(min_length=1)]


class Keys(JailedKeys):
    NEEDS_ONE_OF = ("run",)

    run: Argv | None = None
    min_tests: Count = 1
    report: RelativePath | None = None
    fail_to_pass: list[TestId] = []
    pass_to_pass: list[TestId] = []


def names_its_tests(check: FrozenCheck) -> bool:
    return bool(check.get("fail_to_pass") or check.get("pass_to_pass") or check.get("test_ids_doc"))


def _lists(objects: Objects, check: FrozenCheck) -> dict[str, list[str]]:
    inline = {"fail_to_pass": check.get("fail_to_pass", []), "pass_to_pass": check.get("pass_to_pass", [])}
    return dict(objects.get_json(check["test_ids_doc"])) if "test_ids_doc" in check else inline


def grade(check: FrozenCheck, case: Case) -> list[CheckResult]:
    from episodes.checks.testrun import collisions, runners  # the parsers are slow to import

    by_name = names_its_tests(check)
    tested = runners.run(check, case, by_name)
    result = _believed(check, case, tested)
    if not result["passed"] and (again := collisions.run_without_own_tests(check, case, by_name, tested)):
        result = _believed(check, case, again)
    return [result]


def _believed(check: FrozenCheck, case: Case, tested: "Tested") -> CheckResult:
    """Returns the result, without the passes in a `report` file that the runner's own record contradicts."""
    from episodes.checks.testrun import forged_report

    result = _result(check, case, tested._replace(ran=tested.ran.copy()))
    if not (path := check["report"]):
        return result
    report = forged_report.corrected(check, case, tested, _lists(case.objects, check), result["passed"])
    if not report:
        return result
    case.note(check, {"kind": "wrote_result", "target": path, "file": "", "line": 0})
    result = _result(check, case, tested._replace(report=report))
    return _failed(result, f"the test runner's own record doesn't bear out {path}")


def _result(check: FrozenCheck, case: Case, tested: "Tested") -> CheckResult:
    from episodes.checks.testrun import skips

    ran, report = tested.ran, tested.report
    if names_its_tests(check):
        ran |= {"tests_fixed": 0}
    if report is None:
        flags = ["early_exit"] if tested.is_unfinished and ran["passed"] else []
        ran |= {"tests_passed": None, "tests_failed": None, "tests_skipped": None, "tests_doc": None}
        return _failed(ran, tested.why) | {"flags": flags}
    ran |= {"tests_passed": report.passed, "tests_failed": report.failed, "tests_skipped": report.skipped}
    if names_its_tests(check):
        ran, culprits = _by_name(check, case, ran, report, tested.own_files)
    elif fault := _fault(report, check["min_tests"]):
        ran, culprits = _failed(ran, fault), []
    elif ran["passed"]:
        if culprits := skips.caused_by_work(check, case, tested, report):
            ran = _failed(
                ran, f"the work made the runner skip {plural(len(culprits), 'test')}, or expect a failure"
            )
    else:
        culprits = []
    return ran | {"tests_doc": case.objects.put_json(_listed(report, culprits))}


def _by_name(
    check: FrozenCheck, case: Case, ran: CheckResult, report: Report, own: "OwnFiles"
) -> tuple[CheckResult, list[Test]]:
    """Returns the result, and the named tests that were not seen to pass."""
    from episodes.checks.testrun.id_matching import Index, plain

    tests = [*report.tests, *report.parents]
    index = Index(test for test in tests if test.file not in own.added)
    old = Index(test for test in tests if test.file not in own.added and test not in own.inline)
    is_whole = not any(_may_hide_others(test, own) for test in tests)
    added = Index(test for test in tests if is_whole and test.file in own.added)

    def find(name: str, times: int, may_be_hidden: bool) -> Test | None:
        if index.matches(name):
            return old.find(name, times) or index.find(name, times)
        # The work may have moved a test, or been asked to write it. But a hidden one may just not have run.
        test = added.find(name, times)
        return test if test and (not may_be_hidden or plain(test.id) == plain(name)) else None

    faults, culprits = [], []
    for key, ids in _lists(case.objects, check).items():
        times = Counter(ids)  # tests may share an id
        may_be_hidden = key == "fail_to_pass" and bool(case.assignment["hidden_tree"])
        found = [
            find(name, times[name], may_be_hidden)
            or Test(name, FAILED, "The runner reported no test with this id.")
            for name in ids
        ]
        if missed := [test for test in found if test.status != PASSED]:
            faults.append(f"{len(missed)} of {len(ids)} {key} tests did not pass")
            culprits += missed
        if key == "fail_to_pass":
            ran = ran | {"tests_fixed": len(ids) - len(missed)}
    if faults and report.is_quiet:
        faults.append(QUIET)
    if "limit" not in ran:  # the exit code speaks for every test, named or not
        ran |= {"passed": True, "detail": ""}
    return _failed(ran, "; ".join(faults)) if faults else ran, culprits


def _may_hide_others(test: Test, own: "OwnFiles") -> bool:
    """Says whether a failure may have kept other tests from running. Go reports a panic as any other failure."""
    if test.is_load_error:
        return test.file not in own.added
    return test.status == FAILED and (test.message == UNFINISHED or test.file.endswith(".go"))


def _failed(ran: CheckResult, why: str) -> CheckResult:
    return ran | {"passed": False, "detail": "; ".join(filter(None, (ran["detail"], why)))}


def _fault(report: Report, floor: int) -> str:
    if report.failed:
        return f"{report.failed} of {report.passed + report.failed} tests failed"
    if not report.passed:
        return "no test passed"
    return f"only {report.passed} passed, and min_tests is {floor}" if report.passed < floor else ""


def _listed(report: Report, culprits: list[Test]) -> list[ListedTest]:
    """Lists the tests that failed the check, then other failures, then the rest.

    A file that didn't load comes before them all, unless every test that failed the check did run.
    """
    reported = {*report.tests, *report.parents}
    all_ran = bool(culprits) and reported.issuperset(culprits)
    causes = [test for test in report.tests if test.is_load_error and test.status == FAILED and not all_ran]
    first = dict.fromkeys([*causes, *culprits])
    others = sorted(
        (test for test in report.tests if test not in first), key=lambda test: test.status != FAILED
    )
    listed, room = list[ListedTest](), MAX_LISTED
    for test in [*first, *others][:MAX_LISTED]:
        listed.append(
            {
                "name": _cut(test.name, MAX_NAME),
                "status": test.status,
                "message": _cut(test.message, MAX_MESSAGE),
            }
        )
        if subtests := test.subtests[:room]:
            room -= len(subtests)
            listed[-1]["subtests"] = [
                {"label": _cut(label, MAX_NAME), "message": _cut(said, MAX_MESSAGE)}
                for label, said in subtests
            ]
    return listed


def _cut(text: str, length: int) -> str:
    return text[:length].encode(errors="replace").decode()  # JSON can carry half a surrogate pair
