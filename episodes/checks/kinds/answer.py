"""The `answer` check: compares the agent's final answer, or a file it wrote, with what is expected."""

import json
import re
import signal
import unicodedata
from typing import Any

from pydantic import Field, field_validator

from episodes.checks.case import Case, result
from episodes.records.check_result import CheckResult
from versions.config.check_spec import CheckKeys
from versions.config.values import RelativePath, Words
from versions.files import tree
from versions.model.manifest import FrozenCheck

MAX_BYTES = 16 << 20
_FENCED = re.compile(r"```(?:json)?\n(.*?)```", re.DOTALL)


class Keys(CheckKeys):
    NEEDS_ONE_OF = ("equals", "contains", "matches", "json")

    file: RelativePath | None = None
    equals: str | None = None
    contains: Words = []
    matches: str | None = None
    json_text: str | None = Field(None, alias="json")
    ignore_case: bool = False

    @field_validator("json_text", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> str:
        try:
            return json.dumps(value, sort_keys=True, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("holds something that JSON can't: a date, inf or nan") from None

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern


class AnswerCheck(FrozenCheck):
    file: str | None  # None reads the final answer
    equals: str | None
    contains: list[str]
    matches: str | None
    json: str | None  # as text, because a manifest has no floats
    ignore_case: bool


def grade(check: AnswerCheck, case: Case) -> list[CheckResult]:
    blob, what = case.answer, "the answer"
    if check["file"]:
        entry, what = tree.find(case.objects, case.workspace, check["file"].encode()), check["file"]
        if not entry or not entry.is_file:
            return [result(check, False, f"{what} is missing, or is not a plain file")]
        blob = entry.hash
    if case.objects.size(blob) > MAX_BYTES:
        return [result(check, False, f"{what} is larger than {MAX_BYTES >> 20} MiB")]
    text = _normal(case.objects.get(blob).decode("utf-8-sig", "replace")).strip()
    try:
        failed = _failed(check, text, case.assignment["limits"]["check_time_ms"] / 1000)
    except TimeoutError:
        return [result(check, False, "ran out of time", timed_out=True)]
    return [
        result(check, not failed, f"{what} fails {', '.join(failed)}" if failed else "")
        | {"output_blob": blob}
    ]


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n")


def _failed(check: AnswerCheck, text: str, seconds: float) -> list[str]:
    def folded(value: str) -> str:
        return _normal(value).casefold() if check["ignore_case"] else _normal(value)

    holds = {
        "`equals`": check["equals"] is None or folded(text) == folded(check["equals"]).strip(),
        "`contains`": all(folded(part) in folded(text) for part in check["contains"]),
        "`matches`": check["matches"] is None
        or _matches(check["matches"], text, check["ignore_case"], seconds),
        "`json`": check["json"] is None or _is_json(text, json.loads(check["json"])),
    }
    return [key for key, held in holds.items() if not held]


def _matches(pattern: str, text: str, ignore_case: bool, seconds: float) -> bool:
    """Searches the text, or raises TimeoutError: an agent's text can make a pattern run for ever."""

    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return bool(re.search(_normal(pattern), text, re.IGNORECASE if ignore_case else 0))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _is_json(text: str, expected: Any) -> bool:
    # Only a single fenced block counts, or an agent could offer every possible answer.
    fences = _FENCED.findall(text) if text.count("```") == 2 else []
    for candidate in (text, *fences):
        try:
            return _same(json.loads(candidate), expected)
        except (ValueError, RecursionError):
            continue
    return False


def _same(given: Any, expected: Any) -> bool:
    """Compares two JSON values. Unlike with ==, true is not 1."""
    if isinstance(expected, dict):
        return (
            isinstance(given, dict)
            and given.keys() == expected.keys()
            and all(_same(given[k], expected[k]) for k in expected)
        )
    if isinstance(expected, list):
        return isinstance(given, list) and len(given) == len(expected) and all(map(_same, given, expected))
    return isinstance(given, bool) == isinstance(expected, bool) and bool(given == expected)
