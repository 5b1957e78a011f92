"""Defines and validates `[providers.NAME]` in benchmark.toml. It is published, so it may hold no secret."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from versions.config.toml_tables import Table
from versions.config.values import Variable

_CONNECTION_HEADERS = (
    "host",
    "content-length",
    "content-type",
    "content-encoding",
    "transfer-encoding",
    "connection",
)
_LOOKS_SECRET = re.compile(
    r"(^|[-_])(authorization|auth|(api|access)?key|token|secret|password|sig|signature|cookie)$", re.I
)


def _header(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]{1,200}", name, re.ASCII):
        raise ValueError(f"{name!r} is not the name of a header")
    if name.lower() in _CONNECTION_HEADERS:
        raise ValueError(f"the gateway sets {name} itself")
    return name.lower()


def _header_value(value: str) -> str:
    if not (value.isascii() and value.isprintable() and len(value) <= 4000):
        raise ValueError("should be one line of ASCII, of at most 4,000 characters")
    return value


Header = Annotated[str, AfterValidator(_header)]


class ProviderKeys(Table):
    api: str
    url: str | None = None
    key_env: Variable | None = None
    auth: Header | None = None
    headers: dict[Header, Annotated[str, AfterValidator(_header_value)]] = {}
    headers_env: dict[Header, Variable] = {}
    query: dict[str, str] = {}
    subscription: bool = False
    script: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.script and (extra := sorted(self.model_fields_set - {"api", "script", "subscription"})):
            raise ValueError(f"a scripted provider has no `{extra[0]}`")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("`url` should start with http:// or https:// and name a host")
            if "@" in parts.netloc or parts.query or parts.fragment:
                raise ValueError(
                    "`url` is published, so it can't hold a password or a query; use `key_env` and `query`"
                )
            if not self.key_env and (self.auth or self.subscription):
                raise ValueError("a provider with a `url` gets a key only if it names `key_env`")
        for table, names in (("headers", self.headers), ("query", self.query)):
            if secret := next(filter(_LOOKS_SECRET.search, names), None):
                raise ValueError(
                    f"`{table}` is published, so it can't hold `{secret}`; use `key_env` or `headers_env`"
                )
        if doubled := self.headers.keys() & self.headers_env.keys():
            raise ValueError(f"`{min(doubled)}` is in both `headers` and `headers_env`")
        return self
