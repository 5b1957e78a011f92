"""Sets up an attempt's gateway to its model provider, and adds what the gateway saw to the run."""

import os
from collections.abc import Callable
from pathlib import Path

from episodes.attempt import blame
from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from sandbox.gateway import meter, scripted
from sandbox.gateway.budget import Budget
from sandbox.gateway.dialects import APIS
from sandbox.gateway.forked import Forked
from sandbox.gateway.replayed import Recorded
from sandbox.gateway.server import Gateway
from sandbox.gateway.terms import Terms
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import Access, Endpoint, Upstream
from versions.errors import HostError, InputError
from versions.files.objects import Objects
from versions.model.roster import Agent, OtherModel, Provider


def prices(agent: Agent, provider: Provider) -> dict[str, meter.Pricing]:
    """Returns the pricing of each model that an agent may use."""
    own: OtherModel = {"model": agent["model"] or "", "price": agent["price"]}
    return {
        each["model"]: meter.Pricing(APIS[provider["api"]], each["model"], provider["url"], each["price"])
        for each in (own, *agent.get("other_models", ()))
    }


def access(provider: Provider) -> Access:
    """Returns how to reach a provider, with its secrets read from this host's variables."""
    return Access(
        url=provider["url"] or "",
        auth=provider.get("auth", APIS[provider["api"]].auth),
        key=_secret(provider, "a key", provider["key_env"]) if provider["key_env"] else None,
        headers=dict(provider.get("headers", ())),
        secret_headers={
            name: _secret(provider, f"the header {name}", variable)
            for name, variable in provider.get("headers_env", ())
        },
        query=dict(provider.get("query", ())),
        subscription=bool(provider.get("subscription")),
    )


def _secret(provider: Provider, what: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value or not (value.isascii() and value.isprintable()):
        problem = "holds characters that no key has" if value else "is not set"
        raise HostError(
            f"the provider `{provider['name']}` needs {what}, and ${variable} {problem}",
            f"export {variable}=..., or try it for free with --rehearse",
        )
    return value


def script(text: str, origin: str) -> scripted.Script:
    from pydantic import ValidationError

    try:
        return scripted.parse(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{origin}: `{'.'.join(map(str, first['loc']))}`: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid TOML: {error}") from None


def gateway(
    objects: Objects,
    assignment: Assignment,
    provider: Provider,
    record: Path,
    on_request: Callable[[set[int]], None],
) -> Gateway:
    """`on_request` is called only in a whole replay: see `Recorded`."""
    agent, limits, api = assignment["agent"], assignment["limits"], APIS[provider["api"]]
    upstream = _upstream(objects, assignment, provider, lambda: opened.stop("budget"), on_request)
    budget = Budget(
        limits["requests"],
        limits["tokens"],
        None if limits["cost_usd"] is None else float(limits["cost_usd"]),
    )
    chooses_path = assignment["harness"]["kind"] == "command"
    terms = Terms(
        api, agent["model"] or "", agent["effort"] or "", prices(agent, provider), budget, chooses_path
    )
    opened = Gateway(upstream, terms, record)
    return opened


def _upstream(
    objects: Objects,
    assignment: Assignment,
    provider: Provider,
    stop: Callable[[], None],
    on_request: Callable[[set[int]], None],
) -> Upstream:
    def live() -> Upstream:
        if provider["script_blob"]:
            return scripted.Scripted(script(objects.get(provider["script_blob"]).decode(), provider["name"]))
        return Endpoint(APIS[provider["api"]], access(provider))

    if "replay_blob" not in assignment:
        return live()
    traffic = Traffic.read(objects.get(assignment["replay_blob"]))
    if prefix := assignment.get("prefix"):
        then = live() if prefix["goes_on"] else scripted.Scripted(scripted.Script())
        return Forked(traffic, prefix, assignment["agent"]["model"] or "", then)
    return Recorded(traffic, stop, on_request)


def amend(execution: Execution, opened: Gateway, provider: Provider) -> Execution:
    """Adds what only the gateway knows to an execution: its flags, the models served, and the provider's fault.

    Call it while the gateway is open, as it may have probes to send.
    """
    exchanges = opened.relay.exchanges

    def providers_fault() -> blame.Fault | None:
        ended, wall_ms = _ending(execution, opened) or "", execution["wall_ms"] or 0
        return blame.providers_fault(ended, wall_ms, meter.without_replayed(exchanges), provider["key_env"])

    opened.conclude(lambda: providers_fault() is not None)
    served = meter.served_models(meter.without_replayed(exchanges), opened.relay.terms.model)
    execution = execution | {"served_models": served}
    if provider["script_blob"]:
        execution["flags"] = [*execution["flags"], "scripted_model"]
    execution["ended"] = _ending(execution, opened)
    spent = next((each["reason"] for each in exchanges if each.get("refusal") == "budget"), None)
    if execution["ended"] == "budget" and spent:
        execution["spent"] = spent
    if not opened.relay.upstream.is_live:  # the replayed run was scored, despite any failures
        return execution
    if fault := providers_fault():
        execution |= {"ended": "provider_error", "fault": f"the provider `{provider['name']}` {fault.what}"}
        if fault.remedy:
            execution |= {"fatal": True, "remedy": fault.remedy}
    return execution


def _ending(execution: Execution, opened: Gateway) -> str | None:
    is_spent = opened.stopped_for == "budget" and execution["ended"] in ("stopped", "exited")
    return "budget" if is_spent else execution["ended"]
