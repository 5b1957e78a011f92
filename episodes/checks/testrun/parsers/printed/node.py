"""The `spec` reporter of Node's runner. Its other default is TAP."""

import re
import textwrap
from collections import defaultdict, deque

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Suites, Test, summed

# Node reports a file in which no test ran as one test that passed.
FILE = re.compile(r"\S+\.[cm]?[jt]s")
NO_TESTS = "The file reported no test."
_STATUS = {"✔": PASSED, "✖": FAILED}
_COUNT = re.compile(r"^ℹ (pass|fail|cancelled|skipped|todo) (\d+)$", re.M)
_LINE = re.compile(r"^( *)([▶✔✖﹣⚠]) (.+?)(?: \([\d.]+ms\)( # .*)?)?$", re.M)
_FAILURE = re.compile(r"^✖ (.+?)(?: \([\d.]+ms\))?\n((?:  .*\n|\n)*)", re.M)


def parse(text: str) -> Report | None:
    tests, parents, suites, path = [], [], set(), Suites()
    listing, _, failures = text.partition("\n✖ failing tests:")
    messages = _messages(failures)
    for indent, mark, name, note in _LINE.findall(listing):
        if mark == "▶":
            suites.add((indent, name))
            path.enter(len(indent), name)
        elif (indent, name) in suites:
            suites.remove((indent, name))
            parents.append(Test(name, _STATUS.get(mark, SKIPPED), "", path.ids(len(indent), name)))
        elif mark == "✔" and not indent and FILE.fullmatch(name):
            tests.append(Test(name, SKIPPED, NO_TESTS))
        else:
            status = SKIPPED if note else _STATUS.get(mark, SKIPPED)
            message = messages[name].popleft() if status == FAILED and messages[name] else ""
            tests.append(Test(name, status, message, path.ids(len(indent), name)))
    counts = [f"{n} {word}" for word, n in _COUNT.findall(text)]
    if not (report := summed(counts, tests, "pass", "fail cancelled", "skipped todo")):
        return None
    empty = sum(test.message == NO_TESTS for test in tests)
    return report._replace(
        passed=max(report.passed - empty, 0), skipped=report.skipped + empty, parents=tuple(parents)
    )


def _messages(failures: str) -> dict[str, deque[str]]:
    """Returns what the closing list says of each failure, in order where tests share a name."""
    messages: dict[str, deque[str]] = defaultdict(deque)
    for name, message in _FAILURE.findall(f"{failures}\n"):
        messages[name].append(textwrap.dedent(message).strip())
    return messages
