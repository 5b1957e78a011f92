"""Whose an error is. The shapes are those that each provider is known to send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.gateway import dialects, failures
from sandbox.gateway.request import parse

CREDIT = "Your credit balance is too low to access the Anthropic API."
QUOTA = "You exceeded your current quota, please check your plan and billing details."


def asked(path="/v1/chat/completions", headers=None, **body):
    usual = {"model": "m", "reasoning_effort": "high", "messages": [{"role": "user", "content": "hi"}]}
    return parse("POST", path, headers or {}, json.dumps(usual | body).encode())


def error(message="", **more):
    return {"error": {"message": message, **more}}


def fault(status, body, request=None, after=()):
    seen = failures.Precedents()
    for earlier in after:
        seen.add(earlier)
    data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    return failures.of_status(status, data, request or asked(), ("m", "high"), seen).fault


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, error(CREDIT, type="invalid_request_error"), "credit"),
        (400, error("You have reached your specified workspace API usage limits."), "credit"),
        (400, error(f"litellm.BadRequestError: AnthropicException - {CREDIT}"), "credit"),
        (429, error("Spent.", details={"error_code": "enforced_spend_limit_reached"}), "credit"),
        (429, error(QUOTA, type="insufficient_quota"), "credit"),
        (400, error("Billing hard limit has been reached", code="billing_hard_limit_reached"), "credit"),
        (
            429,
            error(QUOTA, details=[{"violations": [{"quotaId": "RequestsPerDayPerProject-FreeTier"}]}]),
            "credit",
        ),
        (422, error("Over.", type="budget_exceeded"), "credit"),
        (402, error("Insufficient Balance"), "credit"),
        (
            429,
            error(QUOTA, details=[{"violations": [{"quotaId": "InputTokensPerModelPerMinute"}]}]),
            "provider",
        ),
        (404, error("model: m", type="not_found_error"), "model"),
        (400, error("The requested model 'm' does not exist.", code="model_not_found"), "model"),
        (404, error("models/m is not found for API version v1beta"), "model"),
        (400, {"object": "error", "message": "Invalid model: m", "type": "invalid_model"}, "model"),
        (400, error("m is not a valid model ID"), "model"),
        (400, error("This model does not support effort level 'high'."), "effort"),
        (400, error("Unsupported value: 'high' is not supported.", param="reasoning.effort"), "effort"),
        (400, error("output_config.effort: Input should be 'low' or 'medium'"), "effort"),
        (400, error("Thinking level HIGH is not supported for this model."), "effort"),
        (400, error("temperature is not supported with this effort", param="temperature"), "rejected"),
        (401, {}, "key"),
        (400, error("Bad.", details=[{"reason": "API_KEY_INVALID"}]), "key"),
        (400, {"code": "invalid-argument", "error": "Incorrect API key provided."}, "key"),
        (400, "<html><title>400 Bad Request</title></html>", "provider"),
        (403, "<!DOCTYPE html><p>Blocked by your company's policy", "provider"),
        (413, "<html>413 Request Entity Too Large</html>", "rejected"),
        (407, "Proxy Authentication Required", "provider"),
        (404, {"detail": "Not Found"}, "provider"),
        (529, error("Overloaded", type="overloaded_error"), "provider"),
        (403, error("Not from this region.", type="permission_error"), "provider"),
        (400, error("prompt is too long: 300000 tokens > 200000 maximum"), "rejected"),
        (
            400,
            error("The model's maximum context length is 8192", code="context_length_exceeded"),
            "rejected",
        ),
        (403, error("m requires moderation on OpenRouter. Your input was flagged."), "rejected"),
    ],
)
def test_an_error_is_read(status, body, expected):
    assert fault(status, body) == expected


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
        (402, error("This request requires more credits, or fewer max_tokens."), asked(max_tokens=10**7)),
        (400, "<html>Request Header Or Cookie Too Large</html>", asked(headers={"user-agent": "x" * 8100})),
    ],
)
def test_what_the_agent_provokes_is_its_own(status, body, sent):
    assert fault(status, body, sent) == "rejected"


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
    assert fault(status, body, sent, after=[asked()]) == "rejected"


def test_a_prompt_that_mentions_an_error_does_not_hide_the_real_one():
    sent = asked(messages=[{"role": "user", "content": f"Handle the error “{CREDIT}” in billing.py"}])
    assert fault(400, error(CREDIT), sent, after=[sent]) == "credit"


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
        ("responses", {"type": "error", "code": "invalid_prompt", "message": "Flagged."}, "rejected"),
        ("responses", {"type": "response.failed", "response": error(code="insufficient_quota")}, "credit"),
        ("responses", {"type": "response.failed", "response": error(code="server_error")}, "provider"),
        ("chat", error("Token limit reached", code=400), "rejected"),
        ("chat", error("This model's maximum context length is 8192 tokens"), "rejected"),
        ("chat", error("Filtered.", code="content_filter"), "rejected"),
        ("chat", {"choices": [{"finish_reason": "error"} | error("Upstream died.", code=502)]}, "provider"),
        ("gemini", error("The input token count exceeds the maximum", code=400), "rejected"),
        ("gemini", error("The model is overloaded.", code=503), "provider"),
    ],
)
def test_an_error_inside_a_200_is_read_like_any_other(dialect, event, expected):
    reply = dialects.DIALECTS[dialect].read(dialects.events(f"data: {json.dumps(event)}\n\n".encode()))
    assert failures.of_error(reply.error, asked(), ("m", "high"), failures.Precedents()).fault == expected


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
    assert fault(status, body) in ("provider", "rejected", "key", "credit")
