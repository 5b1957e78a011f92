"""What pytest prints, for commands in which it can't be asked for a report."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, summed

_SUMMARY = re.compile(
    r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+?|no tests ran) in [\d.]+s(?: \(.*\))?(?: =+)?$", re.M
)
_VERBOSE = re.compile(r"^([^\s:]+::.+?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", re.M)
_SHORT = re.compile(r"^(?:FAILED|ERROR) ([^\s:]+\.py\S*)(?: - (.*))?$", re.M)
_STATUS = {"PASSED": PASSED, "XPASS": PASSED, "SKIPPED": SKIPPED, "XFAIL": SKIPPED}


def parse(text: str) -> Report | None:
    tests = {name: Test(name, _STATUS.get(word, FAILED)) for name, word in _VERBOSE.findall(text)}
    tests |= {name: Test(name, FAILED, message) for name, message in _SHORT.findall(text)}
    return summed(
        _SUMMARY.findall(text),
        list(tests.values()),
        "passed xpassed",
        "failed error errors",
        "skipped xfailed",
    )
