"""The gateway's request handler: checks a request, forwards it, streams the reply and records both."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from sandbox.gateway import dialects, errors, meter, policy
from sandbox.gateway.diagnosis import Diagnosis, presumed_fault
from sandbox.gateway.dialects.shapes import Reply, Tokens
from sandbox.gateway.errors import Error
from sandbox.gateway.notifications import Notification
from sandbox.gateway.records import Exchange, Finding, RecordedCall
from sandbox.gateway.request import Refusal, Request, parse
from sandbox.gateway.terms import Terms
from sandbox.gateway.traffic import Recorder
from sandbox.gateway.transfer import Transfer, unbounded_writes
from sandbox.gateway.upstream import Upstream, retry_after_s

MAX_REQUEST_BYTES = 32 << 20
MAX_HELD_BYTES = 128 << 20  # of all requests under way, which the runner's memory pays for
MAX_RECORDED_BYTES = 128 << 20  # of distinct content in all requests, which a transcript must hold in memory
_LINGER_S = 2  # how long to keep reading after a client hangs up, since usage comes last
# Time for a client to read what came before a stream broke. Some drop what they haven't read, and ask again where
# they would have gone on, so a replay would follow its run only by chance.
_READING_S = 1


@dataclass
class Relay:
    upstream: Upstream
    terms: Terms
    recorder: Recorder
    stop: Callable[[str], None]  # ends the jail, for `budget` or for a fatal fault
    notify: Callable[[Notification], None]
    # In the order in which they ended, without `body` or the text of `reply`.
    exchanges: list[Exchange] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    _response_ids: set[bytes] = field(default_factory=set)
    _held_bytes: int = 0

    def __post_init__(self) -> None:
        is_live = self.upstream.is_live
        self.diagnosis = Diagnosis(self.upstream, self.terms, self._record_finding) if is_live else None

    def _now(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        """Answers one request. The server cancels this when the client hangs up."""
        if incoming.method == "HEAD" or incoming.headers.get("upgrade"):  # harnesses probe at start-up
            return web.Response(status=404 if incoming.method == "HEAD" else 426)
        exchange: Exchange = {"fault": None, "status": None}
        data, transfer = bytearray(), None
        try:
            try:
                await self._receive(incoming, data)
            finally:
                exchange |= {"number": next(self._numbers), "start_ms": self._now()}
            request = self._admit(incoming, bytes(data))
            exchange |= {
                "dialect": request.dialect,
                "target": request.target,
                "free": request.free,
                "thread": request.thread,
                "compacting": request.compacting,
                "model": request.model,
            }
            transfer = Transfer(request, exchange, self._now, self._response_ids)
            return await self._forward(incoming, transfer)
        except Refusal as refusal:
            status = 402 if refusal.kind == "budget" else 400  # the two that harnesses don't retry
            exchange |= {
                "fault": meter.REFUSED,
                "refusal": refusal.kind,
                "reason": refusal.reason,
                "status": status,
            }
            exchange["refused_body"] = data[:4096].decode(errors="replace")
            if refusal.kind == "budget" or self.terms.budget.flooded:
                self.stop("budget")
            return self._error(status, f"Coldbench refused this request: {refusal.reason}", retry=False)
        except (asyncio.CancelledError, ConnectionError):
            exchange["fault"] = meter.DROPPED
            raise
        finally:
            self._held_bytes -= len(data)
            self._record(exchange, transfer)

    async def _receive(self, incoming: web.BaseRequest, data: bytearray) -> None:
        try:
            async for chunk in incoming.content.iter_any():
                data += chunk
                self._held_bytes += len(chunk)
                if len(data) > MAX_REQUEST_BYTES or self._held_bytes > MAX_HELD_BYTES:
                    raise Refusal("malformed", f"requests are limited to {MAX_REQUEST_BYTES >> 20} MiB")
        except web.RequestPayloadError:
            raise Refusal("malformed", "the body can't be decoded") from None

    def _admit(self, incoming: web.BaseRequest, data: bytes) -> Request:
        """Returns the request, or raises Refusal."""
        request = parse(incoming.method, incoming.raw_path, incoming.headers, data, self.terms.api)
        policy.check(request, self.terms.model, *self.terms.prices)
        earlier = request.body.get("previous_response_id")
        if earlier and str(earlier).encode() not in self._response_ids:
            raise Refusal("tool", "`previous_response_id` must name a response of this attempt")
        if self.recorder.part_bytes > MAX_RECORDED_BYTES:
            raise Refusal("budget", f"its requests have held more than {MAX_RECORDED_BYTES >> 20} MiB")
        self.terms.budget.admit(request.free)
        return request

    def _error(self, status: int, message: str, retry: bool) -> web.Response:
        body = dialects.error(self.terms.api, status, message)
        headers = {"x-should-retry": str(retry).lower()}
        return web.Response(status=status, body=body, content_type="application/json", headers=headers)

    async def _forward(self, incoming: web.BaseRequest, transfer: Transfer) -> web.StreamResponse:
        hide_usage = policy.ask_for_usage(transfer.request)
        forwarding = asyncio.create_task(transfer.run(self.upstream, incoming, hide_usage))
        try:
            with unbounded_writes(incoming):
                await asyncio.shield(forwarding)
        except asyncio.CancelledError:
            transfer.hang_up()
            await asyncio.wait([forwarding], timeout=_LINGER_S)
            raise
        finally:
            forwarding.cancel()
        if transfer.broken and not transfer.outgoing.prepared:
            return self._error(502, f"the provider can't be reached: {transfer.broken}", retry=True)
        # The client must see a broken stream, not a short one.
        if transfer.broken and (transport := incoming.transport):
            await asyncio.sleep(_READING_S if transfer.body else 0)
            transport.close()
        return transfer.outgoing

    def _record(self, exchange: Exchange, transfer: Transfer | None) -> None:
        exchange["end_ms"] = self._now()
        error = None
        if transfer:
            exchange |= {"body": transfer.body.decode(errors="replace"), "broken": bool(transfer.broken)}
            error = self._classify(exchange, transfer)
            for decoded in ("reason", "reply", "served_model"):  # a secret may have come in pieces
                if decoded in exchange:
                    exchange[decoded] = self.upstream.secrets.redact(exchange[decoded])
            if "replayed_usd" in exchange:
                exchange["cost_usd"] = 0
            else:
                self.notify(_notification(exchange, transfer, error))
        self.terms.budget.settle(exchange)
        self.recorder.write(exchange, transfer.request if transfer and not exchange["free"] else None)
        exchange.pop("body", None)
        if "reply" in exchange:
            exchange["reply"] = {"text": "", "reasoning": "", "calls": []}
        self.exchanges.append(exchange)
        if self.diagnosis and transfer and not exchange["free"] and "replayed_usd" not in exchange:
            if error:
                self.diagnosis.note_error(exchange, transfer.request, error)
            elif exchange["fault"] in (None, meter.DROPPED) and "content_ms" in exchange:
                self.diagnosis.note_answer(transfer.request)

    def _record_finding(self, finding: Finding) -> None:
        self.recorder.append(finding)
        self.notify(Notification(spent_usd=sum(probe["cost_usd"] or 0 for probe in finding["probes"])))
        if finding["fault"] in meter.FATAL:
            self.stop("provider")

    def _classify(self, exchange: Exchange, transfer: Transfer) -> Error | None:
        """Meters a response and sets its presumed fault. Returns its error, if there is one to test.

        A failure after the agent hung up is not the provider's.
        """
        request, status, body = transfer.request, exchange["status"], bytes(transfer.body)
        if request.free:  # harnesses do without a count of tokens
            exchange["fault"] = None
            return None
        error, reply, dialect = None, Reply(), dialects.DIALECTS[request.dialect]
        if status in (None, 200) and not (status is None and transfer.broken):
            reply = dialect.read(dialects.events(body))
            self._meter(exchange, request, reply)
        if reply.error and (
            transfer.hung_up_at is None or dialect.read(dialects.events(body[: transfer.hung_up_at])).error
        ):
            error = errors.from_event(reply.error)
            exchange["reason"] = f"ended its reply with an error: {error.words}"
        elif status is not None and status != 200 and transfer.answered:
            error = errors.from_response(status, body, transfer.reset_s)
            exchange["reason"] = f"answered {status}: {error.words}".rstrip(": ")
        elif reply.complete and _was_never_read(reply):
            exchange |= {
                "fault": meter.PROVIDER,
                "reason": "sent an empty reply, and counted no token of the request",
            }
        elif reply.complete and not reply.error:
            exchange["fault"] = None
        elif transfer.hung_up_at is not None and not _is_html(body[: transfer.hung_up_at]):
            exchange["fault"] = meter.DROPPED
        else:
            exchange |= {"fault": meter.PROVIDER, "reason": _why_incomplete(transfer)}
            error = Error(errors.NO_RESPONSE, transfer.broken) if status is None else None
        if error:
            exchange["fault"] = presumed_fault(error)
        return error

    def _meter(self, exchange: Exchange, request: Request, reply: Reply) -> None:
        calls = [RecordedCall(id=call.id, name=call.name, arguments=call.arguments) for call in reply.calls]
        exchange["reply"] = {"text": reply.text, "reasoning": reply.reasoning, "calls": calls}
        if reply.commentary:
            exchange["reply"]["commentary"] = reply.commentary
        exchange["tokens"] = reply.tokens.counts() if reply.tokens else None
        pricing = self.terms.prices[request.model]
        exchange["cost_usd"] = pricing.cost(reply.tokens, reply.cost_usd) if reply.tokens else None
        if reply.model:
            exchange["served_model"] = reply.model[:200]


def _was_never_read(reply: Reply) -> bool:
    """A model may have nothing to say, but the provider then still counts the tokens that it read."""
    return reply.tokens == Tokens() and not (reply.text or reply.reasoning or reply.calls or reply.commentary)


def _is_html(body: bytes) -> bool:
    return body.lstrip().startswith(b"<")


def _why_incomplete(transfer: Transfer) -> str:
    if transfer.broken:
        return f"{'broke off' if transfer.answered else 'could not be reached'}: {transfer.broken}"
    if _is_html(bytes(transfer.body[:4096])):
        return "answered with an HTML page, as a proxy sends"
    return "cut its reply short" if "content_ms" in transfer.exchange else "ended its reply with no content"


def _notification(exchange: Exchange, transfer: Transfer, error: Error | None) -> Notification:
    failed = exchange["fault"] == meter.PROVIDER
    return Notification(
        spent_usd=exchange.get("cost_usd") or 0,
        served=int(exchange["fault"] is None and not exchange["free"]),
        throttled=int(failed and exchange["status"] == 429),
        retry_after_s=max(retry_after_s(transfer.headers), error.retry_delay_s if error else 0)
        if failed
        else 0,
    )
