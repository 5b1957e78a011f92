"""Serves an earlier attempt's replies again, for a replay.

Requests never match byte for byte, as harnesses put dates in their prompts and times in tool results, and
sub-agents race. So each request gets the unused reply whose request stood at the most similar place.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import takewhile

from sandbox.gateway import dialects, meter
from sandbox.gateway.dialects.shapes import Json
from sandbox.gateway.records import Exchange
from sandbox.gateway.request import Request
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import Dead, Response, whole


def steady(text: str) -> str:
    """Returns text without the numbers and ids that differ from one run to the next."""
    return re.sub(r"[0-9a-f-]*\d[0-9a-f.-]*", "0", text)


def _place(
    dialect: str, thread: str, model: str | None, compacting: bool, history: Iterable[Json]
) -> tuple[object, ...]:
    """Returns the traits by which a request is matched to a recorded one, from the most telling to the least."""
    said = [said for entry in history for said in dialects.DIALECTS[dialect].said(entry)]
    opening = "".join(s.text for s in takewhile(lambda s: s.role != "assistant", said))
    replies = [s.text for s in said if s.role == "assistant"]
    return (
        model,
        compacting,
        bool(thread),
        len(replies),
        steady(opening),
        opening,
        replies[-1:],
        [s.call for s in said if s.call][-1:],
    )


def _recorded_place(traffic: Traffic, exchange: Exchange) -> tuple[object, ...]:
    model, compacting = (
        exchange.get("model"),
        exchange.get("compacting", False),
    )  # the first release had neither
    return _place(exchange["dialect"], exchange["thread"], model, compacting, traffic.history(exchange))


class Recorded:
    def __init__(self, traffic: Traffic, exhausted: Callable[[], None]) -> None:
        self._exhausted = exhausted
        self.unused = [
            (exchange, _recorded_place(traffic, exchange))
            for exchange in traffic.exchanges
            if exchange["fault"]
            in (None, meter.REJECTED)  # waiting out the provider's failures again tells nothing
        ]

    async def close(self) -> None:
        pass

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        place = _place(request.dialect, request.thread, request.model, request.compacting, request.history)
        fitting = [pair for pair in self.unused if pair[0]["target"] == request.target]
        if not fitting:
            if not request.free:
                self._exhausted()
            raise Dead("the recording has no further reply")
        best = max(
            fitting, key=lambda pair: [ours == theirs for ours, theirs in zip(place, pair[1], strict=True)]
        )
        self.unused.remove(best)
        exchange = best[0]
        headers = {"content-type": exchange.get("content_type", "application/json")}
        yield Response(exchange["status"] or 502, headers, whole(exchange["body"].encode()))
