"""`Kinds`: the harnesses, checks and APIs that a benchmark may name, which `episodes` passes in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from versions.config.check_spec import CheckKeys


class HostedApi(Protocol):
    """A model API, and the provider that is built in for it."""

    @property
    def url(self) -> str: ...

    @property
    def key_env(self) -> str: ...

    @property
    def model_prefixes(self) -> tuple[str, ...]: ...


class Subscription(NamedTuple):
    """The token that a vendor documents for running its own harness unattended on a subscription."""

    token_env: str
    url: str  # where requests with that token go


@dataclass(frozen=True)
class Kinds:
    harnesses: Mapping[str, str | None]  # each with the API that it speaks, or None if it speaks any
    checks: Mapping[str, type["CheckKeys"]]
    apis: Mapping[str, HostedApi]
    subscriptions: Mapping[str, Subscription]  # by harness
