"""The types that all model API formats are read into (`Reply`, `Call`, `Tokens`), and safe JSON accessors.

Neither the agent nor the provider is trusted, so the accessors accept any JSON.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from sandbox.gateway.records import TokenCounts

type Json = dict[str, Any]
type Message = tuple[str, dict[str, str], Json]  # an HTTP request's path, headers and body


@dataclass
class Tokens:
    input: int = 0  # cached ones included
    cached: int = 0
    cache_write: int = 0
    output: int = 0  # reasoning included
    reasoning: int = 0
    cache_write_1h: int = 0  # the part of cache_write that is kept, and priced, for an hour

    def counts(self) -> TokenCounts:
        return {
            "input": self.input,
            "cached": self.cached,
            "cache_write": self.cache_write,
            "output": self.output,
            "reasoning": self.reasoning,
            "cache_write_1h": self.cache_write_1h,
        }


@dataclass
class Call:
    id: str
    name: str
    arguments: Any


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens | None = None
    complete: bool = False
    commentary: str = ""  # what the model said on the way, where it marks that apart from its answer
    model: str = ""  # that the provider says it served
    cost_usd: float | None = None  # that the provider says it charged
    error: Json | None = None  # the event that reported one, inside a response that began well


END_OF_STREAM: Json = {"data": "[DONE]"}  # stands for that line among a stream's events


class HistoryItem(NamedTuple):
    """One message or tool result in a request's history."""

    role: str  # user, assistant, system, or tool for a call's result
    text: str
    call: str = ""
    failed: bool = False


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def number(value: Any) -> int:
    return value if isinstance(value, int) and 0 <= value < 1 << 40 else 0


def charged(usage: Json) -> float | None:
    """Returns the dollars that a reseller such as OpenRouter reports beside the tokens."""
    costs: list[Any] = [table(usage.get("cost")).get("total_cost", usage.get("cost"))]
    if usage.get("is_byok"):  # with the user's own key, `cost` is only the reseller's fee
        costs.append(table(usage.get("cost_details")).get("upstream_inference_cost"))
    return (
        float(sum(costs)) if all(type(cost) in (int, float) and 0 <= cost < 1e6 for cost in costs) else None
    )


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(string(part.get("text")) or f"[{part.get('type', 'data')}]" for part in tables(content))


def arguments(text: str) -> Any:
    try:
        return orjson.loads(text or "{}")
    except orjson.JSONDecodeError:
        return text


def nested(value: Any, opaque: tuple[str, ...]) -> Iterator[Json]:
    """Yields every table below a value, except under keys that hold a tool's own data."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            yield item
            waiting += [
                inner for key, inner in item.items() if type(inner) in (dict, list) and key not in opaque
            ]
        elif isinstance(item, list):
            waiting += item


def is_remote(url: Any) -> bool:
    url = url.get("url") if isinstance(url, dict) else url
    return url is not None and not string(url).startswith("data:")


def strings_in(value: Any) -> Iterator[str]:
    """Yields every text below a value, apart from keys."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item


def halves(text: str) -> list[str]:
    """Cuts a text in two, so that readers of scripted streams meet text that arrives in pieces."""
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def names_an_address(part: Json) -> bool:
    """Says whether part of a message gives an address in place of its data."""
    in_place_of_data = re.match(
        r"\s*(?!data:)[a-z][a-z0-9+.-]*:", string(part.get("file_data")), re.IGNORECASE
    )
    return bool(in_place_of_data) or any(
        is_remote(value) for key, value in part.items() if key.endswith("_url")
    )
