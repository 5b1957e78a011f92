"""The JSON reports of Jest, Vitest and Mocha."""

import json
from collections.abc import Iterator
from typing import Any

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted


def parse(text: str) -> Report | None:
    try:
        document = json.loads(text)
        return counted(list(_jest(document) if "testResults" in document else _mocha(document)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _jest(document: Any) -> Iterator[Test]:
    for file in document["testResults"]:
        if file["status"] == FAILED and not file["assertionResults"]:
            yield Test(str(file["name"]), FAILED, str(file.get("message", "")))
        for test in file["assertionResults"]:
            status = test["status"] if test["status"] in (PASSED, FAILED) else SKIPPED
            yield Test(str(test["fullName"]), status, "\n".join(test.get("failureMessages") or ()))


def _mocha(document: Any) -> Iterator[Test]:
    for key, status in (("passes", PASSED), ("failures", FAILED), ("pending", SKIPPED)):
        for test in document[key]:
            yield Test(str(test["fullTitle"]), status, str(test.get("err", {}).get("message", "")))
