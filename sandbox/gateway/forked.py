"""Serves the first turns of an earlier attempt, and then passes requests on to another model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypedDict
from urllib.parse import quote

from sandbox.gateway.records import Exchange
from sandbox.gateway.replayed import Recorded
from sandbox.gateway.request import Request
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import Response, Upstream

_SAME_POINT = 4  # traits that put two requests at one point of a conversation; see `replayed._traits`


class Prefix(TypedDict):
    """The part of a recording to serve."""

    turns: list[int]  # the numbers of its exchanges that are turns; it ends with the last of them
    model: str  # the recorded agent's own
    model_ms: int  # how long that agent waited for its model in this part
    goes_on: bool  # with the agent's provider; otherwise a scripted model says that it is done


class Forked:
    is_live = True

    def __init__(self, traffic: Traffic, prefix: Prefix, model: str, then: Upstream) -> None:
        """`model` is the one that the agent asks for now."""
        self.secrets = then.secrets
        self._then, self._turns = then, set(prefix["turns"])
        kept = (each for each in traffic.exchanges if each["number"] <= max(self._turns, default=-1))
        renamed = [_as_asked_of(each, prefix["model"], model) for each in kept]
        self._recorded = Recorded(Traffic(renamed, traffic.parts), exhausted=lambda: None)

    async def close(self) -> None:
        await self._then.close()

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        is_past = self._turns <= self._recorded.served
        if not is_past and (exchange := self._recorded.best_fit(request, _SAME_POINT)):
            async with self._recorded.serve(exchange) as response:
                yield replace(response, replays=exchange)
        else:
            async with self._then.send(request) as response:
                yield response


def _as_asked_of(exchange: Exchange, was: str, model: str) -> Exchange:
    if exchange.get("model") != was:
        return exchange
    target = exchange["target"].replace(f"/{quote(was, safe='')}:", f"/{quote(model, safe='')}:")
    return exchange | {"model": model, "target": target}
