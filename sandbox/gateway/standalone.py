"""Serves the scripted model over HTTP on loopback, for `runner scripted-model`."""

import asyncio
from collections.abc import Callable

import orjson
from aiohttp import web

from sandbox.gateway.dialects.api import typed_error
from sandbox.gateway.request import Refusal, parse
from sandbox.gateway.scripted import Scripted
from sandbox.gateway.upstream import ConnectionLost


async def serve(model: Scripted, port: int, listening: Callable[[int], None]) -> None:
    """Runs until it is cancelled."""

    async def handle(incoming: web.BaseRequest) -> web.StreamResponse:
        try:
            request = parse(
                incoming.method, incoming.raw_path, incoming.headers, await incoming.content.read()
            )
        except Refusal as refusal:
            return web.Response(status=400, body=orjson.dumps(typed_error(400, refusal.reason)))
        async with model.send(request) as response:
            outgoing = web.StreamResponse(status=response.status, headers=response.headers)
            try:
                await outgoing.prepare(incoming)
                async for chunk in response.chunks:
                    await outgoing.write(chunk)
            except (ConnectionLost, ConnectionError):
                if incoming.transport:
                    incoming.transport.close()
            return outgoing

    server = await asyncio.get_running_loop().create_server(
        web.Server(handle, access_log=None), "127.0.0.1", port, backlog=256
    )
    listening(server.sockets[0].getsockname()[1])
    await server.serve_forever()
