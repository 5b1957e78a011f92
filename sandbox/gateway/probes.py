"""Builds and sends probes: the gateway's own requests, which test whether a provider answers."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

import orjson

from sandbox.gateway import dialects, errors
from sandbox.gateway.dialects.shapes import Json, Reply, number, table
from sandbox.gateway.errors import Error
from sandbox.gateway.request import Request, parse
from sandbox.gateway.upstream import ConnectionLost, Upstream

PROMPT = "This is a test of the connection. Reply with the one word OK."
TIMEOUT_S = 60
_OUTPUT_TOKENS = 64
_MAX_RESPONSE_BYTES = 1 << 20
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MAX_OUTPUT_TOKENS = 400_000  # no harness asks for more
_SMALL_BYTES = 1024


class Result(NamedTuple):
    error: Error | None  # None if the model answered
    reply: Reply


def minimal(like: Request, effort: str, dialect: str, capped: bool = True) -> Request:
    """Returns a one-line request for the model of `like`, with none of its text, tools, headers or path.

    It streams, and asks for a summary of reasoning, if `like` does, since an account may be refused only those.
    Some servers refuse any limit on output, so without `capped` it has none, where the API allows that.
    """
    limit = _OUTPUT_TOKENS if capped else None
    path, headers, body = dialects.DIALECTS[dialect].minimal(like.model, PROMPT, effort, like.streamed, limit)
    if dialect == "responses" and table(like.body.get("reasoning")).get("summary") in (
        "auto",
        "concise",
        "detailed",
    ):
        body["reasoning"] = table(body.get("reasoning")) | {"summary": "auto"}
    return parse("POST", path, headers, orjson.dumps(body))


def shrunk(request: Request) -> Request:
    """Returns a request with the same path, headers and settings, but too small to be refused for its size."""

    def is_kept(key: str, value: object) -> bool:
        if key in _OUTPUT_LIMITS:
            return number(value) > _MAX_OUTPUT_TOKENS
        return len(orjson.dumps(value)) <= _SMALL_BYTES

    kept: Json = {key: value for key, value in request.body.items() if is_kept(key, value)}
    return replace(request, body=minimal(request, "", request.dialect).body | kept)


def is_minimal(request: Request) -> bool:
    said = dialects.DIALECTS[request.dialect].said
    return [item.text for entry in request.history for item in said(entry)] == [PROMPT]


async def send(upstream: Upstream, request: Request) -> Result:
    """Sends a probe and reads its response. A model that is still writing at the time-out has answered."""
    status, reset_s, body, problem = errors.NO_RESPONSE, 0.0, bytearray(), "it gave no content"
    try:
        async with asyncio.timeout(TIMEOUT_S), upstream.send(request) as response:
            status, reset_s = response.status, response.reset_s
            async for chunk in response.chunks:
                body += chunk
                if len(body) > _MAX_RESPONSE_BYTES:
                    break
    except ConnectionLost as lost:
        problem = str(lost)
    except TimeoutError:
        problem = f"it gave no content in {TIMEOUT_S} s"
    if status not in (errors.NO_RESPONSE, 200):
        return Result(errors.from_response(status, bytes(body), reset_s), Reply())
    dialect, events = dialects.DIALECTS[request.dialect], dialects.events(bytes(body))
    reply = dialect.read(events)
    if reply.error:
        return Result(errors.from_event(reply.error), reply)
    answered = any(map(dialect.has_content, events))
    return Result(None if answered else Error(errors.NO_RESPONSE, problem), reply)
