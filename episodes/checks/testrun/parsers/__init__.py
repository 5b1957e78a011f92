"""Reads what test runners print or write. Each parser is pure, and returns None for what isn't its format."""

from collections.abc import Callable, Collection

from episodes.checks.testrun.parsers import (
    cargo,
    go,
    jest,
    js_json,
    junit,
    mocha,
    node,
    pytest,
    tap,
    unittest,
    vitest,
)
from episodes.checks.testrun.report import Report, total
from versions.text import without_colours

PARSERS: dict[str, Callable[[str], Report | None]] = {
    "pytest": pytest.parse,
    "unittest": unittest.parse,
    "go": go.parse,
    "cargo": cargo.parse,
    "jest": jest.parse,
    "vitest": vitest.parse,
    "mocha": mocha.parse,
    "node": node.parse,
    "tap": tap.parse,
}
_MAX_LINE = 1000  # bounds the time that a pattern can spend on one line


def plain(text: str) -> str:
    return "\n".join(line[:_MAX_LINE].rstrip() for line in without_colours(text).splitlines())


def read(data: bytes, formats: Collection[str] = PARSERS) -> Report | None:
    """Reads a report file or a runner's output. `formats` are the printed formats to believe."""
    text = data.decode("utf-8-sig", "replace")
    if report := junit.parse(text) or js_json.parse(text):
        return report
    text = plain(text)
    return total(parse(text) for name, parse in PARSERS.items() if name in formats)
