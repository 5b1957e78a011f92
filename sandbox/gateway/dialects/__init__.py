"""The model APIs that the gateway speaks. Each dialect module reads and writes one API's format."""

import re
from collections.abc import Iterator
from typing import Any, Protocol

import orjson

from sandbox.gateway.dialects import anthropic, chat, gemini, responses
from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import END_OF_STREAM, HistoryItem, Json, Message, Reply, tables


class Dialect(Protocol):
    API: Api
    PATH: re.Pattern[str]  # with the groups `model` where the path names one, and `free` for counting tokens
    HISTORY: str  # the key that holds the conversation
    PROVIDER_SIDE: tuple[str, ...]  # keys that make the provider run a tool or choose another model

    def provider_side(self, body: Json) -> Iterator[str]:
        """Yields the tools and addresses in a request that the provider itself would run or fetch."""

    def tools(self, body: Json) -> list[str]: ...

    def effort(self, body: Json) -> str:
        """Returns the effort that a request asks for, in lower case, or "" if it names none."""

    def minimal(self, model: str, prompt: str, effort: str, streamed: bool, limit: int | None) -> Message:
        """Returns the plainest request that this API takes. `limit` is on its output tokens."""

    def said(self, entry: Json) -> Iterator[HistoryItem]: ...

    def has_content(self, event: Json) -> bool:
        """Says whether an event shows the model at work, unlike a keep-alive or the opening of a stream."""

    def read(self, events: list[Json]) -> Reply:
        """Reads a response from its events. One that wasn't streamed is a single event."""

    def write(self, reply: Reply, model: str, streamed: bool) -> list[Json]: ...


DIALECTS: dict[str, Dialect] = {
    "anthropic": anthropic,
    "responses": responses,
    "chat": chat,
    "gemini": gemini,
}

APIS: dict[str, Api] = {dialect.API.name: dialect.API for dialect in DIALECTS.values()}


def events(body: bytes) -> list[Json]:
    """Returns the JSON in a response, whether it is one document, a list of them, or server-sent events."""
    if body.lstrip()[:1] in (b"{", b"["):
        return tables(_loads(body))
    found = []
    for block in body.replace(b"\r\n", b"\n").split(b"\n\n"):
        lines = (line.partition(b":") for line in block.split(b"\n"))
        data = b"\n".join(value for name, _, value in lines if name in (b"data", b"error"))
        # Gemini may end a stream with an error that is bare JSON.
        found += [END_OF_STREAM] if data.strip() == b"[DONE]" else tables(_loads(data or block))
    return found


def _loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None


def error(api: Api, status: int, message: str) -> bytes:
    return orjson.dumps(api.error(status, message))
