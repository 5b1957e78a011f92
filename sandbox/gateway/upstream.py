"""The gateway's HTTP client, which adds the real API key, and the `Upstream` interface that fakes share."""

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
from sandbox.gateway.records import Exchange
from sandbox.gateway.request import Request
from sandbox.gateway.secrecy import Secrets

SILENCE_S = 600  # a provider that sends nothing for this long is dead
RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_PASSED_BACK = (
    "content-type",
    *RETRY_HEADERS,
    "request-id",
    "x-request-id",
    "x-codex-turn-state",
)


class ConnectionLost(Exception):
    """The connection to the provider failed. The message names the cause."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    reset_s: float = 0  # until a rate limit that its headers show as used up is renewed
    replays: Exchange | None = None  # the recorded one that a fork serves again, at no cost


class Upstream(Protocol):
    secrets: Secrets  # to remove from its responses
    is_live: bool  # false for a recording, which can't be probed

    def send(self, request: Request) -> AbstractAsyncContextManager[Response]: ...
    async def close(self) -> None: ...


async def one_chunk(data: bytes) -> AsyncIterator[bytes]:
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
    subscription: bool = False  # the key is a subscription's token


class Endpoint:
    """A provider over HTTP. It is the only holder of the real key."""

    is_live = True

    def __init__(self, api: Api, access: Access) -> None:
        self._api, self._access = api, access
        self._session: aiohttp.ClientSession | None = None
        self._headers = {"content-type": "application/json", **access.headers, **access.secret_headers}
        if access.key and access.auth == "bearer":
            self._headers["authorization"] = f"Bearer {access.key}"
        elif access.key:
            self._headers[access.auth] = access.key
        self.secrets = Secrets([access.key or "", *access.secret_headers.values()])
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
            # Sends the body that was checked, not the original bytes: parsers differ on a duplicate key.
            answer = await self._session.post(
                self._access.url.rstrip("/") + path,
                params=self._access.query,
                data=orjson.dumps(request.body),
                headers=self._merged_headers(request.headers),
                allow_redirects=False,
                proxy=self._proxy,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ConnectionLost(_cause(error)) from None
        async with answer:
            kept = {name: answer.headers[name] for name in _PASSED_BACK if name in answer.headers}
            clean = {n: v for n, v in kept.items() if v.isascii() and self.secrets.redact(v) == v}
            chunks = self.secrets.redact_stream(_chunks(answer))
            yield Response(answer.status, clean, chunks, reset_s(answer.headers))

    def _merged_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Returns the agent's headers with the benchmark's on top. Lists of beta features are joined."""
        headers = self._with_oauth_beta(headers)
        merged = {**headers, **self._headers}
        for name in headers.keys() & self._headers.keys():
            if name.endswith("-beta"):
                merged[name] = f"{headers[name]},{self._headers[name]}"
        return merged

    def _with_oauth_beta(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        """Sets the OAuth beta header to suit the key. Otherwise an agent could use it to cause a 401."""
        if not self._api.token_beta:
            return headers
        others, name = dict(headers), f"{self._api.name}-beta"
        betas = [beta.strip() for beta in others.pop(name, "").split(",") if beta.strip()]
        if not self._access.subscription:
            betas = [beta for beta in betas if "oauth" not in beta.lower()]
        elif self._api.token_beta not in betas:
            betas.append(self._api.token_beta)
        return others | {name: ",".join(betas)} if betas else others

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _chunks(answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in answer.content.iter_any():
            yield chunk
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ConnectionLost(_cause(error)) from None


def _cause(error: Exception) -> str:
    """Describes a connection error, without a proxy's address, which may hold a password."""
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


def reset_s(headers: Mapping[str, str]) -> float:
    """Returns the time until a used-up rate limit is renewed, by OpenAI's headers such as "23h59m3.5s", or 0."""
    seconds = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    spans = [
        re.findall(r"(\d{1,9}(?:\.\d{1,9})?)(h|ms|m|s)", headers.get(f"x-ratelimit-reset-{limit}", ""))
        for limit in ("requests", "tokens")
        if headers.get(f"x-ratelimit-remaining-{limit}") == "0"
    ]
    return max((sum(float(count) * seconds[unit] for count, unit in span) for span in spans), default=0)


def retry_after_s(headers: Mapping[str, str]) -> float:
    """Returns the wait that a response asks for, or 0."""
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date and date[0] < 10_000 else 0
