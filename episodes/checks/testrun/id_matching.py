"""Finds a test in a report by its id, however the list or the runner spells it. Pure."""

import re
import unicodedata
from collections.abc import Iterable

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Test

# How pytest escapes accents in parameters.
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_UNITTEST = re.compile(r"(\w+) \(([\w.]+)\)")
_CARGO_NOTES = re.compile(
    r" \(line \d+\)| - (should panic|compile fail|compile)$"
)  # the line moves with any edit above it
_WORST_FIRST = (FAILED, SKIPPED, PASSED)


def plain(test_id: str) -> str:
    """Normalizes a test id, so that its usual spellings compare equal."""
    text = unicodedata.normalize("NFC", _ESCAPE.sub(lambda code: chr(int(code[1][1:], 16)), test_id))
    if match := _UNITTEST.fullmatch(text):
        return f"{match[2].removesuffix(f'.{match[1]}')}.{match[1]}"
    address, bracket, parameters = text.partition("[")
    file, _, rest = address.partition("::")
    if file.endswith(".py"):  # as in JUnit's XML
        module = file.removesuffix(".py").replace("/", ".").lstrip(".")
        return ".".join(filter(None, [module, *rest.split("::")])) + bracket + parameters
    return _CARGO_NOTES.sub("", re.sub(" [>›] ", " ", text))


class Index:
    def __init__(self, tests: Iterable[Test]) -> None:
        # From the closest match to the loosest, so that a test is never mistaken for one with a similar id.
        self._levels: tuple[dict[str, list[Test]], ...] = ({}, {}, {}, {}, {})
        for test in tests:
            local = [test.local_id] if test.local_id else []
            spellings = ([test.id], [plain(test.id)], local, map(plain, local), {*map(plain, test.spellings)})
            for level, keys in zip(self._levels, spellings, strict=True):
                for key in keys:
                    level.setdefault(key, []).append(test)

    def matches(self, test_id: str) -> list[Test]:
        usual = plain(test_id)
        keys = (test_id, usual, test_id, usual, usual)
        return next((level[key] for level, key in zip(self._levels, keys, strict=True) if key in level), [])

    def find(self, test_id: str, times: int = 1) -> Test | None:
        """Returns the test with this id that did worst, or None if fewer than `times` were reported."""
        found = self.matches(test_id)
        return min(found, key=lambda test: _WORST_FIRST.index(test.status)) if len(found) >= times else None

    def status(self, test_id: str, times: int = 1) -> str | None:
        return test.status if (test := self.find(test_id, times)) else None
