"""Decides which results to believe: a runner's own record, and then what the command printed. Pure."""

import re
from collections.abc import Iterable

from episodes.checks.testrun import parsers
from episodes.checks.testrun.parsers import junit, tap
from episodes.checks.testrun.parsers.printed import cargo, go
from episodes.checks.testrun.records import Records
from episodes.checks.testrun.report import FAILED, Report, Test, counted, total

_RUNNERS = {  # how a command names each
    "pytest": r"(?<![\w.-])py\.?test(?![\w./=-])",
    "unittest": r"-m +unittest\b",
    "go": r"\bgo +test\b",
    "cargo": r"\bcargo +test\b",
    "jest": r"\bjest\b",
    "vitest": r"\bvitest\b",
    "mocha": r"\bmocha\b",
    "node": r"\bnode\b.* --test\b",
}
PYTHON, JAVASCRIPT = {"pytest", "unittest"}, {"jest", "vitest", "mocha", "node"}
_LOSES_VARIABLES = re.compile(r"junit-?xml|PYTEST_ADDOPTS|\benv +-i\b|(?<![\w./-])(sudo|su|runuser) ")


def named_runners(command: str) -> set[str]:
    return {name for name, pattern in _RUNNERS.items() if re.search(pattern, command)}


def due_runners(command: str, records: Records) -> set[str]:
    """Returns the runners that must leave a record, so that what is printed in their format doesn't count."""
    is_asked = "pytest" in named_runners(command) and not _LOSES_VARIABLES.search(command)
    return records.hooked | ({"pytest"} if is_asked else set())


def choose(command: str, records: Records, output: bytes, succeeded: bool) -> Report | None:
    """Returns the results of a command, or None if it has none that can be believed."""
    named, due = named_runners(command), due_runners(command, records)
    ran = {runner for runner, _ in records.reports}
    if not (recorded := total(report for _, report in records.reports)):
        return _without_records(named, due, output)
    if named & due & PYTHON and not ran & PYTHON:
        return None
    if named | ran <= PYTHON:
        return recorded
    if not named and not ran & PYTHON and (own := parsers.read(output, ["tap"])):
        # A script may report tests of its own, for which it starts a runner and expects it to fail.
        others = _unrecorded(own, recorded)
        if succeeded and others and others.tests == own.tests:
            return own
    text = parsers.plain(parsers.decoded(output))
    if "cargo" in ran:
        recorded = _with_messages(recorded, cargo.parse(text))
    unhooked = named - due - (PYTHON if ran & PYTHON else set())
    partly = (named & ran) - PYTHON if _LOSES_VARIABLES.search(command) else set()
    partly |= {"cargo"} if records.is_partly_hooked else set()
    beside = [parsers.PARSERS[name](text) for name in sorted(unhooked)]
    beside += [_unrecorded(parsers.PARSERS[name](text), recorded) for name in sorted(partly)]
    if "go" in due and "go" not in partly:
        beside.append(_failed_packages(text, recorded))
    # What is printed mustn't stand in for tests that didn't load.
    if not any(test.is_load_error for test in recorded.tests):
        if named & JAVASCRIPT or not (named or ran & PYTHON):
            beside.append(_unrecorded(tap.parse(text), recorded))
        beside.append(_as_in_printed_xml(output, recorded))
    return total([recorded, *beside])


def tap_beside_python(command: str, records: Records, outside: bytes, chosen: Report) -> Report | None:
    """Returns the TAP that a command printed `outside` pytest and unittest, if `choose` left it out."""
    if not any(runner in PYTHON for runner, _ in records.reports):
        return None
    found = _unrecorded(tap.parse(parsers.plain(parsers.decoded(outside))), chosen)
    if not (found and records.is_relayed):
        return found
    # The work may have printed it, so it counts only as a failure, of a command that is written to print one.
    failed = [test for test in found.tests if test.status == FAILED and test.name != tap.PLAN]
    return counted(failed) if failed and "not ok" in command else None


def joined(script: Report, recorded: Report, is_trial: bool) -> Report:
    """Adds a script's TAP to the records. If it only tries the work's tests, as on a mutant, they may fail."""
    if is_trial and recorded.failed:
        return script._replace(parents=(*script.parents, *recorded.tests, *recorded.parents))
    return total([recorded, script]) or recorded


def _as_in_printed_xml(output: bytes, recorded: Report) -> Report | None:
    """Returns the tests of a command that prints only JUnit XML, uncounted, so that a list can name them by it."""
    text = parsers.decoded(output).strip()
    found = (
        _unrecorded(junit.find(text)[0], recorded) if text.startswith("<") and text.endswith(">") else None
    )
    return Report(0, 0, 0, [], tuple(found.tests)) if found else None


def _without_records(named: set[str], due: set[str], output: bytes) -> Report | None:
    if "go" in due and (failed := _failed_packages(parsers.plain(parsers.decoded(output)), counted([]))):
        return failed
    if named & due:
        return None
    formats = named | ({"tap"} if named & JAVASCRIPT else set())
    return parsers.read(output, (formats or set(parsers.PARSERS)) - due)


def _unrecorded(printed: Report | None, recorded: Report) -> Report | None:
    """Returns the printed results of the tests that no runner recorded. Formats escape punctuation differently."""

    def letters(ids: Iterable[str]) -> set[str]:
        return {re.sub(r"\\[nt]|\W", "", one) for one in ids}

    if not printed:
        return None
    known = letters(one for test in (*recorded.tests, *recorded.parents) for one in test.spellings)
    tests = [test for test in printed.tests if not letters([test.id]) <= known]
    parents = tuple(test for test in printed.parents if not letters([test.id]) <= known)
    return counted(tests)._replace(parents=parents) if any(t.name != tap.PLAN for t in tests) else None


def _failed_packages(text: str, recorded: Report) -> Report | None:
    """Returns a failure for each package that `go test` failed outside its tests, as for a missing import."""
    failed = [test.name for test in recorded.tests if test.status == FAILED]
    tests = [
        Test(package, FAILED, go.NOT_BUILT, is_load_error=True)
        for package in go.failed_packages(text)
        if not any(name == package or name.startswith(f"{package}.") for name in failed)
    ]
    return counted(tests) if tests else None


def _with_messages(recorded: Report, printed: Report | None) -> Report:
    """Adds the printed message of each failure, as Rust's log has none."""
    said = {test.name: test.message for test in printed.tests if test.status == FAILED} if printed else {}
    tests = [
        test._replace(message=said.get(test.local_id or test.name) or test.message)
        if test.status == FAILED
        else test
        for test in recorded.tests
    ]
    return recorded._replace(tests=tests)
