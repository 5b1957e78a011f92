"""Classifies a provider's error as the agent's fault, the provider's, or fatal. See docs/providers.md.

The agent writes the requests, and providers quote requests in their errors. So an error stops the episode only
when the agent could not have brought it about.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sandbox.gateway import dialects, error_messages, meter
from sandbox.gateway.dialects.shapes import Json, number, string, table, tables
from sandbox.gateway.request import Request

_KEY_CODES = {"api_key_invalid", "invalid_api_key", "authentication_error"}
_CREDIT_CODES = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_(error|disabled|not_active|hard_limit_reached)|payment_required"
    r"|\w+_(spend|usage)_limit_(exceeded|reached)|usage_limit_reached|usage_not_included|blocked_api_access|budget_exceeded"
    r"|\w*(perday|daily)[\w-]*"  # the id of one of Google's quotas
)
_MODEL_CODES = {
    "model_not_found",
    "deploymentnotfound",
    "invalid_model",
    "model_deprecated",
    "key_model_access_denied",
}
_EFFORT_KEYS = re.compile(r"effort|thinking.?level|(?P<budget>thinking.?budget)", re.IGNORECASE)
_OVERFLOW_OR_POLICY_CODES = re.compile(r"context_(length|window).*|.*(policy|content_filter|refusal).*")
_MISTAKE_CODES = re.compile(r"invalid.*|badrequest.*|request_too_large|context_.*")
_OVERFLOW_OR_POLICY_WORDS = re.compile(
    r"prompt (is )?too long|maximum context length|context (window|size)|exceeds the maximum number of tokens"
    r"|content (violates|filtering|policy)|usage polic|requires moderation|^request blocked"
)
_MAX_OUTPUT_TOKENS = 400_000  # no harness asks for more
_MAX_HEADER_BYTES = 7000  # proxies refuse a header of about 8 KiB
_MAX_MESSAGE_CHARS = 300


class Failure(NamedTuple):
    fault: str  # see `meter`
    words: str  # the provider's own message


@dataclass
class AcceptedRequests:
    """What the provider has accepted in this attempt. An error on anything new is likely the agent's."""

    routes: set[tuple[str, ...]] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    efforts: set[tuple[str, str]] = field(default_factory=set)  # each with its model

    def add(self, request: Request) -> None:
        self.routes.add(_route(request))
        self.models.add(request.model)
        self.efforts.add((request.model, request.effort))

    def is_new_route(self, request: Request) -> bool:
        """Says whether a request's model has worked before, but not with this path and beta features."""
        return request.model in self.models and _route(request) not in self.routes


def _route(request: Request) -> tuple[str, ...]:
    betas = (request.headers.get(name, "") for name in ("anthropic-beta", "anthropic-version", "openai-beta"))
    return request.model, request.target, *betas


@dataclass(frozen=True)
class _Error:
    status: int  # 200 for one inside a stream that gives no status of its own
    message: str  # see `error_messages.unwrapped`
    codes: set[str]
    param: str  # the key of the request that it objects to
    from_api: bool  # shaped like a model API's error, not a router's or a proxy's


def classify_status(
    status: int, body: bytes, request: Request, planned: tuple[str, str], seen: AcceptedRequests
) -> Failure:
    """Classifies a response whose status is not 200. `planned` is the plan's model and effort, as written."""
    if document := next(iter(dialects.events(body)), None):
        return classify_error(document, request, planned, seen, status)
    text = body[:4096].decode(errors="replace").strip()
    if text.startswith("<") and status != 401:
        headers = sum(map(len, request.headers.values()))
        provoked = status in (413, 414, 431) or headers > _MAX_HEADER_BYTES
        provoked |= status in (404, 405) and seen.is_new_route(request)
        return Failure(meter.REJECTED if provoked else meter.PROVIDER, "an HTML page, as a proxy sends")
    return classify_error({"message": text}, request, planned, seen, status)


def classify_error(
    document: Json, request: Request, planned: tuple[str, str], seen: AcceptedRequests, status: int = 200
) -> Failure:
    """Classifies a JSON error, which may have come inside a 200 response."""
    inner = table(document.get("error")) or document
    words = string(inner.get("message")) or string(inner.get("error")) or string(inner.get("detail"))
    words = string(table(inner.get("metadata")).get("raw")) or words  # where OpenRouter puts the provider's
    if status == 200:
        given = (str(inner.get(key)) for key in ("code", "status_code", "http_status"))
        status = next((int(code) for code in given if re.fullmatch(r"[45]\d\d", code)), 200)
    error = _Error(
        status,
        error_messages.unwrapped(words),
        set(_codes(document)),
        string(inner.get("param")),
        from_api="error" in document or document.get("object") == "error",
    )
    words = words or string(inner.get("code")) or string(inner.get("type"))
    return Failure(_fault(error, request, planned, seen), " ".join(words.split())[:_MAX_MESSAGE_CHARS])


def _codes(document: Json) -> Iterator[str]:
    """Yields an error's codes and types. Its other fields may quote the request, so they aren't read."""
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


def _fault(error: _Error, request: Request, planned: tuple[str, str], seen: AcceptedRequests) -> str:
    def says(words: str) -> bool:
        return error.status < 500 and error_messages.says(error.message, words, request)

    is_new_route, answered = seen.is_new_route(request), request.model in seen.models
    if error.status == 401 or error.codes & _KEY_CODES or (error.status == 400 and says(error_messages.KEY)):
        return meter.REJECTED if is_new_route else meter.KEY
    if error.status == 402 or any(map(_CREDIT_CODES.fullmatch, error.codes)) or says(error_messages.CREDIT):
        return meter.REJECTED if _output_asked(request) > _MAX_OUTPUT_TOKENS else meter.CREDIT
    labelled = error.status < 500 and bool(error.codes & _MODEL_CODES)
    if labelled or says(error_messages.unknown_model(request.model)):
        if not answered:
            return meter.MODEL
        # A model that has answered in this attempt is never fatal. If it is gone, the next attempt will tell.
        if not is_new_route and (labelled or error.status == 404):
            return meter.PROVIDER
    untried = (request.model, request.effort) not in seen.efforts
    if error.status in (400, 422) and untried and _asks_as_planned(request, *planned):
        about_effort = (
            re.fullmatch(error_messages.EFFORT_FIELD, error.param)
            if error.param
            else says(error_messages.EFFORT)
        )
        if about_effort:
            return meter.EFFORT
    return meter.REJECTED if _is_agents_fault(error, request, seen) else meter.PROVIDER


def _asks_as_planned(request: Request, model: str, effort: str) -> bool:
    """Says whether a request names the plan's effort and no other, spelt as the plan or the API spells it."""
    named = {
        (bool(found["budget"]), key, str(value))
        for key, value in error_messages.settings(request)
        if (found := _EFFORT_KEYS.search(key)) and value is not None
    }
    if request.model != model or not effort or len(named) != 1:
        return False
    [(is_budget, _, value)] = named
    spellings = effort, dialects.DIALECTS[request.dialect].API.spell_effort(effort)
    return value in spellings and (is_budget or bool(request.effort))


def _is_agents_fault(error: _Error, request: Request, seen: AcceptedRequests) -> bool:
    if error.status in (404, 405):  # before any success, the provider's `url` is wrong
        return seen.is_new_route(request) or (request.model in seen.models and error.from_api)
    if error.status in (407, 408, 429):
        return False
    if _OVERFLOW_OR_POLICY_WORDS.search(error.message):  # routers and local servers report these as 5xx
        return True
    if error.status == 403:
        return seen.is_new_route(request)
    if any(map(_OVERFLOW_OR_POLICY_CODES.fullmatch, error.codes)):
        return True
    if error.status == 200:
        return any(map(_MISTAKE_CODES.fullmatch, error.codes))
    return 400 <= error.status < 500


def _output_asked(request: Request) -> int:
    return max(
        number(request.body.get(key)) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")
    )
