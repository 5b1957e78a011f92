"""Decides whether an attempt ended as it did through a fault of the provider. Pure.

docs/providers.md has the rule as a table of cases.
"""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from episodes.transcript.activity import covered
from sandbox.gateway import meter
from sandbox.gateway.records import Exchange
from versions import units

PATIENCE_MS = 60_000  # a request that the agent drops sooner says nothing about the provider
LONGEST_WAIT_MS = 120_000  # an agent that is silent for longer after a failure is not waiting to retry
_FATAL = {  # what the provider did, and what to do about it
    meter.KEY: ("did not accept the key{variable}", "set a key that it accepts"),
    meter.CREDIT: (
        "has no credit or allowance left for this account",
        "add credit, or wait for the cap to lift",
    ),
    meter.MODEL: (
        "does not know the model",
        "if the name is wrong, mend it and start a new episode; else get access to it",
    ),
    meter.EFFORT: (
        "does not take the effort",
        "if the effort is wrong, mend it and start a new episode; else get access to it",
    ),
    meter.DAILY_CAP: ("has reached this account's daily cap", "wait for the cap to lift, or raise it"),
    meter.ACCESS: ("refuses even a minimal request", "mend the account, or the agent's model or provider"),
}


class Fault(NamedTuple):
    what: str  # follows "the provider `NAME`"
    remedy: str | None = None  # set only if every attempt would fail the same way, which stops the episode


def providers_fault(
    ended: str, wall_ms: int, exchanges: list[Exchange], key_env: str | None = None
) -> Fault | None:
    """Returns the provider's fault, or None if the attempt is to be scored.
    `key_env` names the variable that holds the API key."""
    requests = [exchange for exchange in exchanges if "dialect" in exchange and not exchange["free"]]
    if fatal := next((exchange for exchange in requests if exchange["fault"] in meter.FATAL), None):
        what, remedy = _FATAL[fatal["fault"] or ""]
        what = what.format(variable=f" in ${key_env}" if key_env else "")
        return Fault(f"{what}: it {fatal['reason']}{_other_refusal(requests, fatal)}", remedy)
    token_counts = [
        exchange for exchange in exchanges if exchange.get("free") and _token_count_failed(exchange)
    ]
    if ended == "time_limit":
        return _fault_for_timeout(requests, token_counts, wall_ms)
    if ended == "exited":
        return _fault_for_exit(requests, token_counts, wall_ms)
    return None


def _other_refusal(requests: list[Exchange], fatal: Exchange) -> str:
    """Returns a clause with the provider's answer to the probe, if its status was not the agent's."""
    probes = [probe for e in requests if e["fault"] == fatal["fault"] for probe in e.get("probes", ())]
    last = next((probe for probe in reversed(probes) if probe["error"] is not None), None)
    if not last or fatal["status"] in (200, last["status"]):
        return ""
    return f"; then it answered a probe with {last['status']}: {last['error']}".rstrip(": ")


def _fault_for_timeout(requests: list[Exchange], token_counts: list[Exchange], wall_ms: int) -> Fault | None:
    """Blames the provider for a time-out if its failures and silences took over half of the time limit."""
    failed = [exchange for exchange in requests if exchange["fault"] == meter.PROVIDER]
    silent = [
        exchange for exchange in requests if _is_silent(exchange) and _was_waited_for(exchange, wall_ms)
    ]
    token_counts = [exchange for exchange in token_counts if _was_waited_for(exchange, wall_ms)]
    # The wait after a failure ends when the agent asks again, or gets a reply to something else.
    progress_times = sorted(
        [*(e["start_ms"] for e in requests), *(e["end_ms"] for e in requests if e["fault"] is None), wall_ms]
    )
    lost = [(exchange["start_ms"], exchange["hung_up_ms"]) for exchange in silent]
    for exchange in failed:
        ended = _finished_at(exchange)
        after = max(bisect_left(progress_times, ended), bisect_right(progress_times, exchange["start_ms"]))
        lost.append(
            (
                exchange["start_ms"],
                min(progress_times[min(after, len(progress_times) - 1)], ended + LONGEST_WAIT_MS),
            )
        )
    # A token count is optional, so it delays a harness only until the next request.
    for exchange in token_counts:
        went_on = progress_times[
            min(bisect_right(progress_times, exchange["start_ms"]), len(progress_times) - 1)
        ]
        lost.append((exchange["start_ms"], min(_finished_at(exchange), went_on)))
    if covered(lost, wall_ms) <= wall_ms / 2:
        return None
    last = max([*failed, *silent] or token_counts, key=_finished_at)
    return Fault(f"took up over half of the time limit: it {_describe(last)}")


def _fault_for_exit(requests: list[Exchange], token_counts: list[Exchange], wall_ms: int) -> Fault | None:
    """Blames the provider for an exit that follows a failure from which the agent never recovered."""
    bad = [
        e for e in requests if e["fault"] == meter.PROVIDER or (_is_silent(e) and _waited(e) >= PATIENCE_MS)
    ]
    latest = max((exchange["end_ms"] for exchange in requests), default=0)
    bad += [e for e in token_counts if _waited(e) >= PATIENCE_MS and e["start_ms"] >= latest]
    if not bad or wall_ms - _finished_at(last := max(bad, key=_finished_at)) > LONGEST_WAIT_MS:
        return None
    numbers = {exchange["number"] for exchange in bad}
    for other in (exchange for exchange in requests if exchange["number"] not in numbers):
        if _is_silent(last):
            went_on = other["number"] > last["number"]
        else:
            answered_later = other["fault"] != meter.DROPPED and other["end_ms"] > _finished_at(last)
            went_on = answered_later or (
                other["number"] > last["number"] and other["start_ms"] >= _finished_at(last)
            )
        if went_on:
            return None
    return Fault(_describe(last))


def _is_silent(exchange: Exchange) -> bool:
    """Says whether the agent had got no content and no error when it hung up or was stopped."""
    return (
        exchange["fault"] in (None, meter.DROPPED)
        and "hung_up_ms" in exchange
        and "content_ms" not in exchange
    )


def _token_count_failed(exchange: Exchange) -> bool:
    return _is_silent(exchange) or exchange["status"] is None or exchange["status"] >= 500


def _was_waited_for(exchange: Exchange, wall_ms: int) -> bool:
    return _waited(exchange) >= PATIENCE_MS or _finished_at(exchange) >= wall_ms


def _finished_at(exchange: Exchange) -> int:
    return exchange.get("hung_up_ms", exchange["end_ms"])


def _waited(exchange: Exchange) -> int:
    return _finished_at(exchange) - exchange["start_ms"]


def _describe(exchange: Exchange) -> str:
    if exchange["free"]:
        return f"left a count of tokens unanswered for {units.show_time(_waited(exchange))}"
    if not _is_silent(exchange):
        return exchange["reason"]
    sent = (
        "sent only keep-alives"
        if exchange.get("first_byte_ms", 1 << 62) < exchange["hung_up_ms"]
        else "sent nothing"
    )
    return f"{sent} for {units.show_time(_waited(exchange))}"
