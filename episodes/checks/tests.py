"""Passes when a test runner exits with 0, no test fails and enough tests pass."""

from episodes.checks.case import Case
from episodes.checks.report import FAILED, Report
from episodes.records.check_result import CheckResult, ListedTest
from versions.check_spec import CheckKeys
from versions.manifest import FrozenCheck
from versions.values import Argv, Count, Inside

MAX_LISTED, MAX_NAME, MAX_MESSAGE = 2000, 300, 2000


class Keys(CheckKeys):
    NEEDS_ONE_OF = ("run",)

    run: Argv | None = None
    protect: list[Inside] = []
    min_tests: Count = 1
    report: Inside | None = None


def grade(check: FrozenCheck, case: Case) -> list[CheckResult]:
    from episodes.checks import runners  # its parsers are slow to import

    ran, report, why = runners.run(check, case)
    if report is None:
        flags = ["early_exit"] if why == runners.UNFINISHED and ran["passed"] else []
        ran |= {"tests_passed": None, "tests_failed": None, "tests_skipped": None, "tests_doc": None}
        return [_failed(ran, why) | {"flags": flags}]
    ran |= {
        "tests_passed": report.passed,
        "tests_failed": report.failed,
        "tests_skipped": report.skipped,
        "tests_doc": case.objects.put_json(_listed(report)),
    }
    fault = _fault(report, check["min_tests"])
    return [_failed(ran, fault) if fault else ran]


def _failed(ran: CheckResult, why: str) -> CheckResult:
    return ran | {"passed": False, "detail": "; ".join(filter(None, (ran["detail"], why)))}


def _fault(report: Report, floor: int) -> str:
    if report.failed:
        return f"{report.failed} of {report.passed + report.failed} tests failed"
    if not report.passed:
        return "no test passed"
    return f"only {report.passed} passed, and min_tests is {floor}" if report.passed < floor else ""


def _listed(report: Report) -> list[ListedTest]:
    def cut(text: str, length: int) -> str:
        return text[:length].encode(errors="replace").decode()  # JSON can carry half a surrogate pair

    tests = sorted(report.tests, key=lambda test: test.status != FAILED)[:MAX_LISTED]
    return [
        {"name": cut(t.name, MAX_NAME), "status": t.status, "message": cut(t.message, MAX_MESSAGE)}
        for t in tests
    ]
