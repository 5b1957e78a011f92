"""Decides whether a request may leave the jail. The agent's shell shares the gateway, so each one is checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import Json, table

_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent", "accept", "originator")
_PASSED_ON_BY_PREFIX = ("x-codex-", "x-openai-")
_QUERIES = ("alt=sse", "beta=true")


class Refusal(Exception):
    """`kind` is path, model, tool, malformed or budget."""

    def __init__(self, kind: str, reason: str) -> None:
        self.kind, self.reason = kind, reason[:300]


@dataclass(frozen=True)
class Request:
    dialect: str
    target: str  # the path, with what is kept of the query
    headers: dict[str, str]
    body: Json
    model: str
    free: bool  # it only counts tokens
    streamed: bool
    thread: str  # what the headers say about the sub-agent that sent it

    @property
    def history(self) -> list[Json]:
        return history_of(self.dialect, self.body)


def history_of(dialect: str, body: Json) -> list[Json]:
    history = body.get(DIALECTS[dialect].HISTORY) or []
    return (
        [{"role": "user", "content": history}]
        if isinstance(history, str)
        else history
        if isinstance(history, list)
        else [history]
    )


def parse(
    method: str, target: str, headers: Mapping[str, str], data: bytes, api: Api | None = None
) -> Request:
    path, _, query = target.partition("?")
    routes = (
        (name, d.PATH.fullmatch(path.replace("%3A", ":")))
        for name, d in DIALECTS.items()
        if api in (None, d.API)
    )
    name, route = next(((name, route) for name, route in routes if route), ("", None))
    if method != "POST" or not route:
        raise Refusal("path", f"{method} {path} is not a model path of this API")
    try:
        body = orjson.loads(data)
        orjson.dumps([[[[body]]]])  # it will be written again, a few levels down
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise Refusal("malformed", f"the body is not usable JSON: {error}") from None
    if not isinstance(body, dict) or not all(isinstance(entry, dict) for entry in history_of(name, body)):
        raise Refusal("malformed", "the body is not a request of this API")
    kept = "&".join(part for part in query.split("&") if part in _QUERIES)
    named = {key.lower(): value for key, value in headers.items() if value.isascii()}
    codex_thread = "x-openai-subagent" in named and (
        named.get("thread-id") or named.get("session_id") or "sub"
    )
    return Request(
        dialect=name,
        target=f"{route[0]}?{kept}" if kept else route[0],
        headers={
            key: value
            for key, value in named.items()
            if key in _PASSED_ON or key.startswith(_PASSED_ON_BY_PREFIX)
        },
        body=body,
        model=unquote(route["model"]) if "model" in route.groupdict() else str(body.get("model")),
        free=bool(route.groupdict().get("free")),
        streamed=body.get("stream") is True or ":stream" in route[0],
        thread=(named.get("x-claude-code-agent-id") or codex_thread or "")[:100],
    )


def check(request: Request, model: str) -> None:
    dialect, body = DIALECTS[request.dialect], request.body
    if request.model != model or str(body.get("model", model)).removeprefix("models/") != model.removeprefix(
        "models/"
    ):
        raise Refusal("model", f"this agent's model is {model}, not {request.model}")
    for key, value in body.items():  # some servers ignore the case of a key
        if key.casefold() in dialect.PROVIDER_SIDE and value not in (None, False, []):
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
    """Returns whether the request had to be changed, in which case the client doesn't expect the extra event."""
    options = table(request.body.get("stream_options"))
    if request.dialect != "chat" or not request.streamed or options.get("include_usage") is True:
        return False
    request.body["stream_options"] = options | {"include_usage": True}
    return True
