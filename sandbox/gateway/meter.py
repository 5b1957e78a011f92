"""Prices each model request, and sums the tokens, cost and flags that a run records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from sandbox.gateway.dialects.api import Api
from sandbox.gateway.dialects.shapes import Tokens
from sandbox.gateway.records import Exchange, Usage

# An exchange's `fault` is None, or one of these.
PROVIDER = "provider"  # 429, 5xx, a dead connection, or a stream that it broke off
REJECTED = "rejected"  # the provider found the request wrong
DROPPED = "dropped"  # the agent hung up or was stopped
REFUSED = "refused"  # by the gateway
# These would hit every attempt, so they stop the episode.
KEY = "key"  # the provider doesn't accept the key
CREDIT = "credit"  # the account's credit is spent, or it has reached a cap
MODEL = "model"  # the provider doesn't know a model of the plan
EFFORT = "effort"  # the provider doesn't take the plan's effort
FATAL = (KEY, CREDIT, MODEL, EFFORT)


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
            counts = {"cached": tokens.cached, "cache_write": tokens.cache_write, "output": tokens.output}
            # Resellers' counts can overlap.
            counts["input"] = max(tokens.input - tokens.cached - tokens.cache_write, 0)
            return float(
                sum(
                    n * Decimal(str(rates["input"] if rates[k] is None else rates[k]))
                    for k, n in counts.items()
                )
                / 10**6
            )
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


def usage(exchanges: list[Exchange]) -> Usage:
    """Sums the usage that the provider reported. Tokens are None if it served requests but reported none."""
    served = [exchange for exchange in exchanges if "reply" in exchange]
    counts = [exchange["tokens"] for exchange in served if exchange["tokens"]]
    costs = [exchange["cost_usd"] for exchange in served if exchange["tokens"]]
    known = bool(counts) or not served

    def total(parts: Iterable[int]) -> int | None:
        return sum(parts) if known else None

    return {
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
