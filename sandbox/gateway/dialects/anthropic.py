"""The Anthropic Messages API format. Its `input_tokens` leaves out cache reads and writes."""

import re
from collections.abc import Iterator

import orjson

from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import (
    Call,
    HistoryItem,
    Json,
    Message,
    Reply,
    Tokens,
    arguments,
    charged,
    halves,
    nested,
    number,
    string,
    table,
    tables,
    text_of,
)

API = Api(
    name="anthropic",
    vendor="anthropic",
    url="https://api.anthropic.com",
    key_env="ANTHROPIC_API_KEY",
    model_prefixes=("claude",),
    version="/v1",
    url_has_version=False,
    url_env="ANTHROPIC_BASE_URL",
    auth="x-api-key",
    token_beta="oauth-2025-04-20",
)
PATH = re.compile(r"/v1/messages(?P<free>/count_tokens)?")
HISTORY = "messages"
PROVIDER_SIDE: tuple[str, ...] = ("mcp_servers", "container", "thread")
_CLIENT_SIDE = re.compile(
    r"custom|(bash|text_editor|computer|computer_toolset|browser_toolset|memory|wait)_\d+"
    r"|tool_search_tool_(bm25|regex)(_\d+)?"  # these search only the request's own list of tools
)


def provider_side(body: Json) -> Iterator[str]:
    declared = tables(body.get("tools"))
    for block in nested([body.get("messages"), body.get("system")], opaque=("input", "input_schema")):
        if block.get("type") in ("url", "file", "container_upload"):
            yield "a source that the provider would fetch"
        elif block.get("type") == "tool_definition":
            declared += tables(block.get("definition") or block)
    for tool in declared:
        if not _CLIENT_SIDE.fullmatch(kind := str(tool.get("type") or "custom")):
            yield f"the tool {kind}"


def tools(body: Json) -> list[str]:
    return [string(tool.get("name")) for tool in tables(body.get("tools"))]


def effort(body: Json) -> str:
    return string(table(body.get("output_config")).get("effort")).lower()


def minimal(model: str, prompt: str, effort: str, streamed: bool, limit: int | None) -> Message:
    body: Json = {"model": model, "messages": [{"role": "user", "content": prompt}], "stream": streamed}
    body["max_tokens"] = limit or 4096  # this API requires one
    if effort:
        body["output_config"] = {"effort": effort}
    return "/v1/messages", {"anthropic-version": "2023-06-01"}, body


def has_content(event: Json) -> bool:
    """Says whether an event shows the model at work.

    The start of a thinking block counts, as only pings may follow for minutes. So does a stop reason, as a
    model may end its turn with nothing to say.
    """
    block, delta = table(event.get("content_block")), table(event.get("delta"))
    match event.get("type"):
        case "message":
            return bool(event.get("content") or event.get("stop_reason"))
        case "content_block_start":
            return block.get("type") != "text" or bool(block.get("text"))
        case "content_block_delta":
            return any(value for key, value in delta.items() if key != "type")
        case "message_delta":
            return bool(delta.get("stop_reason"))
    return False


def said(entry: Json) -> Iterator[HistoryItem]:
    role, content = string(entry.get("role")), entry.get("content")
    if role == "assistant" or isinstance(content, str):
        yield HistoryItem(role, text_of(content))
        return
    for block in tables(content):
        if block.get("type") == "tool_result":
            yield HistoryItem(
                "tool",
                text_of(block.get("content")),
                string(block.get("tool_use_id")),
                bool(block.get("is_error")),
            )
        else:
            yield HistoryItem(role, text_of(block))


def read(events: list[Json]) -> Reply:
    reply, usage = Reply(), {}
    blocks: dict[int, Json] = {}
    for event in events:
        reply.model = string(table(event.get("message", event)).get("model")) or reply.model
        match event.get("type"):
            case "message":
                blocks = dict(enumerate(tables(event.get("content"))))
                usage, reply.complete = table(event.get("usage")), True
            case "message_start":
                usage = table(table(event.get("message")).get("usage"))
            case "content_block_start":
                blocks[number(event.get("index"))] = table(event.get("content_block"))
            case "content_block_delta":
                block, delta = blocks.setdefault(number(event.get("index")), {}), table(event.get("delta"))
                for key in delta.keys() & {"text", "thinking", "partial_json"}:
                    block[key] = string(block.get(key)) + string(delta[key])
            case "message_delta":  # its counts are totals, not increments
                usage = usage | {
                    key: count for key, count in table(event.get("usage")).items() if count is not None
                }
            case "message_stop":
                reply.complete = True
        if event.get("type") == "error" or event.get("error"):
            reply.error = event
    for block in blocks.values():
        reply.text += string(block.get("text"))
        reply.reasoning += string(block.get("thinking"))
        if block.get("type") == "tool_use":
            given = (
                arguments(string(block["partial_json"])) if block.get("partial_json") else block.get("input")
            )
            reply.calls.append(Call(string(block.get("id")), string(block.get("name")), given))
    if reply.complete and "output_tokens" in usage:
        for extra in tables(usage.get("iterations")):  # the totals leave out compaction
            if extra.get("type") == "compaction":
                usage = usage | {key: number(usage.get(key)) + n for key, n in extra.items() if number(n)}
        cached = number(usage.get("cache_read_input_tokens"))
        written = number(usage.get("cache_creation_input_tokens"))
        reply.cost_usd = charged(usage)
        reply.tokens = Tokens(
            number(usage.get("input_tokens")) + cached + written,
            cached,
            written,
            number(usage["output_tokens"]),
            number(table(usage.get("output_tokens_details")).get("thinking_tokens")),
            number(table(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        )
    reply.complete &= any(map(has_content, events))
    return reply


def write(reply: Reply, model: str, streamed: bool) -> list[Json]:
    tokens = reply.tokens or Tokens()
    usage = {
        "input_tokens": tokens.input - tokens.cached,
        "cache_read_input_tokens": tokens.cached,
        "output_tokens": tokens.output,
    }
    blocks: list[Json] = []
    if reply.reasoning:
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": "scripted"})
    blocks += [{"type": "text", "text": reply.text}]
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in reply.calls
    ]
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    message = {"id": f"msg_{tokens.input}", "type": "message", "role": "assistant", "model": model}
    if not streamed:
        return [message | stop | {"content": blocks, "usage": usage}]
    events: list[Json] = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(blocks):
        start: Json
        if block["type"] == "tool_use":
            start, kind, key = block | {"input": {}}, "input_json", "partial_json"
            whole = orjson.dumps(block["input"]).decode()
        else:
            kind = key = block["type"]
            start, whole = block | {key: ""}, block[key]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", key: part}}
            for part in halves(whole)
        ]
        events.append({"type": "content_block_stop", "index": index})
    return [
        *events,
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens.output}},
        {"type": "message_stop"},
    ]
