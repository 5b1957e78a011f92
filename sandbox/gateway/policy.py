"""Refuses model requests that name another model or use provider-side tools, such as web search.

Anything in the jail can reach the gateway, not only the harness, so every request is checked.
"""

from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import table
from sandbox.gateway.request import Refusal, Request

# With these, OpenRouter, LiteLLM, Groq and Azure search the web or use another model, whatever the dialect.
_ROUTER_KEYS = (
    "compound_custom",
    "content_policy_fallbacks",
    "context_window_fallbacks",
    "data_sources",
    "extra_body",
    "fallbacks",
    "models",
    "plugins",
    "preset",
    "router_settings_override",
    "search_settings",
)


def check(request: Request, model: str, *other_models: str) -> None:
    """Raises Refusal unless the request is for one of these models, and makes the provider do nothing else."""
    dialect, body = DIALECTS[request.dialect], request.body
    in_body = str(body.get("model", request.model)).removeprefix("models/")
    if request.model not in (model, *other_models) or in_body != request.model.removeprefix("models/"):
        raise Refusal("model", f"this agent's model is {model}, not {request.model}")
    for key, value in body.items():  # some servers ignore the case of a key
        if key.casefold() in (*dialect.PROVIDER_SIDE, *_ROUTER_KEYS) and value not in (None, False, []):
            raise Refusal("tool", f"`{key}` is not allowed: only tools that run in the jail are")
        if key != key.casefold() and key.casefold() in ("model", "tools", dialect.HISTORY):
            raise Refusal("malformed", f"`{key}` is not a key of this API")
    if thing := next(dialect.provider_side(body), None):
        raise Refusal("tool", f"{thing} is not allowed: only tools that run in the jail are")
    if any(not isinstance(entry.get("content"), str | list | None) for entry in request.history):
        raise Refusal("malformed", "`content` must be a text or a list")  # some servers answer this with 500
    if not request.free and not request.history and not body.get("previous_response_id"):
        raise Refusal("malformed", f"`{dialect.HISTORY}` is missing or empty")


def ask_for_usage(request: Request) -> bool:
    """Makes a streamed chat request ask for usage. Returns True if the client hadn't asked for it itself."""
    options = table(request.body.get("stream_options"))
    if request.dialect != "chat" or not request.streamed or options.get("include_usage") is True:
        return False
    request.body["stream_options"] = options | {"include_usage": True}
    return True
