"""Where checked requests go: a provider over HTTP, or something that stands in for one."""

import email.utils
import os
import re
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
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
    """The connection to the provider failed. The message names the cause."""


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


@dataclass(frozen=True)
class Access:
    """How to reach a provider. The key and `secret_headers` never reach a record or the jail."""

    url: str
    auth: str  # `bearer`, or the header that carries the key
    key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    secret_headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)


class Endpoint:
    """A provider over HTTP. It is the only holder of the real key."""

    def __init__(self, api: Api, access: Access) -> None:
        self._api, self._access = api, access
        self._session: aiohttp.ClientSession | None = None
        self._headers = {"content-type": "application/json", **access.headers, **access.secret_headers}
        if access.key and access.auth == "bearer":
            self._headers["authorization"] = f"Bearer {access.key}"
        elif access.key:
            self._headers[access.auth] = access.key
        # A header may hold a scheme before its token, and an error may quote either form.
        given = [access.key or "", *access.secret_headers.values()]
        secrets = {form for value in given for form in (value, value.rpartition(" ")[2])}
        self._secrets = sorted(
            (s.encode() for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True
        )
        parts = urlsplit(access.url)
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
        path = request.target.removeprefix(self._api.version) if self._api.url_has_version else request.target
        try:
            answer = await self._session.post(
                self._access.url.rstrip("/") + path,
                params=self._access.query,
                data=orjson.dumps(
                    request.body
                ),  # what was checked, not what was sent: parsers differ on a doubled key
                headers=self._with_own(request.headers),
                allow_redirects=False,
                proxy=self._proxy,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Dead(_cause(error)) from None
        async with answer:
            kept = {name: answer.headers[name] for name in _PASSED_BACK if name in answer.headers}
            clean = {
                n: v
                for n, v in kept.items()
                if v.isascii() and not any(s in v.encode() for s in self._secrets)
            }
            yield Response(answer.status, clean, self._chunks(answer))

    def _with_own(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Returns the agent's headers with the benchmark's on top. Lists of beta features are joined."""
        merged = {**headers, **self._headers}
        for name in headers.keys() & self._headers.keys():
            if name.endswith("-beta"):
                merged[name] = f"{headers[name]},{self._headers[name]}"
        return merged

    async def _chunks(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Providers quote keys in their errors. Only a tail that could begin one is ever held back."""
        held = b""
        try:
            async for chunk in answer.content.iter_any():
                chunk = held + chunk
                for secret in self._secrets:
                    chunk = chunk.replace(secret, b"[the key]")
                end = len(chunk) - max((_overlap(chunk, secret) for secret in self._secrets), default=0)
                chunk, held = chunk[:end], chunk[end:]
                yield chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Dead(_cause(error)) from None
        yield held

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _overlap(chunk: bytes, secret: bytes) -> int:
    """Returns the length of the longest end of the chunk that is a beginning of the secret."""
    return next((n for n in range(min(len(secret), len(chunk)), 0, -1) if chunk.endswith(secret[:n])), 0)


def _cause(error: Exception) -> str:
    """Names what went wrong, and never a proxy's address, which may hold a password."""
    match error:
        case aiohttp.ClientProxyConnectionError():
            return "the proxy in $HTTPS_PROXY or $HTTP_PROXY can't be reached"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "")
            return f"its TLS certificate is not trusted ({why}); $SSL_CERT_FILE can name another authority"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; check that `url` has the right scheme and port"
        case aiohttp.ClientConnectorDNSError():
            return "DNS has no address for its name, or for the proxy's"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
        case aiohttp.ConnectionTimeoutError():
            return "the connection timed out"
        case TimeoutError():
            return f"it sent nothing for {SILENCE_S // 60} minutes"
        case aiohttp.ClientResponseError():
            return "its answer was not HTTP"
    return "the connection was closed"


def retry_after_s(headers: Mapping[str, str]) -> float:
    """Returns the wait that a response asks for, or 0."""
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date and date[0] < 10_000 else 0
