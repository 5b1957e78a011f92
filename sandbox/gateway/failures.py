"""Reads a provider's error, and says whose it is. Pure. docs/providers.md has the table.

The agent writes the requests, and providers quote requests in their errors. So an error stops the episode only
when the agent could not have brought it about.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sandbox.gateway import dialects, meter
from sandbox.gateway.dialects.shapes import Json, number, string, table, tables
from sandbox.gateway.request import Request

_KEY_CODES = {"api_key_invalid", "invalid_api_key", "authentication_error"}
_KEY_WORDS = re.compile(r"incorrect api key provided|api key not valid")
_CREDIT_CODES = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_(error|disabled|not_active|hard_limit_reached)|payment_required"
    r"|\w+_(spend|usage)_limit_(exceeded|reached)|usage_limit_reached|usage_not_included|blocked_api_access|budget_exceeded"
    r"|\w*(perday|daily)[\w-]*"  # the id of one of Google's quotas
)
# Never "quota" or "billing" alone: Gemini's ordinary limit on requests a minute has both.
_CREDIT_WORDS = re.compile(
    r"(your )?credit balance is too low|(you have )?reached your (specified )?(workspace )?api usage limits?"
    r"|(this )?organization has been disabled|(you're )?out of extra usage|(your )?prepayment credits are depleted"
    r"|(your project has )?exceeded its monthly spending cap|used all available credits|insufficient (balance|credits)"
    r"|budget has been exceeded|billing hard limit|too many tokens per day"
)
_MODEL_CODES = {
    "model_not_found",
    "deploymentnotfound",
    "invalid_model",
    "model_deprecated",
    "key_model_access_denied",
}
_MODEL_WORDS = re.compile(
    r"(the )?(requested |publisher )?models?\b.{0,200}? (does not exist|(is |was )?not found)|model not (exist|found)"
    r"|is not a valid model|(invalid|unknown) model\b|model identifier is invalid"
)
_EFFORT = r"(reasoning[._ ]effort|output_config\.effort|effort|thinking[_ ]?level)"
_EFFORT_WORDS = re.compile(
    rf"(unsupported|invalid|unknown|unrecognized|not support)[^.]{{0,60}}\b{_EFFORT}\b"
    rf"|\b{_EFFORT}\b.{{0,60}}?(not supported|should be|must be|invalid|not permitted)"
    r"|invalid reasoning value|does not support thinking"
)
_AGENTS_CODES = re.compile(
    r"invalid.*|badrequest.*|request_too_large|context_.*|.*(policy|content_filter|refusal).*"
)
_AGENTS_WORDS = re.compile(
    r"prompt (is )?too long|maximum context length|context (window|size)|exceeds the maximum number of tokens"
    r"|content (violates|filtering|policy)|usage polic|requires moderation|^request blocked"
)
_MOST_OUTPUT_TOKENS = 400_000  # no harness asks for more
_MOST_HEADER_BYTES = 7000  # proxies refuse a header of about 8 KiB
_MAX_WORDS = 300


class Failure(NamedTuple):
    fault: str  # see `meter`
    words: str  # the provider's own


@dataclass
class Precedents:
    """What the provider has accepted in this attempt. An error on something new is likely the agent's doing."""

    routes: set[tuple[str, ...]] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    efforts: set[tuple[str, str]] = field(default_factory=set)  # each with its model

    def add(self, request: Request) -> None:
        self.routes.add(_route(request))
        self.models.add(request.model)
        self.efforts.add((request.model, request.effort))

    def strays(self, request: Request) -> bool:
        """Says whether a request leaves the path and beta features on which its model is known to work."""
        return request.model in self.models and _route(request) not in self.routes


def _route(request: Request) -> tuple[str, ...]:
    betas = (request.headers.get(name, "") for name in ("anthropic-beta", "anthropic-version", "openai-beta"))
    return request.model, request.target, *betas


@dataclass(frozen=True)
class _Error:
    status: int  # 200 for one inside a stream that gives no status of its own
    message: str  # in lower case
    codes: set[str]
    param: str  # the key of the request that it objects to


def of_status(
    status: int, body: bytes, request: Request, planned: tuple[str, str], seen: Precedents
) -> Failure:
    """Judges a response whose status is not 200. `planned` is the plan's model and effort."""
    if document := next(iter(dialects.events(body)), None):
        return of_error(document, request, planned, seen, status)
    text = body[:4096].decode(errors="replace").strip()
    if text.startswith("<") and status != 401:
        headers = sum(map(len, request.headers.values()))
        provoked = status in (413, 414, 431) or headers > _MOST_HEADER_BYTES
        provoked |= status in (404, 405) and seen.strays(request)
        return Failure(meter.REJECTED if provoked else meter.PROVIDER, "an HTML page, as a proxy sends")
    return of_error({"message": text}, request, planned, seen, status)


def of_error(
    document: Json, request: Request, planned: tuple[str, str], seen: Precedents, status: int = 200
) -> Failure:
    """Judges an error in JSON, which may have come inside a 200."""
    inner = table(document.get("error")) or document
    words = string(inner.get("message")) or string(inner.get("error")) or string(inner.get("detail"))
    if status == 200:
        given = (str(inner.get(key)) for key in ("code", "status_code", "http_status"))
        status = next((int(code) for code in given if re.fullmatch(r"[45]\d\d", code)), 200)
    error = _Error(status, words[:4096].casefold(), set(_codes(document)), string(inner.get("param")))
    words = words or string(inner.get("code")) or string(inner.get("type"))
    return Failure(_fault(error, request, planned, seen), " ".join(words.split())[:_MAX_WORDS])


def _codes(document: Json) -> Iterator[str]:
    """Yields the labels that a provider put on an error. Other parts of it may quote the request, and are not read."""
    error = table(document.get("error"))
    details = [
        part
        for key in ("details", "metadata", "availability", "innererror")
        for part in tables(error.get(key))
    ]
    violations = [violation for part in details for violation in tables(part.get("violations"))]
    for part in (document, error, *details, *violations):
        for key in ("type", "code", "error_code", "error_type", "reason", "quotaId", "status"):
            if label := string(part.get(key)):
                yield label.casefold()


def _fault(error: _Error, request: Request, planned: tuple[str, str], seen: Precedents) -> str:
    def says(words: re.Pattern[str]) -> bool:
        return bool((found := words.search(error.message)) and not _quoted(found, request))

    strays, refusing = seen.strays(request), error.status < 500
    if error.status == 401 or error.codes & _KEY_CODES or (error.status == 400 and says(_KEY_WORDS)):
        return meter.REJECTED if strays else meter.KEY
    if (
        error.status == 402
        or any(map(_CREDIT_CODES.fullmatch, error.codes))
        or (refusing and says(_CREDIT_WORDS))
    ):
        return meter.REJECTED if _output_asked(request) > _MOST_OUTPUT_TOKENS else meter.CREDIT
    named = error.message == f"model: {request.model}".casefold()  # all that Anthropic says
    if refusing and (error.codes & _MODEL_CODES or named or says(_MODEL_WORDS)):
        return meter.REJECTED if strays else meter.MODEL
    asked = request.model, request.effort
    if error.status in (400, 422) and request.effort and asked == planned and asked not in seen.efforts:
        about_effort = re.fullmatch(_EFFORT, error.param) if error.param else says(_EFFORT_WORDS)
        if about_effort:
            return meter.EFFORT
    return meter.REJECTED if _is_the_agents(error, request, seen) else meter.PROVIDER


def _is_the_agents(error: _Error, request: Request, seen: Precedents) -> bool:
    if error.status in (404, 405):  # before any success, the provider's `url` is wrong
        return request.model in seen.models
    if error.status == 403:
        return bool(_AGENTS_WORDS.search(error.message)) or seen.strays(request)
    if error.status == 200:
        return any(map(_AGENTS_CODES.fullmatch, error.codes)) or bool(_AGENTS_WORDS.search(error.message))
    if error.status == 500:  # as local servers report an overflow
        return bool(_AGENTS_WORDS.search(error.message))
    return 400 <= error.status < 500 and error.status not in (407, 408, 429)


def _output_asked(request: Request) -> int:
    return max(
        number(request.body.get(key)) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")
    )


def _quoted(found: re.Match[str], request: Request) -> bool:
    """Says whether the words that were found in an error may have been taken from the request.

    A prompt may mention an error in passing. Words that open the message are a quotation only if they open one of
    the request's texts too.
    """
    texts = (text.casefold() for text in _texts([request.body, request.headers]))
    if found.start() == 0:
        return any(text.lstrip().startswith(found[0]) for text in texts)
    return any(found[0] in text for text in texts)


def _texts(value: object) -> Iterator[str]:
    """Yields every key and string in a JSON value."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list):
            waiting += item
