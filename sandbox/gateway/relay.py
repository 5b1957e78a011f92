"""Handles one attempt's requests: check, pass on, stream back, meter, record."""

import asyncio
import contextlib
import itertools
import re
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from aiohttp import web

from sandbox.gateway import dialects, meter, policy
from sandbox.gateway.records import Exchange, RecordedReply
from sandbox.gateway.request import Refusal, Request, parse
from sandbox.gateway.traffic import Recorder
from sandbox.gateway.upstream import Dead, Response, Upstream

MAX_REQUEST_BYTES = 32 << 20
MAX_RESPONSE_BYTES = 64 << 20
MAX_HELD_BYTES = 128 << 20  # of all requests under way, which the runner's memory pays for
MAX_RECORDED_BYTES = 128 << 20  # of distinct content in all requests, which a transcript must hold in memory
_LINGER_S = 2  # after a client hangs up, since usage comes last
MAX_UNMETERED = 2000  # refused, failed and token-counting requests, after which an agent is flooding


@dataclass(frozen=True)
class Budget:
    requests: int
    tokens: int | None = None
    cost_usd: float | None = None


@dataclass
class Relay:
    upstream: Upstream
    pricing: meter.Pricing
    budget: Budget
    recorder: Recorder
    stop: Callable[[str], None]  # ends the jail, for `budget` or `key`
    spent: Callable[[float], None]
    exchanges: list[Exchange] = field(
        default_factory=list
    )  # without their bodies, in the order in which they ended
    started: float = field(default_factory=time.monotonic)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    _response_ids: set[bytes] = field(default_factory=set)
    _requests: int = 0
    _tokens: int = 0
    _cost: float = 0
    _held: int = 0

    def _now(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if incoming.method == "HEAD" or incoming.headers.get(
            "upgrade"
        ):  # probes that harnesses make at start-up
            return web.Response(status=404 if incoming.method == "HEAD" else 426)
        exchange: Exchange = {
            "number": next(self._numbers),
            "start_ms": self._now(),
            "fault": None,
            "status": None,
        }
        data, body, request = bytearray(), bytearray(), None
        try:
            await self._receive(incoming, data)
            parsed = parse(
                incoming.method, incoming.raw_path, incoming.headers, bytes(data), self.pricing.api
            )
            policy.check(parsed, self.pricing.model)
            if (earlier := parsed.body.get("previous_response_id")) and not self._was_served(earlier):
                raise Refusal("tool", "`previous_response_id` must name a response of this attempt")
            self._admit(parsed, exchange)
            request = parsed
            exchange |= {
                "dialect": parsed.dialect,
                "target": parsed.target,
                "free": parsed.free,
                "thread": parsed.thread,
                "compacting": parsed.compacting,
                "model": parsed.model,
            }
            return await self._pass_on(incoming, request, exchange, body)
        except Refusal as refusal:
            status = 402 if refusal.kind == "budget" else 400  # the two that harnesses don't retry
            exchange |= {
                "fault": meter.REFUSED,
                "refusal": refusal.kind,
                "reason": refusal.reason,
                "status": status,
            }
            exchange["refused_body"] = data[:4096].decode(errors="replace")
            if refusal.kind == "budget" or exchange["number"] > self._requests + MAX_UNMETERED:
                self.stop("budget")
            return self._error(status, f"Coldbench refused this request: {refusal.reason}", retry=False)
        except (asyncio.CancelledError, ConnectionError):
            exchange["fault"] = meter.DROPPED
            raise
        finally:
            self._held -= len(data)
            self._record(exchange, request, bytes(body))

    async def _receive(self, incoming: web.BaseRequest, data: bytearray) -> None:
        try:
            async for chunk in incoming.content.iter_any():
                data += chunk
                self._held += len(chunk)
                if len(data) > MAX_REQUEST_BYTES or self._held > MAX_HELD_BYTES:
                    raise Refusal("malformed", f"requests are limited to {MAX_REQUEST_BYTES >> 20} MiB")
        except web.RequestPayloadError:
            raise Refusal("malformed", "the body can't be decoded") from None

    def _admit(self, request: Request, exchange: Exchange) -> None:
        budget = self.budget
        if exchange["number"] > self._requests + MAX_UNMETERED and not self._failing:
            raise Refusal("budget", f"more than {MAX_UNMETERED} requests went unanswered")
        if self.recorder.part_bytes > MAX_RECORDED_BYTES:
            raise Refusal("budget", f"its requests have held more than {MAX_RECORDED_BYTES >> 20} MiB")
        if request.free:
            return
        for name, used, limit in (
            ("requests", self._requests, budget.requests),
            ("tokens", self._tokens, budget.tokens),
            ("cost_usd", self._cost, budget.cost_usd),
        ):
            if limit is not None and used >= limit:
                raise Refusal("budget", f"the limit `{name}` of {limit} is used up")
        self._requests += 1

    def _was_served(self, response_id: object) -> bool:
        return isinstance(response_id, str) and response_id.encode() in self._response_ids

    @property
    def _failing(self) -> bool:
        return bool(self.exchanges) and self.exchanges[-1]["fault"] == meter.PROVIDER

    def _error(self, status: int, message: str, retry: bool) -> web.Response:
        body, headers = (
            dialects.error(self.pricing.api, status, message),
            {"x-should-retry": str(retry).lower()},
        )
        return web.Response(status=status, body=body, content_type="application/json", headers=headers)

    async def _pass_on(
        self, incoming: web.BaseRequest, request: Request, exchange: Exchange, body: bytearray
    ) -> web.StreamResponse:
        unasked_usage = policy.ask_for_usage(request)
        outgoing = web.StreamResponse()
        try:
            async with self.upstream.send(request) as response:
                exchange |= {"status": response.status, "first_byte_ms": self._now()}
                exchange["content_type"] = response.headers.get("content-type", "application/json")
                outgoing = web.StreamResponse(status=response.status, headers=response.headers)
                chunks = _kept(response, body, self._response_ids)
                unwanted = unasked_usage and response.status == 200
                await _deliver(_without_usage(chunks) if unwanted else chunks, incoming, outgoing)
        except Dead as dead:
            exchange |= {"fault": meter.PROVIDER, "reason": f"the connection failed ({dead})"}
            if not outgoing.prepared:
                return self._error(502, f"the provider can't be reached ({dead})", retry=True)
            if incoming.transport:  # the client must see a broken stream, not a short one
                incoming.transport.close()
        return outgoing

    def _record(self, exchange: Exchange, request: Request | None, body: bytes) -> None:
        exchange["end_ms"] = self._now()
        if request:
            exchange["body"] = body.decode(errors="replace")
            self._judge(exchange, request, body)
            if exchange["fault"] in (meter.PROVIDER, meter.KEY) and not request.free:
                self._requests -= 1  # the provider's failures don't use up the agent's requests
        self.recorder.write(exchange, None if exchange.get("free") else request)
        exchange.pop("body", None)
        exchange.pop("reply", None)
        self.exchanges.append(exchange)
        if exchange["fault"] == meter.KEY:
            self.stop("key")
        if cost := exchange.get("cost_usd"):
            self.spent(cost)

    def _judge(self, exchange: Exchange, request: Request, body: bytes) -> None:
        status = exchange["status"]
        if status == 401 or (status == 400 and b'"API_KEY_INVALID"' in body):
            exchange["fault"] = meter.KEY
        elif request.free or (status is None and exchange["fault"] == meter.PROVIDER):
            exchange["fault"] = None if request.free else meter.PROVIDER
        elif status is not None and status != 200:
            misdirected = status in (404, 405) and not any(
                e["status"] == 200 for e in self.exchanges
            )  # a wrong url or model
            own = 400 <= status < 500 and status not in (402, 403, 408, 429) and not misdirected
            exchange["fault"] = meter.REJECTED if own else meter.PROVIDER
        else:
            reply = dialects.DIALECTS[request.dialect].read(dialects.events(body))
            if reply.error:
                fault = meter.REJECTED if "invalid" in str(reply.error) else meter.PROVIDER
                exchange |= {"fault": fault, "reason": f"the stream ended in {reply.error}"}
            elif reply.complete:
                exchange["fault"] = None
            elif not exchange["fault"]:
                exchange |= {"fault": meter.PROVIDER, "reason": "the response was cut short"}
            cost = self.pricing.cost(reply.tokens) if reply.tokens else None
            said: RecordedReply = {
                "text": reply.text,
                "reasoning": reply.reasoning,
                "calls": [
                    {"id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls
                ],
            }
            if reply.commentary:
                said["commentary"] = reply.commentary
            exchange |= {
                "reply": said,
                "tokens": reply.tokens.counts() if reply.tokens else None,
                "cost_usd": cost,
            }
            self._tokens += reply.tokens.input + reply.tokens.output if reply.tokens else 0
            self._cost += cost or 0


async def _deliver(
    chunks: AsyncIterator[bytes], incoming: web.BaseRequest, outgoing: web.StreamResponse
) -> None:
    try:
        await outgoing.prepare(incoming)
        async for chunk in chunks:
            if chunk:
                await outgoing.write(chunk)
    except ConnectionError:
        with contextlib.suppress(TimeoutError, Dead):
            async with asyncio.timeout(_LINGER_S):
                async for _ in chunks:
                    pass
        raise


async def _kept(response: Response, body: bytearray, ids: set[bytes]) -> AsyncIterator[bytes]:
    async for chunk in response.chunks:
        body += chunk
        if len(body) - len(chunk) < 4096:  # before the client sees it, as it may ask again at once
            ids.update(re.findall(rb'"id": ?"([^"]+)"', bytes(body[:4096])))
        if len(body) > MAX_RESPONSE_BYTES:
            raise Dead("an endless response")
        yield chunk


async def _without_usage(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Drops the event with usage and no choices, on which a client that didn't ask for it may trip."""
    rest = b""
    async for chunk in chunks:
        *blocks, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
        for block in blocks:
            if not any(event.get("usage") and not event.get("choices") for event in dialects.events(block)):
                yield block + b"\n\n"
    yield rest
