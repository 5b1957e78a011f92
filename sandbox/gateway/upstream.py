"""Where checked requests go: a provider over HTTP, or something that stands in for one."""

import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlsplit

import aiohttp
import orjson

from sandbox.gateway.dialects.api import Api
from sandbox.gateway.request import Request

SILENCE_S = 600  # a provider that sends nothing for this long is dead
_PASSED_BACK = (
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "x-codex-turn-state",
)
_SHORTEST_SECRET = 8  # a placeholder such as "x" would be found in every reply


class Dead(Exception):
    """The connection to the provider failed."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class Upstream(Protocol):
    def send(self, request: Request) -> AbstractAsyncContextManager[Response]: ...
    async def close(self) -> None: ...


async def whole(data: bytes) -> AsyncIterator[bytes]:
    yield data


class Endpoint:
    """A provider over HTTP. It is the only holder of the real key."""

    def __init__(self, api: Api, url: str, key: str | None) -> None:
        self._url = url.rstrip("/")
        self._api = api
        self._key = key or ""
        self._session: aiohttp.ClientSession | None = None
        parts = urlsplit(url)
        direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(
            parts.netloc
        )
        self._proxy = None if direct else urllib.request.getproxies().get(parts.scheme)

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=SILENCE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        name, prefix = ("authorization", "Bearer ") if self._api.auth == "bearer" else (self._api.auth, "")
        headers = (
            request.headers
            | {"content-type": "application/json"}
            | ({name: prefix + self._key} if self._key else {})
        )
        url = self._url + (
            request.target.removeprefix(self._api.version) if self._api.url_has_version else request.target
        )
        body = orjson.dumps(
            request.body
        )  # what was checked, not what was sent: parsers differ on a doubled key
        try:
            answer = await self._session.post(
                url, data=body, headers=headers, allow_redirects=False, proxy=self._proxy
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Dead(type(error).__name__) from None
        async with answer:
            kept = {key: answer.headers[key] for key in _PASSED_BACK if key in answer.headers}
            secret = self._key if len(self._key) >= _SHORTEST_SECRET else "\0"
            yield Response(
                answer.status, {k: v for k, v in kept.items() if secret not in v}, self._chunks(answer)
            )

    async def _chunks(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Providers quote the key in their errors. Only a tail that could begin it is ever held back."""
        key, held = self._key.encode(), b""
        try:
            async for chunk in answer.content.iter_any():
                if len(key) >= _SHORTEST_SECRET:
                    chunk = (held + chunk).replace(key, b"[the key]")
                    overlap = next(
                        (n for n in range(min(len(key), len(chunk)), 0, -1) if chunk.endswith(key[:n])), 0
                    )
                    chunk, held = chunk[: len(chunk) - overlap], chunk[len(chunk) - overlap :]
                yield chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Dead(type(error).__name__) from None
        yield held

    async def close(self) -> None:
        if self._session:
            await self._session.close()
