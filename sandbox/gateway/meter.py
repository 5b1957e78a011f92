"""Prices each model request, and sums the tokens, cost and flags that a run records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import Tokens
from sandbox.gateway.records import Exchange, Probe, Usage

# An exchange's `fault` is None, or one of these.
PROVIDER = "provider"  # 429, 5xx, a dead connection, or a stream that it broke off
REJECTED = "rejected"  # the provider's error was the agent's doing
DROPPED = "dropped"  # the agent hung up or was stopped
REFUSED = "refused"  # by the gateway
# These would hit every attempt, so they stop the episode.
KEY = "key"  # the provider doesn't accept the key
CREDIT = "credit"  # the account's credit is spent, or it has reached a cap
MODEL = "model"  # the provider doesn't know a model of the plan
EFFORT = "effort"  # the provider doesn't take the plan's effort
DAILY_CAP = "daily_cap"  # the account has used up a day's allowance
ACCESS = "access"  # the provider refuses even a minimal request, for some other reason
FATAL = (KEY, CREDIT, MODEL, EFFORT, DAILY_CAP, ACCESS)


@dataclass(frozen=True)
class Pricing:
    api: Api
    model: str
    url: str | None = None
    override: Mapping[str, object] | None = None  # dollars for a million tokens

    def cost(self, tokens: Tokens, charged: float | None = None) -> float | None:
        """Returns dollars by the benchmark's prices, else as the provider `charged`, else by genai-prices.

        That table has only the standard tier: no fast or priority modes, audio or 12-hour caches.
        """
        if rates := self.override:
            return _cost_at(rates, tokens)
        if charged is not None:
            return charged
        from genai_prices import Usage as PricedUsage
        from genai_prices import calc_price

        hourly = {"cache_write_1h_tokens": tokens.cache_write_1h} if tokens.cache_write_1h else {}
        usage = PricedUsage(
            input_tokens=tokens.input,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_write,
            output_tokens=tokens.output,
            **hourly,
        )
        # Try a reseller's own prices first, where the table knows its address.
        for url in dict.fromkeys((self.url, None)):
            try:
                if url:
                    return float(calc_price(usage, self.model, provider_api_url=url).total_price)
                return float(calc_price(usage, self.model, provider_id=self.api.vendor).total_price)
            except (LookupError, ValueError):
                continue
        return None

    def load(self) -> None:
        """Reads the table of prices, which takes a while the first time."""
        self.cost(Tokens(1))

    @property
    def known(self) -> bool:
        return self.cost(Tokens(1)) is not None


def _cost_at(rates: Mapping[str, object], tokens: Tokens) -> float:
    def rate(*keys: str) -> Decimal:
        """Returns the first of these prices that is given, or else that of input."""
        return next(Decimal(str(rates[key])) for key in (*keys, "input") if rates.get(key) is not None)

    hourly = min(tokens.cache_write_1h, tokens.cache_write)
    uncached = max(tokens.input - tokens.cached - tokens.cache_write, 0)  # resellers' counts can overlap
    total = (
        uncached * rate("input")
        + tokens.cached * rate("cached")
        + (tokens.cache_write - hourly) * rate("cache_write")
        + hourly * rate("cache_write_1h", "cache_write")
        + tokens.output * rate("output")
    )
    return float(total / 10**6)


def without_replayed(exchanges: list[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if "replayed_usd" not in exchange]


def usage(exchanges: list[Exchange]) -> Usage:
    """Sums the usage that the provider reported. Tokens are None if it served requests but reported none."""
    replayed, exchanges = (
        sum("replayed_usd" in exchange for exchange in exchanges),
        without_replayed(exchanges),
    )
    served = [exchange for exchange in exchanges if "reply" in exchange]
    counts = [exchange["tokens"] for exchange in served if exchange["tokens"]]
    costs = [exchange["cost_usd"] for exchange in served if exchange["tokens"]]
    known = bool(counts) or not served

    def total(parts: Iterable[int]) -> int | None:
        return sum(parts) if known else None

    totals: Usage = {
        "input_tokens": total(count["input"] for count in counts),
        "cached_tokens": total(count["cached"] for count in counts),
        "cache_write_tokens": total(count["cache_write"] for count in counts),
        "output_tokens": total(count["output"] for count in counts),
        "reasoning_tokens": total(count["reasoning"] for count in counts),
        "requests": len(served),
        "cost_usd": round(sum(cost or 0.0 for cost in costs), 10) if known and None not in costs else None,
        "unknown_requests": len(served) - len(counts),
        "failed_requests": sum(
            e["fault"] in (PROVIDER, REJECTED, *FATAL) and "reply" not in e for e in exchanges
        ),
        "refused_requests": sum(exchange["fault"] == REFUSED for exchange in exchanges),
    }
    if replayed:
        totals["replayed_requests"] = replayed
    return _with_probes(totals, [probe for exchange in exchanges for probe in exchange.get("probes", ())])


def _with_probes(totals: Usage, probes: list[Probe]) -> Usage:
    if not probes:
        return totals
    costs = [probe["cost_usd"] for probe in probes if probe["tokens"]]
    cost = None if None in costs else round(sum(each or 0.0 for each in costs), 10)
    whole = None if cost is None or totals["cost_usd"] is None else round(totals["cost_usd"] + cost, 10)
    return totals | {"probes": len(probes), "probe_cost_usd": cost, "cost_usd": whole}


def flags(exchanges: list[Exchange]) -> list[str]:
    found = {f"refused_{e['refusal']}" for e in exchanges if e.get("refusal") in ("path", "model", "tool")}
    found |= {"bad_request" for e in exchanges if e["fault"] == REJECTED or e.get("refusal") == "malformed"}
    return sorted(
        found | {"usage_unknown" for e in exchanges if e.get("reply") is not None and not e["tokens"]}
    )


def served_models(exchanges: list[Exchange], model: str) -> list[str]:
    """Returns the names under which the provider says it served the requests for one model."""
    names = {e["served_model"] for e in exchanges if e.get("model") == model and "served_model" in e}
    return sorted(names)[:10]
