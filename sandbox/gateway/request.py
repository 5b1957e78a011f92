"""Parses an agent's HTTP request to the gateway into a `Request` for one of the model APIs."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import Json

_PASSED_ON = (
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "user-agent",
    "accept",
    "originator",
    "x-app",
)
_PASSED_ON_BY_PREFIX = ("x-codex-", "x-openai-", "x-claude-code-compaction")
_QUERIES = ("alt=sse", "beta=true")


class Refusal(Exception):
    """The gateway refuses a request. `kind` is path, model, tool, malformed or budget."""

    def __init__(self, kind: str, reason: str) -> None:
        self.kind, self.reason = kind, reason[:300]


@dataclass(frozen=True)
class Request:
    dialect: str
    target: str  # the path, with what is kept of the query
    headers: dict[str, str]  # those that are passed on
    body: Json
    model: str
    free: bool  # it only counts tokens
    streamed: bool
    thread: str  # what the headers say about the sub-agent that sent it
    compacting: bool  # the headers say that it asks for a summary of the context

    @property
    def history(self) -> list[Json]:
        return _history(self.dialect, self.body)

    @property
    def effort(self) -> str:
        return DIALECTS[self.dialect].effort(self.body)


def _history(dialect: str, body: Json) -> list[Json]:
    history = body.get(DIALECTS[dialect].HISTORY) or []
    if isinstance(history, str):
        return [{"role": "user", "content": history}]
    return history if isinstance(history, list) else [history]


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
    if not isinstance(body, dict) or not all(isinstance(entry, dict) for entry in _history(name, body)):
        raise Refusal("malformed", "the body is not a request of this API")
    kept = "&".join(part for part in _QUERIES if part in query.split("&"))
    named = {key.lower(): value for key, value in headers.items() if value.isascii()}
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
        thread=_sub_agent(named)[:100],
        compacting="x-claude-code-compaction" in named
        or '"request_kind":"compaction"' in named.get("x-codex-turn-metadata", ""),
    )


def _sub_agent(headers: Mapping[str, str]) -> str:
    """Returns the id that Codex, opencode or Claude Code gives the sub-agent that sent a request."""
    if "x-openai-subagent" in headers:
        return headers.get("thread-id") or headers.get("session_id") or "sub"
    if "x-parent-session-id" in headers:
        return headers.get("x-opencode-session-id", "")
    return headers.get("x-claude-code-agent-id", "")
