"""Runs a check's test command, and returns the results that its runners reported."""

from collections.abc import Sequence
from typing import NamedTuple

from episodes.checks.case import Case
from episodes.checks.testrun import own_tests, parsers, records, runner_hooks, sources
from episodes.checks.testrun.outside import Outside
from episodes.checks.testrun.own_tests import OwnFiles
from episodes.checks.testrun.records import MAX_BYTES, Records
from episodes.checks.testrun.report import FAILED, Report, Test
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.workspace.jail import Jail
from versions.model.manifest import FrozenCheck

_UNFINISHED = "the test runner stopped before it wrote its report"
_UNREADABLE = "no test results could be read from the output"
_KILLED = 128  # a shell adds the number of a signal to this


class Tested(NamedTuple):
    ran: CheckResult  # as the exit code alone would have it
    report: Report | None
    why: str = ""  # why there is no report, if there is none
    never_began: bool = False  # the command failed before any test was reported, as when a build fails
    is_unfinished: bool = False  # a runner was to leave a record, and did not
    skips: Sequence[tuple[str, str]] = ()  # see `records`
    own_files: OwnFiles = OwnFiles()
    # What the runners themselves recorded, where a `report` file decides.
    recorded: Sequence[Test] = ()
    is_hooked: bool = False  # some runner could be asked for a record
    lost_record: bool = False  # a runner began and didn't end

    @property
    def load_errors(self) -> float:
        """How many files or packages of tests didn't load or build. Infinite if no test began."""
        if self.report:
            return sum(test.is_load_error for test in self.report.tests)
        return float("inf") if self.never_began else 0


def run(check: FrozenCheck, case: Case, by_name: bool = False) -> Tested:
    """Runs the tests. With `by_name`, pytest and Cargo go on past failures."""
    with case.jail(check) as jail:
        folder = runner_hooks.install(jail, case, check, by_name)
        outside = Outside()
        ran = case.run(jail, check, runner_hooks.argv(case, check), outside.sift)
        found = records.read(folder)
        if found.ended_early:
            return Tested(ran, None, _UNFINISHED, is_unfinished=True)
        if check["report"]:
            tested = _from_report_file(check, case, jail, ran, found)
        else:
            tested = _from_runners(check, case, jail, ran, found, outside)
        tested = tested._replace(skips=found.skips)
        return (
            tested._replace(own_files=own_tests.find(case, jail, tested.report)) if tested.report else tested
        )


def _from_report_file(check: FrozenCheck, case: Case, jail: Jail, ran: CheckResult, found: Records) -> Tested:
    data = jail.read_file(check["report"] or "", MAX_BYTES)
    if report := parsers.read(data or b""):
        return Tested(
            ran,
            _naming_files(report, case.assignment),
            recorded=[test for _, each in _recorded(found, case) for test in (*each.tests, *each.parents)],
            is_hooked=bool(found.hooked),
            lost_record=found.is_unfinished,
        )
    began = bool(data) or found.is_unfinished or any(report.passed for _, report in found.reports)
    return Tested(ran, None, f"{check['report']} is missing or can't be read", _failed(ran) and not began)


def _from_runners(
    check: FrozenCheck, case: Case, jail: Jail, ran: CheckResult, found: Records, outside: Outside
) -> Tested:
    if found.is_unfinished:
        return Tested(ran, None, _UNFINISHED, is_unfinished=True)
    reports = _recorded(found, case)
    command, output = case.command(check), case.output(ran, MAX_BYTES).encode()
    if report := sources.choose(command, found._replace(reports=reports), output, ran["passed"]):
        if script := sources.tap_beside_python(command, found, outside.text, report):
            is_trial = ran["passed"] and not outside.has_shown_tests and _tries_own_tests(case, jail, report)
            report = sources.joined(script, report, is_trial)
        return Tested(ran, report if reports else _naming_files(report, case.assignment))
    was_due = sources.named_runners(command) & sources.due_runners(command, found)
    never_began = _failed(ran) and not reports and not parsers.has_part_of_a_report(output)
    return Tested(ran, None, _UNFINISHED if was_due else _UNREADABLE, never_began, bool(was_due))


def _recorded(found: Records, case: Case) -> list[tuple[str, Report]]:
    return [
        (runner, _naming_files(report, case.assignment) if runner in sources.JAVASCRIPT else report)
        for runner, report in found.reports
    ]


def _tries_own_tests(case: Case, jail: Jail, report: Report) -> bool:
    """Says whether the work's own tests ran, and no test of the task's failed."""
    own = own_tests.find(case, jail, report).written
    return bool(own) and all(test.file in own for test in report.tests if test.file and test.status == FAILED)


def _failed(ran: CheckResult) -> bool:
    """Says whether a command reported a failure itself, and was not stopped by a limit or a signal."""
    return "limit" not in ran and 0 < (ran.get("exit_code") or 0) < _KILLED


def _naming_files(report: Report, assignment: Assignment) -> Report:
    """Puts the file in front of each id, for the runners whose own ids are only titles."""

    def named(test: Test) -> Test:
        if not test.file:
            return test
        paths = [test.file.removeprefix(f"{assignment['workdir']}/"), test.file]
        paths.append(test.file.removeprefix(f"{assignment['hidden_at']}/"))
        ids = [" > ".join(filter(None, (path, test.name))) for path in dict.fromkeys(paths)]
        return test._replace(name=ids[0], ids=(*ids, *test.ids[1:]), local_id=test.name)

    return report._replace(tests=[*map(named, report.tests)], parents=(*map(named, report.parents),))
