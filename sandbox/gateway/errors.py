"""Reads a provider's error into its status and words. Whose fault it is, is for `diagnosis` to find out.

Only statuses and machine-readable codes are interpreted. The words are kept to be shown and compared.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sandbox.gateway import dialects
from sandbox.gateway.dialects.shapes import Json, string, table, tables

NO_RESPONSE = 0  # stands for the status of a request whose connection failed
# The providers' own clients retry these, and 5xx. 200 is an error inside a stream that gives no status.
_RETRIED = (NO_RESPONSE, 200, 408, 409, 429, 499)
# A provider that is short of time, capacity or credit gives these to large requests first.
_SHORTAGES = (NO_RESPONSE, 402, 408, 409, 429, 499, 503, 504, 524, 529)
_INVALID = (400, 413, 422)
# The status that an error inside a stream stands for, by the codes in Anthropic's and OpenAI's SDKs.
_STATUS_OF_CODE = (
    (re.compile(r"insufficient_quota|billing_error"), 402),
    (re.compile(r"rate_limit_\w+"), 429),
    (re.compile(r"\w*overloaded\w*"), 529),
    (re.compile(r"\w*timeout\w*"), 504),
    (re.compile(r"invalid_\w+|context_\w+|\w*(image|policy|content_filter)\w*"), 400),
)
# The codes that tell a 429 which will last from a throttle. The second matches the ids of Google's quotas.
_SPENT = re.compile(r"insufficient_quota|\w*(spend|usage)_limit_(reached|exceeded)")
_DAILY = re.compile(r"\w*(perday|daily)[\w-]*")
_LONGEST_THROTTLE_S = 3600
_MAX_WORDS = 300  # characters


@dataclass(frozen=True)
class Error:
    status: int
    words: str  # the provider's own message
    sender: Literal["api", "page", "other"] = "other"  # by its shape: a model API's error, HTML, or neither
    param: str = ""  # the key of the request that it objects to
    allowance: Literal["spent", "daily"] | None = None  # which one has run out
    retry_delay_s: float = 0  # the wait that its body asks for

    @property
    def may_pass(self) -> bool:
        """Whether it is of a kind that clients retry, as it may go away by itself."""
        return (self.status in _RETRIED or self.status >= 500) and self.status != 501 and not self.allowance

    @property
    def is_shortage(self) -> bool:
        return self.status in _SHORTAGES

    @property
    def says_invalid(self) -> bool:
        """Whether its status says that the request itself is wrong."""
        return self.status in _INVALID and (self.sender != "page" or self.status == 413)

    @property
    def signature(self) -> tuple[int, str]:
        """What two errors with the same cause have in common."""
        return self.status, without_numbers(re.sub(r"\w*\d\w*", "0", self.words))


def without_numbers(text: str) -> str:
    """Returns text without the numbers and ids that differ from one run to the next."""
    return re.sub(r"[0-9a-f-]*\d[0-9a-f.-]*", "0", text)


def from_response(status: int, body: bytes, reset_s: float = 0) -> Error:
    """Reads a response whose status is not 200. `reset_s` is as in `upstream.Response`."""
    if document := next(iter(dialects.events(body)), None):
        return from_event(document, status, reset_s)
    text = body[:4096].decode(errors="replace").strip()
    if text.startswith("<"):
        return Error(status, "an HTML page, as a proxy sends", "page")
    return from_event({"message": text}, status, reset_s)


def from_event(document: Json, status: int = 200, reset_s: float = 0) -> Error:
    """Reads a JSON error, which may have come inside a 200 response."""
    inner = table(document.get("error")) or document
    words = string(inner.get("message")) or string(inner.get("error")) or string(inner.get("detail"))
    words = string(table(inner.get("metadata")).get("raw")) or words  # where OpenRouter puts the provider's
    words = words or string(inner.get("code")) or string(inner.get("type"))
    codes = set(_codes(inner))
    status = _status_in_stream(inner, codes) if status == 200 else status
    return Error(
        status,
        " ".join(words.split())[:_MAX_WORDS],
        "api" if "error" in document or document.get("object") == "error" else "other",
        string(inner.get("param")),
        _allowance(codes, reset_s) if status == 429 else None,
        _retry_delay_s(inner),
    )


def _codes(error: Json) -> Iterator[str]:
    details = tables(error.get("details"))
    violations = [violation for part in details for violation in tables(part.get("violations"))]
    for part in (error, *details, *violations):
        for key in ("type", "code", "error_code", "quotaId"):
            if label := string(part.get(key)):
                yield label[:200].casefold()


def _status_in_stream(error: Json, codes: set[str]) -> int:
    for key in ("code", "status_code", "http_status"):
        if re.fullmatch(r"[45]\d\d", given := str(error.get(key))):
            return int(given)
    return next((status for pattern, status in _STATUS_OF_CODE if any(map(pattern.fullmatch, codes))), 200)


def _allowance(codes: set[str], reset_s: float) -> Literal["spent", "daily"] | None:
    if any(map(_SPENT.fullmatch, codes)):
        return "spent"
    return "daily" if any(map(_DAILY.fullmatch, codes)) or reset_s > _LONGEST_THROTTLE_S else None


def _retry_delay_s(error: Json) -> float:
    """Returns the `retryDelay` of Google's RetryInfo, such as "34.07s", or 0."""
    for detail in tables(error.get("details")):
        if delay := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)s", string(detail.get("retryDelay"))):
            return float(delay[1])
    return 0
