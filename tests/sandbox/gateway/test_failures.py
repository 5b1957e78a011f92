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


def asked_gemini(**thinking):
    body = {"contents": [{"parts": [{"text": "hi"}]}], "generationConfig": {"thinkingConfig": thinking}}
    return parse("POST", "/v1beta/models/m:generateContent", {}, json.dumps(body).encode())


def error(message="", **more):
    return {"error": {"message": message, **more}}


def fault(status, body, request=None, after=(), effort="high"):
    seen = failures.AcceptedRequests()
    for earlier in after:
        seen.add(earlier)
    data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    return failures.classify_status(status, data, request or asked(), ("m", effort), seen).fault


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
        (400, error("litellm.NotFoundError: OpenAIException - The model `m` does not exist."), "model"),
        (400, error("400: {'error': '/chat/completions: Invalid model name passed in model=m.'}"), "model"),
        (400, error("Provider returned error", metadata={"raw": json.dumps(error(CREDIT))}), "credit"),
        (400, error("`reasoning_effort` must be one of `none` or `default`"), "effort"),
        (400, error("Unrecognized request argument supplied: reasoning_effort"), "effort"),
        (400, error('"m" does not support thinking'), "effort"),
        (
            400,
            error("litellm.UnsupportedParamsError: x does not support parameters: ['reasoning_effort']"),
            "effort",
        ),
        (
            400,
            error("1 validation error:\n  {'type': 'literal_error', 'loc': ('body', 'reasoning_effort')}"),
            "effort",
        ),
        (502, error("Upstream error: This model's maximum context length is 8192 tokens"), "rejected"),
        (429, error("Slow down, or use less of the context window."), "provider"),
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


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, error("The model m does not exist"), "rejected"),
        (404, error("model: m", type="not_found_error"), "provider"),
        (400, error("Gone.", code="model_not_found"), "provider"),
        (404, "404 page not found", "provider"),
        (404, {"message": "no Route matched with those values"}, "provider"),
        (404, error("No endpoints found that support image input", code=404), "rejected"),
    ],
)
def test_a_model_that_has_answered_is_known(status, body, expected):
    assert fault(status, body, after=[asked()]) == expected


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
    assert fault(400, error(message), sent, effort=planned) == expected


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
    assert fault(400, error(message), asked(messages=[{"role": "user", "content": prompt}])) == "credit"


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
        ("chat", error("Upstream error: This model's maximum context length is 8", code=502), "rejected"),
        ("chat", error("Filtered.", code="content_filter"), "rejected"),
        ("chat", {"choices": [{"finish_reason": "error"} | error("Upstream died.", code=502)]}, "provider"),
        ("gemini", error("The input token count exceeds the maximum", code=400), "rejected"),
        ("gemini", error("The model is overloaded.", code=503), "provider"),
    ],
)
def test_an_error_inside_a_200_is_read_like_any_other(dialect, event, expected):
    reply = dialects.DIALECTS[dialect].read(dialects.events(f"data: {json.dumps(event)}\n\n".encode()))
    assert (
        failures.classify_error(reply.error, asked(), ("m", "high"), failures.AcceptedRequests()).fault
        == expected
    )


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
