"""Streams one response from the provider to the agent, keeping a copy and the timings."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping

from aiohttp import web

from sandbox.gateway import dialects
from sandbox.gateway.dialects.shapes import Json
from sandbox.gateway.records import Exchange
from sandbox.gateway.request import Request
from sandbox.gateway.upstream import RETRY_HEADERS, ConnectionLost, Response, Upstream

MAX_RESPONSE_BYTES = 64 << 20


@contextlib.contextmanager
def unbounded_writes(incoming: web.BaseRequest) -> Iterator[None]:
    """Buffers what the agent has yet to read, so that a slow reader can't make the provider look broken.

    Afterwards the connection takes no further request until the agent has caught up.
    """
    if transport := incoming.transport:
        transport.set_write_buffer_limits(high=2 * MAX_RESPONSE_BYTES)
    try:
        yield
    finally:
        if transport and not transport.is_closing():
            transport.set_write_buffer_limits()


class Transfer:
    def __init__(
        self, request: Request, exchange: Exchange, now: Callable[[], int], response_ids: set[bytes]
    ) -> None:
        self.request, self.exchange = request, exchange
        self.outgoing = web.StreamResponse()
        self.headers: Mapping[str, str] = {}
        self.reset_s = 0.0  # see `Response`
        self.body = bytearray()
        self.broken = ""  # why the connection to the provider failed, if it did while the agent was listening
        self.hung_up_at: int | None = None  # how much of the body had come when the agent hung up
        self.answered = False  # whether the status came while the agent was listening
        self._now, self._response_ids = now, response_ids
        self._examined = 0  # bytes of the body in which no content was found

    def hang_up(self) -> None:
        if self.hung_up_at is None:
            self.hung_up_at, self.exchange["hung_up_ms"] = len(self.body), self._now()

    async def run(self, upstream: Upstream, incoming: web.BaseRequest, hide_usage: bool) -> None:
        """Sends the request and relays the response. If the agent hangs up, it reads on until cancelled."""
        try:
            async with upstream.send(self.request) as response:
                self._begin(response)
                chunks = self._recorded_chunks(response)
                with contextlib.suppress(ConnectionError):
                    await self.outgoing.prepare(incoming)
                    async for chunk in (
                        _without_usage(chunks) if hide_usage and response.status == 200 else chunks
                    ):
                        if chunk:
                            await self.outgoing.write(chunk)
                    return
                self.hang_up()
                async for _ in chunks:
                    pass
        except ConnectionLost as error:
            self.broken = str(error) if self.hung_up_at is None else ""

    def _begin(self, response: Response) -> None:
        self.headers, self.answered = response.headers, self.hung_up_at is None
        self.exchange["status"], self.exchange["first_byte_ms"] = response.status, self._now()
        self.exchange["content_type"] = response.headers.get("content-type", "application/json")
        self.reset_s = response.reset_s
        if earlier := response.replays:
            self.exchange["replayed_usd"] = earlier.get("replayed_usd", earlier.get("cost_usd") or 0)
        if retry := {name: response.headers[name] for name in RETRY_HEADERS if name in response.headers}:
            self.exchange["retry_headers"] = retry
        self.outgoing = web.StreamResponse(status=response.status, headers=response.headers)

    async def _recorded_chunks(self, response: Response) -> AsyncIterator[bytes]:
        async for chunk in response.chunks:
            self.body += chunk
            if len(self.body) - len(chunk) < 4096:  # before the client sees it, as it may ask again at once
                self._response_ids.update(re.findall(rb'"id": ?"([^"]+)"', bytes(self.body[:4096])))
            if len(self.body) > MAX_RESPONSE_BYTES:
                raise ConnectionLost("its response had no end")
            if "content_ms" not in self.exchange and self.hung_up_at is None and self._has_content():
                self.exchange["content_ms"] = self._now()
            yield chunk

    def _has_content(self) -> bool:
        """Looks at the events that have become whole since the last call."""
        rest = bytes(self.body[self._examined :])
        # A whole JSON document is only sent once the model is done.
        if rest.lstrip()[:1] in (b"{", b"[") and not self._examined:
            return True
        whole = max(rest.rfind(b"\n\n"), rest.rfind(b"\r\n\r\n"), 0)
        if rest[:whole].strip():
            self._examined += whole
        return any(map(dialects.DIALECTS[self.request.dialect].has_content, dialects.events(rest[:whole])))


async def _without_usage(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Drops the event with usage and no choices, on which a client that didn't ask for it may trip."""
    rest = b""
    async for chunk in chunks:
        rest += chunk
        while end := re.search(rb"\r?\n\r?\n", rest):
            block, rest = rest[: end.end()], rest[end.end() :]
            if not any(map(_is_only_usage, dialects.events(block))):
                yield block
    yield rest


def _is_only_usage(event: Json) -> bool:
    return bool(event.get("usage")) and not event.get("choices") and not event.get("error")
