"""Extracts the system prompts, tools and settings that a run sent to its model."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, TypedDict

from episodes.records.run import Run
from episodes.transcript import printed
from episodes.workspace.live import live_folder
from sandbox.gateway.dialects import DIALECTS, Dialect
from sandbox.gateway.dialects.shapes import string, table, tables, text_of
from sandbox.gateway.records import Exchange
from sandbox.gateway.traffic import Traffic
from versions.files.objects import Json, Objects, canonical

_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_GROUPS = ("functionDeclarations", "function_declarations", "tools")  # keys under which tools are bundled


class SentTool(TypedDict):
    name: str
    description: str
    definition: Json  # as it was sent


class Sent(TypedDict):
    """What some requests had in common. They differ only in how far the conversation had come."""

    numbers: list[int]  # of those requests, from 1 in the order of arrival
    model: str
    dialect: str
    system: str
    tools: list[SentTool]
    settings: Json  # every other key of the request
    opening: list[str]  # what the first of them says as the user, before any reply


def sent_requests(objects: Objects, run: Run) -> list[Sent]:
    """Returns the requests that the gateway passed on, apart from those that only count tokens."""
    live = live_folder(objects.store, run["run"])
    with (printed.stored(objects, run) if "ended" in run else printed.growing(live))("traffic") as file:
        traffic = Traffic.read(file.read())
    passed_on = (e for e in traffic.exchanges if "keys" in e and "refusal" not in e and not e["free"])
    found: dict[bytes, Sent] = {}
    by_parts: dict[tuple[object, ...], Sent] = {}  # reading each whole history would take quadratic time
    system_parts = [
        n for n, part in enumerate(traffic.parts) if _is_system(table(part)) or "tools" in table(part)
    ]
    for number, exchange in enumerate(passed_on, 1):
        if (parts := _parts(exchange, system_parts)) not in by_parts:
            sent = _sent(traffic, exchange)
            by_parts[parts] = found.setdefault(canonical(sent | {"opening": []}), sent)
        by_parts[parts]["numbers"].append(number)
    return list(found.values())


def _parts(exchange: Exchange, system_parts: list[int]) -> tuple[object, ...]:
    """Returns a cheap key for a request: its parts, less all history but the system and tool entries."""
    held = (
        part
        for start, end in exchange.get("history", ())
        for part in system_parts[bisect_left(system_parts, start) : bisect_left(system_parts, end)]
    )
    return exchange.get("model"), exchange["dialect"], *exchange["keys"].items(), *held


def _sent(traffic: Traffic, exchange: Exchange) -> Sent:
    dialect = DIALECTS[exchange["dialect"]]
    body = traffic.request(exchange)
    history = body.pop(dialect.HISTORY)
    system = [_text(body.pop(key)) for key in _SYSTEM_KEYS if key in body]
    system += [said.text for entry in history if _is_system(entry) for said in dialect.said(entry)]
    declared = [body.pop("tools", None), *(entry.get("tools") for entry in history)]
    return {
        "numbers": [],
        "model": exchange.get("model", ""),  # the first release did not record it
        "dialect": exchange["dialect"],
        "system": "\n\n".join(filter(None, system)),
        "tools": [tool for each in declared for tool in _tools(each)],
        "settings": body,
        "opening": _opening(dialect, history),
    }


def _is_system(entry: Json) -> bool:
    return entry.get("role") in ("system", "developer")


def _text(system: Any) -> str:
    return text_of(table(system).get("parts", system))


def _tools(declared: Any) -> Iterator[SentTool]:
    for tool in tables(declared):
        if group := next((tool[key] for key in _GROUPS if key in tool), None):
            yield from _tools(group)
        else:
            inner = table(tool.get("function") or tool.get("custom")) or tool
            yield {
                "name": string(inner.get("name") or tool.get("type")),
                "description": string(inner.get("description")),
                "definition": tool,
            }


def _opening(dialect: Dialect, history: list[Json]) -> list[str]:
    everything = (said for entry in history if not _is_system(entry) for said in dialect.said(entry))
    return [said.text for said in takewhile(lambda said: said.role not in ("assistant", "tool"), everything)]
