"""Enforces one attempt's limits on model requests, tokens and cost."""

from dataclasses import dataclass

from sandbox.gateway import meter
from sandbox.gateway.records import Exchange
from sandbox.gateway.request import Refusal

MAX_UNMETERED = 2000  # refused and token-counting requests, after which an agent is flooding


@dataclass
class Budget:
    requests: int
    tokens: int | None = None
    cost_usd: float | None = None
    _requests: int = 0
    _tokens: int = 0
    _cost: float = 0
    _unmetered: int = 0

    @property
    def flooded(self) -> bool:
        return self._unmetered > MAX_UNMETERED

    def admit(self, free: bool) -> None:
        """Counts a request that is about to be passed on, or raises Refusal."""
        if self.flooded:
            raise Refusal("budget", f"more than {MAX_UNMETERED} requests went unanswered")
        if free:
            self._unmetered += 1
            return
        for name, used, limit in (
            ("requests", self._requests, self.requests),
            ("tokens", self._tokens, self.tokens),
            ("cost_usd", self._cost, self.cost_usd),
        ):
            if limit is not None and used >= limit:
                raise Refusal("budget", f"the limit `{name}` of {limit} is used up")
        self._requests += 1

    def settle(self, exchange: Exchange) -> None:
        """Adds a finished exchange to the totals. A request that the provider failed doesn't count."""
        if "dialect" not in exchange:
            self._unmetered += 1
        elif exchange["fault"] in (meter.PROVIDER, *meter.FATAL) and not exchange["free"]:
            self._requests -= 1
        if tokens := exchange.get("tokens"):
            self._tokens += tokens["input"] + tokens["output"]
        self._cost += exchange.get("replayed_usd") or exchange.get("cost_usd") or 0
