"""What `cargo test` prints: one summary for each test program."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, summed

_SUMMARY = re.compile(r"^test result: (?:ok|FAILED)\. (.*)$", re.M)
_TEST = re.compile(r"^test (.+?) \.\.\. (ok|FAILED|ignored)(?:, (.*))?$", re.M)
_OUTPUT = re.compile(r"^---- (.+) stdout ----$", re.M)
_STATUS = {"ok": PASSED, "FAILED": FAILED, "ignored": SKIPPED}


def parse(text: str) -> Report | None:
    parts = _OUTPUT.split(text)
    said = {n: t.partition("\nfailures:")[0].strip() for n, t in zip(parts[1::2], parts[2::2], strict=True)}
    tests = [Test(name, _STATUS[word], said.get(name, why)) for name, word, why in _TEST.findall(text)]
    summaries = _SUMMARY.findall(text)
    if summaries and len(re.findall(r"^running \d+ tests?$", text, re.M)) > len(summaries):
        tests.append(Test("(test program)", FAILED, "It stopped before its summary."))
    return summed(summaries, tests, "passed", "failed", "ignored")
