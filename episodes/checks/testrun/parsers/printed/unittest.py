"""What unittest prints. It counts tests that ran but sub-tests that failed, so failures are counted by name."""

import re

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test

_SUMMARY = re.compile(r"^Ran (\d{1,9}) tests? in [\d.]+s\n\n(OK|FAILED|NO TESTS RAN)(.*)$", re.M)
_VERBOSE = re.compile(
    r"^(\w+ \([\w.]+\))(?:\n(?!\w+ \().*?)? \.\.\. (ok|skipped|expected failure) ?(.*)$", re.M
)
_FAILURE = re.compile(r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+ \(\S+\))(.*)")


def parse(text: str) -> Report | None:
    if not (summaries := _SUMMARY.findall(text)):
        return None
    failures, subtests = {}, dict[str, list[tuple[str, str]]]()
    for block in text.split("=" * 70 + "\n")[1:]:
        if match := _FAILURE.match(block):
            message = "".join(block.split("-" * 70)[1:2]).strip()
            failures[match[1]] = Test(match[1], FAILED, message)
            if label := match[2].strip():
                subtests.setdefault(match[1], []).append((label, message))
    for name, parts in subtests.items():
        failures[name] = failures[name]._replace(subtests=tuple(parts))
    skipped = sum(
        int(n) for *_, rest in summaries for n in re.findall(r"(?:skipped|expected failures)=(\d{1,9})", rest)
    )
    failed = max(len(failures), sum(verdict == "FAILED" for _, verdict, _ in summaries))
    others = [Test(n, PASSED if word == "ok" else SKIPPED, why) for n, word, why in _VERBOSE.findall(text)]
    ran = sum(int(count) for count, *_ in summaries)
    # Python 3.12.1 leaves skipped tests out of its count, so the marks of progress are counted too.
    dots = sum(line.count(".") for line in re.findall(r"^([.sxFEu]+)\n(?:={70}|-{70})$", text, re.M))
    seen = max(dots, sum(test.status == PASSED for test in others))
    return Report(max(ran - failed - skipped, min(seen, ran)), failed, skipped, [*others, *failures.values()])
