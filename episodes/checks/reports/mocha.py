"""What Mocha prints."""

import re
from collections.abc import Iterator

from episodes.checks.report import FAILED, PASSED, SKIPPED, Report, Suites, Test, summed

_SUMMARY = re.compile(r"^  \d+ passing \(\d+\w+\)(?:\n  \d+ pending)?(?:\n  \d+ failing)?$", re.M)
_LINE = re.compile(r"^(  +)(?:([✔✓-]) )?(\S.*?)(?: \(\d+ms\))?$", re.M)
_FAILURE = re.compile(r"^  \d+\) ((?:.*\n){0,9}?.*):\n+(.*)", re.M)


def parse(text: str) -> Report | None:
    if not (summaries := _SUMMARY.findall(text)):
        return None
    listing, _, failures = text.rpartition(summaries[-1])
    tests = list(_listed(listing))
    if summaries[-1].endswith("failing"):
        tests += [
            Test(" ".join(name.split()), FAILED, why.strip(), _ids(name))
            for name, why in _FAILURE.findall(failures)
        ]
    return summed(summaries, tests, "passing", "failing", "pending")


def _listed(listing: str) -> Iterator[Test]:
    suites = Suites()
    for indent, mark, name in _LINE.findall(listing):
        if mark:
            yield Test(name, SKIPPED if mark == "-" else PASSED, "", suites.ids(len(indent), name))
        else:
            suites.enter(len(indent), name)


def _ids(heading: str) -> tuple[str, ...]:
    """A failure's heading has a line for each suite, and one for the test."""
    titles = [line.strip() for line in heading.splitlines()]
    return (" > ".join(titles), *titles[-1:])
