"""Stands in for the provider in `runner replay`, by serving an earlier attempt's recorded replies.

Requests never match byte for byte, as harnesses put dates in their prompts and times in tool results, and
sub-agents race. So each request gets the unused reply from the most similar point in the conversation. A
request that got no reply and wasn't retried gets none this time either, or it would take another's.

Failures are served again too, with the headers that made the harness retry or give up, since what a harness does
next depends on them.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import takewhile

from sandbox.gateway import dialects, meter
from sandbox.gateway.dialects.shapes import Json
from sandbox.gateway.errors import without_numbers
from sandbox.gateway.records import Exchange
from sandbox.gateway.request import Request
from sandbox.gateway.secrecy import Secrets
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import ConnectionLost, Response

_MIN_SHARED_TRAITS = 5  # how many leading traits a request must share with an unanswered one to match it
_SLACK_S = 5  # how much slower than the original a replay may be


def _traits(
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
        without_numbers(opening),
        opening,
        replies[-1:],
        [s.call for s in said if s.call][-1:],
    )


def _traits_of(traffic: Traffic, exchange: Exchange) -> tuple[object, ...]:
    # The first release recorded neither.
    model, compacting = exchange.get("model"), exchange.get("compacting", False)
    return _traits(exchange["dialect"], exchange["thread"], model, compacting, traffic.history(exchange))


def _was_left_open(exchange: Exchange) -> bool:
    unheard = exchange["fault"] is None and "hung_up_ms" in exchange and "content_ms" not in exchange
    return unheard or exchange["fault"] == meter.DROPPED


def _was_answered(exchange: Exchange) -> bool:
    return exchange["fault"] in (None, meter.REJECTED) and not _was_left_open(exchange)


def _replayable(traffic: Traffic) -> list[Exchange]:
    """Returns the exchanges that reached the provider, with those of protocols 1 and 2 brought up to date.

    Those lack `retry_headers`, without which a harness may not retry. So their failures are left out where a
    retry got past them. They also lack `broken`, which only the fixed start of their `reason` tells.
    """
    exchanges = [each for each in traffic.exchanges if "dialect" in each]
    if all("broken" in each for each in exchanges):
        return exchanges
    kept: list[Exchange] = []
    answered_later = set()
    for exchange in reversed(exchanges):
        # Other keys may change in a retry, as Codex's metadata does.
        settings = [exchange.get("keys", {}).get(key) for key in ("model", "stream")]
        asked = repr([exchange["target"], exchange["thread"], exchange.get("history"), settings])
        if _was_answered(exchange):
            answered_later.add(asked)
        if _was_answered(exchange) or asked not in answered_later:
            kept.append(exchange | {"broken": exchange.get("reason", "").startswith("broke off")})
    return kept[::-1]


class Recorded:
    is_live = False

    def __init__(
        self,
        traffic: Traffic,
        exhausted: Callable[[], None],
        on_request: Callable[[set[int]], None] = lambda served: None,
    ) -> None:
        """`on_request` is told the numbers of the exchanges served so far, before each reply."""
        self.secrets = Secrets()
        self._exhausted, self._on_request = exhausted, on_request
        self.served: set[int] = set()
        self.unused = [(each, _traits_of(traffic, each)) for each in _replayable(traffic)]

    async def close(self) -> None:
        pass

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        if not request.free:
            self._on_request(self.served)
        async with self.serve(self._take(request)) as response:
            yield response

    @asynccontextmanager
    async def serve(self, exchange: Exchange) -> AsyncIterator[Response]:
        self.unused = [pair for pair in self.unused if pair[0] is not exchange]
        self.served.add(exchange["number"])
        if _was_left_open(exchange) and "content_ms" not in exchange:
            await self._hold_open(exchange)
        if exchange["status"] is None:
            raise ConnectionLost("it could not be reached in the recording")
        headers = {"content-type": exchange.get("content_type", "application/json")}
        yield Response(exchange["status"], headers | exchange.get("retry_headers", {}), self._body(exchange))

    def _take(self, request: Request) -> Exchange:
        if exchange := self.best_fit(request):
            return exchange
        if not request.free:
            self._exhausted()
        raise ConnectionLost("the recording has no further reply")

    def best_fit(self, request: Request, shared: int = 0) -> Exchange | None:
        """Returns the unused exchange that is most like a request, of those with its first `shared` traits."""
        traits = _traits(request.dialect, request.thread, request.model, request.compacting, request.history)
        fitting = [
            (exchange, recorded)
            for exchange, recorded in self.unused
            if exchange["target"] == request.target
            and recorded[:shared] == traits[:shared]
            and (_was_answered(exchange) or recorded[:_MIN_SHARED_TRAITS] == traits[:_MIN_SHARED_TRAITS])
        ]
        if not fitting:
            return None
        return max(
            fitting, key=lambda pair: [ours == theirs for ours, theirs in zip(traits, pair[1], strict=True)]
        )[0]

    async def _body(self, exchange: Exchange) -> AsyncIterator[bytes]:
        yield exchange["body"].encode()
        if _was_left_open(exchange):
            await self._hold_open(exchange)
        if exchange["broken"]:
            raise ConnectionLost("it broke off in the recording")

    async def _hold_open(self, exchange: Exchange) -> None:
        """Waits for the agent to hang up again. If it doesn't, and no reply is left, the attempt was cut off here."""
        await asyncio.sleep((exchange["end_ms"] - exchange["start_ms"]) / 1000 + _SLACK_S)
        while any(_was_answered(other) and not other["free"] for other, _ in self.unused):
            await asyncio.sleep(_SLACK_S)
        self._exhausted()
        raise ConnectionLost("the recording has no further reply")
