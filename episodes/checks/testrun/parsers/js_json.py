"""The JSON reports of Jest, Vitest and Mocha."""

import json
import re
from collections.abc import Iterator
from typing import Any

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted

_OPENING = re.compile(r'\{\s*"(?:num\w+TestSuites|stats|testResults)"')


def find(text: str) -> tuple[Report | None, str]:
    """Returns the results of the report in a text, and the text around it."""
    opening = _OPENING.search(text)
    for start in (len(text) - len(text.lstrip()), *([opening.start()] if opening else [])):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
            tests = list(_jest(document) if "testResults" in document else _mocha(document))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
        return counted(tests), f"{text[:start]}\n{text[end:]}"
    return None, text


def _jest(document: Any) -> Iterator[Test]:
    for file in document["testResults"]:
        path = str(file.get("name", ""))
        if file["status"] == FAILED and not file["assertionResults"]:
            yield Test(path, FAILED, str(file.get("message", "")), is_load_error=True)
        for test in file["assertionResults"]:
            status = test["status"] if test["status"] in (PASSED, FAILED) else SKIPPED
            yield Test(str(test["fullName"]), status, "\n".join(test.get("failureMessages") or ()), file=path)


def _mocha(document: Any) -> Iterator[Test]:
    for key, status in (("passes", PASSED), ("failures", FAILED), ("pending", SKIPPED)):
        for test in document[key]:
            message = str(test.get("err", {}).get("message", ""))
            yield Test(str(test["fullTitle"]), status, message, file=str(test.get("file") or ""))
