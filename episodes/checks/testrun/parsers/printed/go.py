"""`go test -v` and `go test -json`. Without either flag, Go doesn't name or count the tests that pass."""

import json
import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted

NOT_BUILT = "The package did not build, or stopped early."
_STATUS = {"pass": PASSED, "fail": FAILED, "skip": SKIPPED}
_RESULT = re.compile(r" *--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)")
_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)\s")
_EVENT = re.compile(r'\{("Time":"[^"]*",)?"Action":')


def parse(text: str) -> Report | None:
    tests: list[Test] = []
    pending: list[Test] = []
    holders: list[Test] = []
    said: dict[str, list[str]] = {}
    running = ""
    for line in _lines(text):
        if line.startswith("=== "):
            running = line.split()[-1]
        elif match := _RESULT.match(line):
            running = match[2]
            pending.append(Test(running, _STATUS[match[1].lower()]))
        elif match := _PACKAGE.match(line):
            # A parent only repeats its sub-tests, unless it fails when none of them does.
            parents = {(t.name.rpartition("/")[0], s) for t in pending for s in (t.status, PASSED)}
            for test in pending:
                name, message = f"{match[2]}.{test.name}", "\n".join(said.pop(test.name, ()))
                kept = holders if (test.name, test.status) in parents else tests
                kept.append(Test(name, test.status, message, (name, test.name)))
            if match[1] == "FAIL" and not counted(pending).failed:
                tests.append(Test(match[2], FAILED, NOT_BUILT, is_load_error=True))
            pending, said = [], {}
        elif line.startswith("    "):
            said.setdefault(running, []).append(line.strip())
    return counted(tests)._replace(parents=tuple(holders)) if tests else None


def failed_packages(text: str) -> list[str]:
    """Returns the packages that the `go` command says have failed."""
    lines = [
        *text.split("\n"),
        *_lines(text),
    ]  # with -json, older releases print a failed build as plain text
    return sorted({match[2] for line in lines if (match := _PACKAGE.match(line)) and match[1] == "FAIL"})


def _lines(text: str) -> list[str]:
    lines = text.split("\n")
    return _printed([line for line in lines if _EVENT.match(line)]) or lines


def _printed(events: list[str]) -> list[str]:
    """Returns the text that the events carry, package by package, since packages run at once."""
    packages: dict[str, list[str]] = {}
    for line in events:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        packages.setdefault(str(event.get("Package")), []).append(str(event.get("Output", "")))
    return [line for parts in packages.values() for line in "".join(parts).splitlines()]
