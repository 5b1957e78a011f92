"""Reads results from a report file or a command's output. Each parser is pure, and returns None for other formats."""

import re
from collections.abc import Collection

from episodes.checks.testrun.parsers import js_json, junit, printed, tap
from episodes.checks.testrun.report import Report, total
from versions.text import without_colours

PARSERS = printed.PARSERS | {"tap": tap.parse}
_MAX_LINE = 1000  # bounds the time that a pattern can spend on one line
_PART_OF_A_REPORT = re.compile(r'<test(suite|case)|"(testResults|passes)":|^ *(not )?ok \d', re.M)


def decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def plain(text: str) -> str:
    return "\n".join(line[:_MAX_LINE].rstrip() for line in without_colours(text).splitlines())


def read(data: bytes, formats: Collection[str] = PARSERS) -> Report | None:
    """Reads JUnit XML or a JSON report, with any lines around it, or else one of the printed `formats`."""
    text = decoded(data)
    document, rest = junit.find(text)
    if not document:
        document, rest = js_json.find(text)
    lines = plain(rest)
    report = total(parse(lines) for name, parse in PARSERS.items() if name in formats)
    # A document among a runner's results is something that a test printed.
    return report if report and (report.passed or not document) else document


def has_part_of_a_report(data: bytes) -> bool:
    """Says whether some tests were reported in a machine format, even if the whole can't be read."""
    return bool(_PART_OF_A_REPORT.search(decoded(data)))
