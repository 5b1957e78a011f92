"""The OpenAI Responses API format. Its counts include cached and reasoning tokens."""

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
    names_an_address,
    nested,
    number,
    string,
    table,
    tables,
    text_of,
)

API = Api(
    name="openai",
    vendor="openai",
    url="https://api.openai.com/v1",
    key_env="OPENAI_API_KEY",
    model_prefixes=("gpt", "o3", "o4"),
    version="/v1",
    url_has_version=True,
    url_env="OPENAI_BASE_URL",
    auth="bearer",
)
PATH = re.compile(r"/v1/responses(/compact|(?P<free>/input_tokens))?")
HISTORY = "input"
PROVIDER_SIDE: tuple[str, ...] = ("background", "conversation", "prompt", "multi_agent", "moderation")
_CLIENT_SIDE = (
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "computer",
    "computer_use_preview",
    "tool_search",  # even when the provider runs it, it searches only the request's own list of tools
)
_OPAQUE = ("parameters", "arguments", "output_schema")

# As Mistral, DeepSeek and Together name it.
_OTHER_CACHE_KEYS = ("num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")


def _declared(body: Json) -> Iterator[Json]:
    """Yields every declared tool, including those inside `input` and inside a namespace."""
    for holder in nested({key: body.get(key) for key in ("tools", "input")}, _OPAQUE):
        for tool in tables(holder.get("tools")):
            yield from [tool] if "type" in tool else tables(tool.get("add")) + tables(tool.get("replace"))


def provider_side(body: Json) -> Iterator[str]:
    for tool in _declared(body):
        local = tool.get("type") == "shell" and table(tool.get("environment")).get("type", "local") == "local"
        if not local and tool.get("type") not in _CLIENT_SIDE:
            yield f"the tool {tool.get('type')}"
    for part in nested(body.get("input"), _OPAQUE):
        if names_an_address(part):
            yield "an address that the provider would fetch"
        elif part.get("file_id") or part.get("type") == "item_reference":
            yield "something that the provider has stored"
    if any(item.get("id") and item.keys() <= {"id", "type"} for item in tables(body.get("input"))):
        yield "something that the provider has stored"  # a reference may leave out its type
    if table(body.get("tool_choice")).get("type", "function") not in (
        *_CLIENT_SIDE,
        "allowed_tools",
        "shell",
    ):
        yield "that `tool_choice`"


def tools(body: Json) -> list[str]:
    return [string(tool.get("name") or tool.get("type")) for tool in _declared(body)]


def effort(body: Json) -> str:
    return string(table(body.get("reasoning")).get("effort")).lower()


def minimal(model: str, prompt: str, effort: str, streamed: bool, limit: int | None) -> Message:
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
    # ChatGPT's endpoint insists on `instructions` and `store`.
    body: Json = {"model": model, "instructions": "Be brief.", "input": [message], "store": False}
    body["stream"] = streamed
    if effort:
        body["reasoning"] = {"effort": effort}
    if limit:
        body["max_output_tokens"] = limit
    return "/v1/responses", {}, body


def has_content(event: Json) -> bool:
    """Says whether an event shows the model at work. A message counts only from its first text."""
    kind, item, part = string(event.get("type")), table(event.get("item")), table(event.get("part"))
    match kind:
        case "response.created" | "response.queued" | "response.in_progress":
            return False
        case "response.output_item.added" if item.get("type") == "message":
            return any(each.get("text") for each in tables(item.get("content")))
        case "response.content_part.added":
            return bool(part.get("text"))
        case "response.output_text.delta":
            return bool(event.get("delta"))
    return "output" in event or kind.startswith("response.")


def said(entry: Json) -> Iterator[HistoryItem]:
    if string(entry.get("type")).endswith("_output"):
        yield HistoryItem("tool", text_of(entry.get("output")), string(entry.get("call_id")))
    elif "content" in entry and entry.get("type") != "reasoning":
        role = string(entry.get("role")) or "user"
        yield HistoryItem("system" if role == "developer" else role, text_of(entry["content"]))


def read(events: list[Json]) -> Reply:
    reply, partial, phase = Reply(), "", None
    items: list[Json] = []
    for event in events:
        kind, response = event.get("type"), table(event.get("response", event))
        reply.model = string(response.get("model")) or reply.model
        if kind == "response.output_item.added":
            phase = table(event.get("item")).get("phase")
        elif kind == "response.output_item.done":
            items, partial = [*items, table(event.get("item"))], ""
        elif kind == "response.output_text.delta":
            partial += string(event.get("delta"))
        elif kind in ("response.failed", "response.error", "error") or response.get("error"):
            reply.error = reply.error or response
        elif kind in ("response.completed", "response.incomplete") or "output" in event:
            items, partial, reply.complete = tables(response.get("output")) or items, "", True
            usage = table(response.get("usage"))
            reply.tokens, reply.cost_usd = read_usage(usage, "input_tokens", "output_tokens"), charged(usage)
    for item in [*items, {"type": "message", "phase": phase, "content": [{"text": partial}]}]:
        _add(reply, item)
    return reply


def _add(reply: Reply, item: Json) -> None:
    if item.get("type") == "message":
        text = "".join(
            string(part.get("text") or part.get("refusal")) for part in tables(item.get("content"))
        )
        if item.get("phase") == "commentary":
            reply.commentary = "\n\n".join(filter(None, (reply.commentary, text)))
        else:
            reply.text += text
    elif item.get("type") == "reasoning":
        reply.reasoning += text_of(item.get("summary") or item.get("content"))
    elif item.get("call_id"):  # what the provider ran itself has none
        given = (
            item.get("input")
            or item.get("action")
            or item.get("operation")
            or table(item.get("arguments"))
            or arguments(string(item.get("arguments")))
        )
        name, space = string(item.get("name") or item.get("type")), string(item.get("namespace"))
        if space.startswith("mcp__"):  # Codex gives each MCP server a namespace
            name = f"{space.removesuffix('__')}__{name}"
        reply.calls.append(Call(string(item["call_id"]), name, given))


def read_usage(usage: Json, input_key: str, output_key: str) -> Tokens | None:
    """Reads a `usage` table. Chat Completions counts the same way under other names."""
    if input_key not in usage:
        return None
    inputs, outputs = table(usage.get(f"{input_key}_details")), table(usage.get(f"{output_key}_details"))
    tokens = Tokens(
        input=number(usage[input_key]),
        cached=number(inputs.get("cached_tokens"))
        or max(number(usage.get(key)) for key in _OTHER_CACHE_KEYS),
        cache_write=number(inputs.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")),
        output=number(usage.get(output_key)),
        reasoning=number(outputs.get("reasoning_tokens") or usage.get("reasoning_tokens")),
    )
    # Some servers count reasoning only in the total. Mistral does that with audio, which is input.
    if (unlisted := number(usage.get("total_tokens")) - tokens.input - tokens.output) > 0:
        if unlisted == inputs.get("audio_tokens"):
            tokens.input += unlisted
        else:
            tokens.output += unlisted
            tokens.reasoning = tokens.reasoning or unlisted
    return tokens


def write_usage(tokens: Tokens, input_key: str, output_key: str) -> Json:
    return {
        input_key: tokens.input,
        f"{input_key}_details": {"cached_tokens": tokens.cached},
        output_key: tokens.output,
        f"{output_key}_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input + tokens.output,
    }


def _message(text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content}


def write(reply: Reply, model: str, streamed: bool) -> list[Json]:
    tokens = reply.tokens or Tokens()
    items: list[Json] = []
    if reply.reasoning:
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.reasoning}]})
    if reply.commentary:
        items.append(_message(reply.commentary) | {"phase": "commentary"})
    items.append(_message(reply.text) | ({"phase": "final_answer"} if reply.commentary else {}))
    for call in reply.calls:
        space, _, name = call.name.rpartition(".")
        item: Json = {"call_id": call.id, "name": name} | ({"namespace": space} if space else {})
        if call.name == "tool_search":
            items.append(
                {
                    "type": "tool_search_call",
                    "call_id": call.id,
                    "execution": "client",
                    "arguments": call.arguments,
                }
            )
        elif isinstance(call.arguments, str):
            items.append(item | {"type": "custom_tool_call", "input": call.arguments})
        else:
            items.append(item | {"type": "function_call", "arguments": orjson.dumps(call.arguments).decode()})
    items = [item | {"id": f"item_{tokens.input}_{n}", "status": "completed"} for n, item in enumerate(items)]
    opened = {
        "id": f"resp_{tokens.input}",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "in_progress",
        "output": [],
    }
    done = opened | {
        "status": "completed",
        "output": items,
        "usage": write_usage(tokens, "input_tokens", "output_tokens"),
    }
    if not streamed:
        return [done]
    events: list[Json] = [{"type": "response.created", "response": opened}]
    for index, item in enumerate(items):
        is_text, at = item["type"] == "message", {"output_index": index}
        events.append(
            at | {"type": "response.output_item.added", "item": item | {"content": []} if is_text else item}
        )
        if is_text:
            part_added = {
                "type": "response.content_part.added",
                "part": {"type": "output_text", "text": "", "annotations": []},
            }
            events.append(at | part_added | {"item_id": item["id"], "content_index": 0})
        for part in halves(item["content"][0]["text"]) if is_text else ():
            events.append(
                at
                | {
                    "type": "response.output_text.delta",
                    "item_id": item["id"],
                    "content_index": 0,
                    "delta": part,
                }
            )
        events.append(at | {"type": "response.output_item.done", "item": item})
    return [*events, {"type": "response.completed", "response": done}]
