"""OpenAI Chat Completions. A stream has no usage unless the request asks for it, so the gateway does."""

import re
from collections.abc import Iterator

import orjson

from sandbox.gateway.dialects import responses
from sandbox.gateway.dialects.responses import counted, usage_of
from sandbox.gateway.dialects.shapes import (
    Call,
    Json,
    Reply,
    Said,
    Tokens,
    arguments,
    halves,
    is_remote,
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
PROVIDER_SIDE: tuple[str, ...] = (
    "web_search_options",
    "search_parameters",
    "enable_search",
    "plugins",
    "models",
    "moderation",
)


def provider_side(body: Json) -> Iterator[str]:
    for tool in tables(body.get("tools")):
        if tool.get("type") not in ("function", "custom"):
            yield f"the tool {tool.get('type')}"
    for part in nested(body.get("messages"), opaque=("tool_calls",)):
        if any(is_remote(value) for key, value in part.items() if key.endswith("_url")) or "file_id" in part:
            yield "an address that the provider would fetch"


def tools(body: Json) -> list[str]:
    return [
        string(table(tool.get("function") or tool.get("custom")).get("name"))
        for tool in tables(body.get("tools"))
    ]


def said(entry: Json) -> Iterator[Said]:
    role = string(entry.get("role"))
    yield Said(
        "system" if role == "developer" else role,
        text_of(entry.get("content")),
        string(entry.get("tool_call_id")),
    )


def read(events: list[Json]) -> Reply:
    reply = Reply()
    calls: dict[int, Call] = {}
    for event in events:
        if error := event.get("error"):
            reply.error = string(table(error).get("type")) or "error"
            reply.error_is_the_agents = reply.error == "invalid_request_error"
        reply.tokens = (
            counted(table(event.get("usage")), "prompt_tokens", "completion_tokens") or reply.tokens
        )
        for choice in tables(event.get("choices"))[:1]:
            message = table(choice.get("delta") or choice.get("message"))
            reply.complete |= bool(choice.get("finish_reason")) or "message" in choice
            reply.text += string(message.get("content") or message.get("refusal"))
            reply.reasoning += string(message.get("reasoning_content") or message.get("reasoning"))
            for position, part in enumerate(tables(message.get("tool_calls"))):
                call, function = (
                    calls.setdefault(number(part.get("index", position)), Call("", "", "")),
                    table(part.get("function")),
                )
                call.id, call.name = (
                    call.id or string(part.get("id")),
                    call.name or string(function.get("name")),
                )
                call.arguments += string(function.get("arguments"))
    reply.calls = [Call(call.id, call.name, arguments(call.arguments)) for call in calls.values()]
    return reply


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
    usage = {"usage": usage_of(tokens, "prompt_tokens", "completion_tokens")}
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
