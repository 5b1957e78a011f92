"""Whose an error is, found against a provider in this process. The shapes are those that providers send."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.gateway import dialects, errors, meter, probes
from sandbox.gateway.budget import Budget
from sandbox.gateway.diagnosis import Diagnosis, presumed_fault
from sandbox.gateway.request import parse
from sandbox.gateway.secrecy import Secrets
from sandbox.gateway.terms import Terms
from sandbox.gateway.upstream import Response, one_chunk, reset_s
from tests.models import answer

CREDIT = "Your credit balance is too low to access the Anthropic API."
QUOTA = "You exceeded your current quota, please check your plan and billing details."


def asked(path="/v1/chat/completions", headers=None, **body):
    usual = {"model": "m", "reasoning_effort": "high", "messages": [{"role": "user", "content": "hi"}]}
    return parse("POST", path, headers or {}, json.dumps(usual | body).encode())


def asked_gemini(**thinking):
    body = {"contents": [{"parts": [{"text": "hi"}]}], "generationConfig": {"thinkingConfig": thinking}}
    return parse("POST", "/v1beta/models/m:generateContent", {}, json.dumps(body).encode())


def error(message="", **more):
    return {"error": {"message": message, **more}}


def encoded(body):
    return body.encode() if isinstance(body, str) else json.dumps(body).encode()


class Provider:
    """Gives each request the status and body that `refuse` returns, or else answers it."""

    def __init__(self, refuse):
        self.refuse, self.seen, self.secrets = refuse, [], Secrets()

    @asynccontextmanager
    async def send(self, request):
        self.seen.append(request)
        status, body = self.refuse(request) or answer(request.target)
        yield Response(status, {}, one_chunk(encoded(body)))


def diagnosed(provider, failures, after=(), effort="high", chooses_path=True, excused=True):
    """Returns the fault of each failure, which is a request with its status and body."""
    api = dialects.DIALECTS[failures[0][0].dialect].API
    terms = Terms(api, "m", effort, {"m": meter.Pricing(api, "m")}, Budget(10), chooses_path)
    diagnosis, exchanges = Diagnosis(provider, terms, lambda _: None), []

    async def attempt():
        for earlier in after:
            diagnosis.note_answer(earlier)
        for request, status, body in failures:
            read = errors.from_event(body) if status == 200 else errors.from_response(status, encoded(body))
            exchanges.append({"number": len(exchanges), "fault": presumed_fault(read)})
            diagnosis.note_error(exchanges[-1], request, read)
            await asyncio.sleep(0.001)
        await diagnosis.conclude(lambda: excused)

    asyncio.run(attempt())
    return [exchange["fault"] for exchange in exchanges]


def fault(status, body, request=None, when=lambda _: True, **more):
    """The fault of an error that the provider gives to a request, and to later ones `when` that holds."""
    provider = Provider(lambda sent: when(sent) and (status, body))
    return diagnosed(provider, [(request or asked(), status, body)], **more)[0]


def not_minimal(request):
    """Holds for the agent's request however it is shrunk, and for no control."""
    return request not in [
        probes.minimal(request, effort, request.dialect) for effort in ("", "high", "1024")
    ]


def quota(name):
    return error(QUOTA, details=[{"violations": [{"quotaId": name}]}])


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, error("Your organization must be verified to use this model."), "access"),
        (400, error("User location is not supported for the API use.", code=400), "access"),
        (400, error("This workspace has been suspended by its administrator."), "access"),
        (400, {"detail": "In words that nobody has seen."}, "access"),
        (400, error(CREDIT, type="invalid_request_error"), "access"),
        (400, error("You have reached your specified workspace API usage limits."), "access"),
        (400, error(f"litellm.BadRequestError: AnthropicException - {CREDIT}"), "access"),
        (400, error("Billing hard limit has been reached", code="billing_hard_limit_reached"), "access"),
        (422, error("Over.", type="budget_exceeded"), "access"),
        (400, error("The requested model 'm' does not exist.", code="model_not_found"), "access"),
        (400, {"object": "error", "message": "Invalid model: m", "type": "invalid_model"}, "access"),
        (400, error("Provider returned error", metadata={"raw": json.dumps(error(CREDIT))}), "access"),
        (400, error("Bad.", details=[{"reason": "API_KEY_INVALID"}]), "access"),
        (400, {"code": "invalid-argument", "error": "Incorrect API key provided."}, "access"),
        (403, error("Not from this region.", type="permission_error"), "access"),
        (429, error("Spent.", details={"error_code": "enforced_spend_limit_reached"}), "credit"),
        (429, error(QUOTA, type="insufficient_quota"), "credit"),
        (402, error("Insufficient Balance"), "credit"),
        (429, quota("RequestsPerDayPerProject-FreeTier"), "daily_cap"),
        (429, quota("InputTokensPerModelPerMinute"), "provider"),
        (404, error("model: m", type="not_found_error"), "model"),
        (404, error("models/m is not found for API version v1beta"), "model"),
        (401, {}, "key"),
        (429, error("Slow down, or use less of the context window."), "provider"),
        (400, "<html><title>400 Bad Request</title></html>", "provider"),
        (403, "<!DOCTYPE html><p>Blocked by your company's policy", "provider"),
        (407, "Proxy Authentication Required", "provider"),
        (404, {"detail": "Not Found"}, "provider"),
        (409, error("Conflict."), "provider"),
        (499, error("The operation was cancelled.", code=499), "provider"),
        (529, error("Overloaded", type="overloaded_error"), "provider"),
    ],
)
def test_an_error_that_a_minimal_request_gets_too_is_not_the_agents(status, body, expected):
    assert fault(status, body) == expected


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (502, error("Upstream error: This model's maximum context length is 8192 tokens")),
        (400, error("temperature is not supported with this effort", param="temperature")),
        (413, "<html>413 Request Entity Too Large</html>"),
        (400, error("prompt is too long: 300000 tokens > 200000 maximum")),
        (400, error("The model's maximum context length is 8192", code="context_length_exceeded")),
        (403, error("m requires moderation on OpenRouter. Your input was flagged.")),
        (404, error("No endpoints found that support image input", code=404)),
    ],
)
def test_an_error_that_only_the_agents_content_gets_is_its_own(status, body):
    sent = asked(messages=[{"role": "user", "content": "long " * 999}])
    assert fault(status, body, sent, when=lambda request: request == sent) == "rejected"


@pytest.mark.parametrize("status", [401, 402, 403, 404, 409, 429, 500, 503, 529])
@pytest.mark.parametrize("sent", [asked(headers={"openai-beta": "odd"}), asked(odd=1)], ids=["header", "key"])
def test_any_status_that_a_header_or_setting_provokes_is_the_agents(status, sent):
    body = error("No.", code="model_not_found")
    assert fault(status, body, sent, when=lambda r: "odd" in str([r.headers, r.body])) == "rejected"


@pytest.mark.parametrize("status", [401, 402, 403, 404, 409, 429, 499, 500, 503])
def test_an_error_that_has_passed_is_the_providers(status):
    assert fault(status, error("No."), when=lambda _: False) == "provider"


@pytest.mark.parametrize("status", [429, 500])
def test_a_provider_that_fails_in_a_short_cycle_is_never_blamed_on_the_agent(status):
    for length in (1, 2, 3, 4):
        for pattern in itertools.product((True, False), repeat=length):
            fails = itertools.cycle(pattern)
            assert fault(status, {}, when=lambda _, fails=fails: next(fails)) == "provider", pattern


@pytest.mark.parametrize("status", [402, 429, 503, 504, 529])
@pytest.mark.parametrize("sent", [asked(messages=[{"content": "x" * 5000}]), asked(max_tokens=32000)])
def test_a_shortage_that_meets_only_large_requests_is_the_providers(status, sent):
    def is_large(request):
        return len(str(request.body)) + request.body.get("max_tokens", 0) > 2000

    assert fault(status, error("Short."), sent, when=is_large) == "provider"


def test_a_probe_holds_nothing_that_the_agent_wrote():
    headers = {"openai-beta": "mine", "user-agent": "mine"}
    sent = asked("/v1/responses/compact", headers, input="mine", reasoning={"effort": "mine"}, mine=1)
    provider = Provider(lambda _: None)
    diagnosed(provider, [(sent, 400, {})])
    [probe] = provider.seen
    assert "mine" not in repr(probe) and (probe.target, probe.effort) == ("/v1/responses", "high")


@pytest.mark.parametrize(
    ("sent", "param"),
    [
        (asked(stream=True), "stream"),
        (asked("/v1/responses", input="hi", reasoning={"summary": "detailed"}), "reasoning.summary"),
    ],
)
def test_an_account_that_may_not_stream_or_see_summaries_is_not_the_agents_fault(sent, param):
    def needs_verifying(request):
        return request.streamed or "summary" in str(request.body)

    assert fault(400, error("Verify.", param=param), sent, when=needs_verifying) == "access"


def fussy(request):
    return probes.is_minimal(request) and (400, error("Error"))


def test_a_provider_that_dislikes_only_the_probe_stops_nothing():
    overflow = asked(), 400, error("Too long.")
    assert diagnosed(Provider(fussy), [overflow], after=[asked(user="u")]) == ["rejected"]
    assert diagnosed(Provider(fussy), [overflow]) == ["provider"]
    mimicked = probes.minimal(asked(), "high", "chat"), 400, error("Error")
    assert diagnosed(Provider(fussy), [mimicked], after=[asked()]) == ["rejected"]


def test_a_server_that_takes_no_limit_on_output_gets_a_probe_without_one():
    provider = Provider(lambda r: "max_completion_tokens" in r.body and (400, {"detail": "Unsupported."}))
    assert diagnosed(provider, [(asked(), 400, error("Too long."))]) == ["rejected"]


def test_an_account_that_is_closed_midway_is_found():
    assert fault(400, error("Suspended."), after=[asked()]) == "access"


def test_a_refusal_during_an_outage_is_tested_again_at_the_end():
    down = iter([(503, {})])
    assert diagnosed(Provider(lambda _: next(down, None)), [(asked(), 400, {})]) == ["rejected"]


@pytest.mark.parametrize("status", [400, 401, 404, 501])
def test_a_path_that_is_not_served_is_the_fault_of_whoever_chose_it(status):
    stray = status, error("Not here.", code="model_not_found"), asked("/v1/responses", input="hi")
    assert fault(*stray, when=lambda r: r.dialect == "responses") == "rejected"
    assert fault(*stray, when=lambda r: r.dialect == "responses", chooses_path=False) in meter.FATAL


def test_an_outage_of_one_path_is_the_providers():
    assert fault(500, {}, when=lambda request: request.dialect == "chat") == "provider"


def test_an_error_that_the_agent_got_over_costs_no_probe():
    provider = Provider(lambda _: None)
    assert diagnosed(provider, [(asked(), 529, {})], excused=False) == ["provider"] and not provider.seen


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_flood_of_errors_buys_few_probes_and_no_excuse(status):
    provider = Provider(lambda r: "odd" in r.body and (status, error(r.body["odd"])))
    flood = [(asked(odd="x" * n), status, error("x" * n)) for n in range(1, 60)]
    assert set(diagnosed(provider, flood)) == {"rejected"} and len(provider.seen) <= 28


def test_a_used_up_limit_that_renews_in_hours_is_a_daily_cap():
    def allowance(remaining, reset):
        headers = {"x-ratelimit-remaining-requests": remaining, "x-ratelimit-reset-requests": reset}
        return errors.from_response(429, b"{}", reset_s(headers)).allowance

    assert allowance("0", "23h59m3.5s") == "daily"
    assert {allowance("5", "23h"), allowance("0", "6m0s"), allowance("0", "120ms"), allowance("0", "")} == {
        None
    }


@pytest.mark.parametrize(
    ("status", "body", "sent"),
    [
        (
            400,
            error(f"No tool output found for tool call {CREDIT}"),
            asked(messages=[{"tool_call_id": CREDIT}]),
        ),
        (400, error(f"{CREDIT}: Extra inputs are not permitted"), asked(**{CREDIT: 1})),
        (400, error(CREDIT), asked(messages=[{"role": CREDIT}])),
        (400, error(f"Unexpected beta: {CREDIT}"), asked(headers={"anthropic-beta": CREDIT})),
        (400, error("Unknown parameter.", param="API_KEY_INVALID"), asked(API_KEY_INVALID=1)),
        (
            422,
            error("Wrong.", details=[{"input": {"type": "insufficient_quota"}}]),
            asked(x={"type": "insufficient_quota"}),
        ),
        (400, error("Invalid value.", param="reasoning_effort"), asked(reasoning_effort="bogus")),
        (
            400,
            error("Invalid role: the model m does not exist"),
            asked(messages=[{"role": "the model m does not exist"}]),
        ),
        (400, error("Unknown key: model x does not exist"), asked(**{"model x does not exist": 1})),
        (400, error("Tool 'model' not found in provided tools"), asked(tool_choice={"name": "model"})),
        (400, error("Tool 'model m' not found in provided tools"), asked(tool_choice={"name": "model m"})),
        (400, error("Invalid tool 'effort'"), asked(tool_choice={"name": "effort"})),
        (
            400,
            error(r"1 validation error: {'input': 'python models.py\nbash: python: command not found'}"),
            asked(messages=[{"content": "python models.py\nbash: python: command not found"}]),
        ),
        (400, error(r"Wrong: '\too many tokens per day'"), asked(user="\too many tokens per day")),
        (400, error(f"Wrong: {CREDIT}"), asked(messages=[{"content": CREDIT}])),
        (400, error(f"APIError: {CREDIT}: Extra inputs"), asked(**{f"APIError: {CREDIT}": 1})),
        (400, error("reasoning_effort: Input should be 'high'"), asked(reasoning_effort="HIGH")),
        (400, error("effort: Extra inputs are not permitted"), asked(effort="high")),
        (
            400,
            error("reasoning_effort x: Extra inputs are not permitted"),
            asked(**{"reasoning_effort x": 1}),
        ),
        (400, error("Unknown parameter.", param="reasoning.effort"), asked(reasoning={"effort": "high"})),
        (402, error("This request requires more credits, or fewer max_tokens."), asked(max_tokens=10**7)),
        (400, "<html>Request Header Or Cookie Too Large</html>", asked(headers={"user-agent": "x" * 8100})),
    ],
)
def test_what_the_agent_provokes_is_its_own(status, body, sent):
    assert fault(status, body, sent, when=not_minimal) == "rejected"


@pytest.mark.parametrize(
    ("status", "body", "sent"),
    [
        (404, "<html>Not Found</html>", asked("/v1/responses")),
        (
            400,
            error("The model does not exist on this route", code="model_not_found"),
            asked("/v1/responses"),
        ),
        (401, error("OAuth is not supported."), asked(headers={"anthropic-beta": "oauth-2025-04-20"})),
        (400, error("Unsupported effort with these tools."), asked()),
    ],
)
def test_straying_from_what_has_worked_is_the_agents_own(status, body, sent):
    assert fault(status, body, sent, lambda request: request == sent, after=[asked(user="u")]) == "rejected"


@pytest.mark.parametrize(
    "body",
    [error("model: m", type="not_found_error"), "404 page not found", {"message": "no Route matched"}],
)
def test_the_loss_of_a_model_that_has_answered_is_waited_out(body):
    assert fault(404, body, after=[asked()]) == "provider"


LEVEL = (
    "Invalid value at 'generation_config.thinking_config.thinking_level' (type.googleapis.com/ThinkingLevel)"
)
BUDGET = "The thinking budget 99999 is invalid. Please choose a value between 128 and 32768."


@pytest.mark.parametrize(
    ("planned", "sent", "message", "expected"),
    [
        ("xhigh", asked_gemini(thinkingLevel="XHIGH"), LEVEL, "effort"),
        ("high", asked_gemini(thinkingLevel="XHIGH"), LEVEL, "rejected"),
        ("high", asked_gemini(thinkingLevel="HIGH", thinking_level="x"), LEVEL, "rejected"),
        ("99999", asked_gemini(thinkingBudget=99999), BUDGET, "effort"),
        ("1024", asked_gemini(thinkingBudget=99999), BUDGET, "rejected"),
        ("HIGH", asked(reasoning_effort="HIGH"), "reasoning_effort: Input should be 'high'", "effort"),
    ],
)
def test_only_the_plans_own_effort_is_fatal(planned, sent, message, expected):
    def is_refused(request):
        config = str(request.body.get("generationConfig"))
        return request == sent or "XHIGH" in config or "99999" in config or "HIGH" in request.body.values()

    assert fault(400, error(message), sent, is_refused, effort=planned) == expected


def test_a_side_request_with_no_effort_does_not_hide_that_the_plans_is_refused():
    side = asked(reasoning_effort=None)
    assert fault(400, error("No."), when=lambda request: request.effort, after=[side]) == "effort"


@pytest.mark.parametrize("prompt", [f"Handle the error “{CREDIT}” in billing.py", CREDIT])
@pytest.mark.parametrize(
    "message",
    [
        CREDIT,
        f"litellm.BadRequestError: AnthropicException - {CREDIT}",
        f"litellm.BadRequestError: AnthropicException - {json.dumps(error(CREDIT))}. Received Model Group=m",
    ],
)
def test_a_prompt_that_mentions_an_error_does_not_hide_the_real_one(prompt, message):
    assert fault(400, error(message), asked(messages=[{"role": "user", "content": prompt}])) == "access"


@pytest.mark.parametrize(
    ("dialect", "event", "expected"),
    [
        (
            "anthropic",
            {"type": "error"} | error("prompt is too long", type="invalid_request_error"),
            "rejected",
        ),
        ("anthropic", {"type": "error"} | error("Overloaded", type="overloaded_error"), "provider"),
        (
            "responses",
            {"type": "response.failed", "response": error(code="context_length_exceeded")},
            "rejected",
        ),
        ("responses", {"type": "response.failed", "response": error(code="cyber_policy")}, "rejected"),
        ("responses", {"type": "response.failed", "response": error(code="image_too_large")}, "rejected"),
        ("responses", {"type": "error", "code": "invalid_prompt", "message": "Flagged."}, "rejected"),
        ("responses", {"type": "response.failed", "response": error(code="insufficient_quota")}, "credit"),
        ("responses", {"type": "response.failed", "response": error(code="server_error")}, "provider"),
        ("chat", error("Token limit reached", code=400), "rejected"),
        ("chat", error("This model's maximum context length is 8192 tokens"), "rejected"),
        ("chat", error("Upstream error: This model's maximum context length is 8", code=502), "rejected"),
        ("chat", error("Filtered.", code="content_filter"), "rejected"),
        ("chat", {"choices": [{"finish_reason": "error"} | error("Upstream died.", code=502)]}, "provider"),
        ("gemini", error("The input token count exceeds the maximum", code=400), "rejected"),
        ("gemini", error("The model is overloaded.", code=503), "provider"),
    ],
)
def test_an_error_inside_a_200_is_read_like_any_other(dialect, event, expected):
    reply = dialects.DIALECTS[dialect].read(dialects.events(f"data: {json.dumps(event)}\n\n".encode()))
    # The agent's own errors meet its request each time. The provider's have passed, unless they are fatal.
    when = {"rejected": not_minimal, "provider": lambda _: False, "credit": lambda _: True}[expected]
    assert fault(200, reply.error, when=when) == expected


KEYS = st.sampled_from(["error", "message", "code", "type", "details", "violations", "param", "detail"])


@given(
    st.integers(201, 599),
    st.recursive(
        st.none() | st.integers(0, 600) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
        max_leaves=8,
    ),
)
def test_any_error_gets_a_fault(status, body):
    assert fault(status, body) in ("provider", "rejected", *meter.FATAL)
