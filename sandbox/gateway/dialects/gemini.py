"""The Gemini generateContent API format. Its output count omits thoughts. Keys may be snake_case too."""

import re
from collections.abc import Iterator
from urllib.parse import quote

import orjson

from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import (
    Call,
    HistoryItem,
    Json,
    Message,
    Reply,
    Tokens,
    halves,
    nested,
    number,
    string,
    table,
    tables,
)

API = Api(
    name="gemini",
    vendor="google",
    url="https://generativelanguage.googleapis.com",
    key_env="GEMINI_API_KEY",
    model_prefixes=("gemini",),
    version="/v1beta",
    url_has_version=False,
    url_env="GOOGLE_GEMINI_BASE_URL",
    auth="x-goog-api-key",
    other_key_envs=("GOOGLE_API_KEY",),
    spell_effort=str.upper,
    error=lambda status, message: {
        "error": {"code": status, "message": message, "status": "FAILED_PRECONDITION"}
    },
)
PATH = re.compile(
    r"/v1(beta|alpha)?/models/(?P<model>[^/:]+):(generateContent|streamGenerateContent|(?P<free>countTokens))"
)
HISTORY = "contents"
PROVIDER_SIDE: tuple[str, ...] = ("cachedcontent", "cached_content")
_CLIENT_SIDE = ("functionDeclarations", "function_declarations", "computerUse", "computer_use")


def provider_side(body: Json) -> Iterator[str]:
    for part in nested(body, opaque=("args", "response", "functionDeclarations", "function_declarations")):
        for tool in tables(part.get("tools")):
            yield from (f"the tool {key}" for key in tool if key not in _CLIENT_SIDE)
        if part.keys() & {
            "routingConfig",
            "routing_config",
            "modelSelectionConfig",
            "model_selection_config",
        }:
            yield "routing to another model"
        if "fileData" in part or "file_data" in part:
            yield "a file that the provider would fetch"


def tools(body: Json) -> list[str]:
    return [
        string(each.get("name"))
        for tool in tables(body.get("tools"))
        for each in tables(next(iter(tool.values()), None))
    ]


def effort(body: Json) -> str:
    config = table(body.get("generationConfig") or body.get("generation_config"))
    thinking = table(config.get("thinkingConfig") or config.get("thinking_config"))
    return string(thinking.get("thinkingLevel") or thinking.get("thinking_level")).lower()


def minimal(model: str, prompt: str, effort: str, streamed: bool, limit: int | None) -> Message:
    config: Json = {"maxOutputTokens": limit} if limit else {}
    if effort.isdecimal():
        config["thinkingConfig"] = {"thinkingBudget": int(effort)}
    elif effort:
        config["thinkingConfig"] = {"thinkingLevel": API.spell_effort(effort)}
    verb = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    body = {"contents": [{"role": "user", "parts": [{"text": prompt}]}], "generationConfig": config}
    return f"/v1beta/models/{quote(model, safe='')}:{verb}", {}, body


def has_content(event: Json) -> bool:
    candidates = tables(event.get("candidates"))
    parts = [part for each in candidates for part in tables(table(each.get("content")).get("parts"))]
    return (
        any(any(part.values()) for part in parts)
        or any(each.get("finishReason") for each in candidates)
        or bool(table(event.get("promptFeedback")).get("blockReason"))
    )


def said(entry: Json) -> Iterator[HistoryItem]:
    parts = tables(entry.get("parts"))
    if entry.get("role") == "model":
        yield HistoryItem("assistant", "".join(string(part.get("text")) for part in parts))
        return
    for part in parts:
        if result := table(part.get("functionResponse") or part.get("function_response")):
            response = table(result.get("response"))
            text = string(response.get("output") or response.get("error")) or orjson.dumps(response).decode()
            yield HistoryItem(
                "tool", text, string(result.get("id") or result.get("name")), "error" in response
            )
        elif "text" in part:
            yield HistoryItem("user", string(part["text"]))


def read(events: list[Json]) -> Reply:
    reply = Reply()
    usage: Json = {}
    for event in events:
        reply.model = string(event.get("modelVersion")) or reply.model
        if event.get("error"):
            reply.error = event
        usage = table(event.get("usageMetadata")) or usage  # each is the total so far
        reply.complete |= bool(table(event.get("promptFeedback")).get("blockReason"))
        for candidate in tables(event.get("candidates"))[:1]:
            reply.complete |= bool(candidate.get("finishReason"))
            for part in tables(table(candidate.get("content")).get("parts")):
                if call := table(part.get("functionCall")):
                    reply.calls.append(
                        Call(string(call.get("id")), string(call.get("name")), call.get("args", {}))
                    )
                elif part.get("thought"):
                    reply.reasoning += string(part.get("text"))
                else:
                    reply.text += string(part.get("text"))
    if reply.complete and usage:
        prompt, by_tools, cached, output, thoughts = (
            number(usage.get(f"{name}TokenCount"))
            for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
        )
        reply.tokens = Tokens(prompt + by_tools, cached, 0, output + thoughts, thoughts)
    return reply


def write(reply: Reply, model: str, streamed: bool) -> list[Json]:
    tokens = reply.tokens or Tokens()
    parts: list[Json] = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    parts += [{"text": part} for part in halves(reply.text)]
    parts += [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
    groups = [[part] for part in parts] if streamed else [parts]
    events: list[Json] = [
        {"candidates": [{"content": {"role": "model", "parts": group}}], "modelVersion": model}
        for group in groups
    ]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1]["usageMetadata"] = {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cached,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
    return events
