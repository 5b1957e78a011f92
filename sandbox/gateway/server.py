"""The gateway's HTTP server for one jail, which runs in a thread of the jail's worker.

The listening socket is made in the jail's network namespace and is served from outside it. So nothing runs in
the jail on the gateway's behalf, whatever the toolchain lacks, and no other jail or local user has a way to it.
"""

import asyncio
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Self

from aiohttp import web

from sandbox.gateway import PORT
from sandbox.gateway.notifications import Notifier
from sandbox.gateway.relay import Relay
from sandbox.gateway.terms import Terms
from sandbox.gateway.traffic import Recorder
from sandbox.gateway.upstream import Upstream
from sandbox.listening import listen_inside
from sandbox.workers import report

MAX_CONNECTIONS = 256
_LAST_USAGE_S = 0.5  # how long a reply may go on after the jail has gone, since usage comes last


async def _cancel(tasks: Collection[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Gateway:
    """One attempt's gateway. Pass `open` to `jail.run` as `on_ready`, along with `stop_fd`."""

    def __init__(self, upstream: Upstream, terms: Terms, record: Path) -> None:
        for pricing in terms.prices.values():
            pricing.load()  # before the agent's clock starts
        self.stopped_for: str | None = None
        self.stop_fd = os.eventfd(0)
        self._notifier = Notifier(lambda update: report(("news", update)))
        self.relay = Relay(upstream, terms, Recorder(record), self.stop, self._notifier.send)
        self._handlers: set[asyncio.Task[object]] = set()
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None
        self._drained = threading.Event()  # set once every request of the agent is recorded
        self._exiting = asyncio.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._loop.call_soon_threadsafe(self._exiting.set)
            self._thread.join(10)
        self._loop.close()
        os.close(self.stop_fd)
        self.relay.recorder.close()
        self._notifier.close(wait=not failure)
        if self._failure and not failure:
            raise self._failure

    def conclude(self, is_excused: Callable[[], bool]) -> None:
        """Stops serving the agent, and waits for `Diagnosis.conclude`. The exchanges are then final."""
        if not self._thread:
            return
        self._loop.call_soon_threadsafe(self._closing.set)
        while not self._drained.wait(1):
            if not self._thread.is_alive():
                return
        if diagnosis := self.relay.diagnosis:
            asyncio.run_coroutine_threadsafe(diagnosis.conclude(is_excused), self._loop).result()

    def stop(self, reason: str) -> None:
        self.stopped_for = self.stopped_for or reason
        os.eventfd_write(self.stop_fd, 1)

    def open(self, jail_pidfd: int) -> None:
        serving = self._serve(listen_inside(jail_pidfd, PORT, MAX_CONNECTIONS, "the gateway"))
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[serving], daemon=True)
        self._notifier.start()
        self.relay.started = time.monotonic()
        self._thread.start()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            return await self.relay.handle(incoming)
        except ConnectionError:
            return web.Response(status=499)
        except OSError as error:  # such as a full disk: the host's fault, so the attempt must not be scored
            self._failure = error
            self.stop("host")
            raise
        finally:
            self._handlers.discard(handler)

    async def _serve(self, listener: socket.socket) -> None:
        quiet = logging.getLogger("coldbench.gateway")  # what an agent sends must not reach the terminal
        quiet.disabled = True
        server = web.Server(self._handle, access_log=None, logger=quiet, handler_cancellation=True)
        accepting = asyncio.create_task(self._accept(listener, server))
        await self._closing.wait()
        accepting.cancel()
        listener.close()
        # Requests end before the upstream closes, or they would look like its failures.
        for connection in server.connections:
            connection.force_close()
        await asyncio.sleep(0)  # lets a handler that is due begin
        if self._handlers:
            await asyncio.wait(self._handlers, timeout=_LAST_USAGE_S)
        while self._handlers:
            await _cancel([*self._handlers])
        self._drained.set()
        await self._exiting.wait()  # probes may be sent until then
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})
        await self.relay.upstream.close()

    async def _accept(self, listener: socket.socket, server: web.Server) -> None:
        listener.setblocking(False)
        while True:
            # Without this cap, an agent could use up the worker's descriptors.
            while len(server.connections) >= MAX_CONNECTIONS:
                await asyncio.sleep(0.01)
            try:
                connection, _ = await self._loop.sock_accept(listener)
                await self._loop.connect_accepted_socket(server, connection)
            except ConnectionError:
                continue
