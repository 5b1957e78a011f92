"""The OpenAI Chat Completions API format. A stream has usage only on request, so the gateway asks for it."""

import re
from collections.abc import Iterator

import orjson

from sandbox.gateway.dialects import responses
from sandbox.gateway.dialects.responses import read_usage, write_usage
from sandbox.gateway.dialects.shapes import (
    END_OF_STREAM,
    Call,
    HistoryItem,
    Json,
    Message,
    Reply,
    Tokens,
    arguments,
    charged,
    halves,
    names_an_address,
    nested,
    number,
    string,
    table,
    tables,
    text_of,
)

API = responses.API
PATH = re.compile(r"/v1/chat/completions")
HISTORY = "messages"
PROVIDER_SIDE: tuple[str, ...] = ("web_search_options", "search_parameters", "enable_search", "moderation")


def provider_side(body: Json) -> Iterator[str]:
    for tool in tables(body.get("tools")):
        untyped_function = tool.get("type") is None and tool.keys() <= {"type", "function"}  # for Mistral
        if tool.get("type") not in ("function", "custom") and not untyped_function:
            yield f"the tool {tool.get('type')}"
    for part in nested(body.get("messages"), opaque=("tool_calls",)):
        if names_an_address(part) or "file_id" in part:
            yield "an address that the provider would fetch"


def tools(body: Json) -> list[str]:
    return [
        string(table(tool.get("function") or tool.get("custom")).get("name"))
        for tool in tables(body.get("tools"))
    ]


def effort(body: Json) -> str:
    return string(body.get("reasoning_effort")).lower() or responses.effort(body)


def minimal(model: str, prompt: str, effort: str, streamed: bool, limit: int | None) -> Message:
    body: Json = {"model": model, "messages": [{"role": "user", "content": prompt}]}
    if streamed:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if effort:
        body["reasoning_effort"] = effort
    if limit:
        body["max_completion_tokens"] = limit
    return "/v1/chat/completions", {}, body


def has_content(event: Json) -> bool:
    return any(
        choice.get("finish_reason") or any(value for key, value in _message(choice).items() if key != "role")
        for choice in tables(event.get("choices"))
    )


def _message(choice: Json) -> Json:
    """Returns a choice's new part. Perplexity sends an empty `delta` beside a whole `message`."""
    delta = table(choice.get("delta"))
    return delta if delta.get("content") or "message" not in choice else table(choice["message"])


def said(entry: Json) -> Iterator[HistoryItem]:
    role = string(entry.get("role"))
    yield HistoryItem(
        "system" if role == "developer" else role,
        text_of(entry.get("content")),
        string(entry.get("tool_call_id")),
    )


def read(events: list[Json]) -> Reply:
    reply, began = Reply(), False
    calls: dict[int, Call] = {}
    for event in events:
        reply.model = string(event.get("model")) or reply.model
        reply.complete |= began and event is END_OF_STREAM  # some servers never give a finish_reason
        if event.get("error") or event.get("object") == "error":
            reply.error = event
        usage = table(event.get("usage") or table(event.get("x_groq")).get("usage"))
        if tokens := read_usage(usage, "prompt_tokens", "completion_tokens"):
            reply.tokens, reply.cost_usd = tokens, charged(usage)
        for choice in tables(event.get("choices"))[:1]:
            began |= has_content(event)
            reply.complete |= bool(choice.get("finish_reason")) or (
                began and "message" in choice and "delta" not in choice
            )
            if choice.get("error") or choice.get("finish_reason") in (
                "error",
                "insufficient_system_resource",
            ):
                reply.error = reply.error or {"error": choice.get("error") or choice["finish_reason"]}
            if (
                reply.text
                and "delta" in choice
                and "message" in choice
                and not table(choice["delta"]).get("content")
            ):
                continue  # the whole message again, after its pieces
            _add(reply, calls, _message(choice))
    reply.calls = [Call(call.id, call.name, arguments(call.arguments)) for call in calls.values()]
    return reply


def _add(reply: Reply, calls: dict[int, Call], message: Json) -> None:
    content = message.get("content") or message.get("refusal")
    reply.text += string(content)
    reply.reasoning += string(message.get("reasoning_content") or message.get("reasoning"))
    for part in tables(content):  # Mistral's reasoning models answer in parts
        reply.text += string(part.get("text"))
        reply.reasoning += text_of(part.get("thinking"))
    for position, part in enumerate(tables(message.get("tool_calls"))):
        call = calls.setdefault(number(part.get("index", position)), Call("", "", ""))
        function = table(part.get("function"))
        call.id = call.id or string(part.get("id"))
        call.name = call.name or string(function.get("name"))
        call.arguments += string(function.get("arguments"))


def write(reply: Reply, model: str, streamed: bool) -> list[Json]:
    tokens = reply.tokens or Tokens()
    calls = [
        {
            "index": n,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": orjson.dumps(call.arguments).decode()},
        }
        for n, call in enumerate(reply.calls)
    ]
    rest: Json = ({"tool_calls": calls} if calls else {}) | (
        {"reasoning_content": reply.reasoning} if reply.reasoning else {}
    )
    frame = {
        "id": f"chatcmpl-{tokens.input}",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 0,
        "model": model,
    }
    finish = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"usage": write_usage(tokens, "prompt_tokens", "completion_tokens")}
    if not streamed:
        return [
            frame
            | usage
            | {"choices": [finish | {"message": {"role": "assistant", "content": reply.text} | rest}]}
        ]
    deltas = [{"role": "assistant"}, *({"content": part} for part in halves(reply.text)), rest]
    choices = [
        *({"index": 0, "delta": delta, "finish_reason": None} for delta in deltas),
        finish | {"delta": {}},
    ]
    return [*(frame | {"choices": [choice]} for choice in choices), frame | usage | {"choices": []}]
