"""An attempt's side of the gateway: which provider stands behind it, and what its exchanges mean for the run."""

import os
from pathlib import Path

from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from sandbox.gateway import meter, scripted
from sandbox.gateway.dialects import APIS
from sandbox.gateway.recorded import Recorded
from sandbox.gateway.relay import Budget
from sandbox.gateway.server import Gateway
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import Endpoint, Upstream
from versions.errors import HostError, InputError
from versions.objects import Objects
from versions.roster import Agent, Provider

_SHUTDOWN_MS = 600  # that the gateway waits for requests after the jail has gone
_LONGEST_BACK_OFF_MS = 120_000  # an agent that is silent for longer after a failure is not waiting to retry


def pricing(agent: Agent, provider: Provider) -> meter.Pricing:
    return meter.Pricing(APIS[provider["api"]], agent["model"] or "", provider["url"], agent["price"])


def key(provider: Provider) -> str | None:
    if not (name := provider["key_env"]):
        return None
    value = os.environ.get(name, "").strip()
    if not value or not (value.isascii() and value.isprintable()):
        problem = "holds characters that no key has" if value else "is not set"
        raise HostError(
            f"the provider `{provider['name']}` needs a key, and ${name} {problem}",
            f"export {name}=..., or try it for free with --rehearse",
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


def gateway(objects: Objects, assignment: Assignment, provider: Provider, record: Path) -> Gateway:
    limits = assignment["limits"]
    upstream: Upstream
    if "replay_blob" in assignment:
        upstream = Recorded(
            Traffic.read(objects.get(assignment["replay_blob"])), lambda: opened.stop("budget")
        )
    elif provider["script_blob"]:
        upstream = scripted.Scripted(script(objects.get(provider["script_blob"]).decode(), provider["name"]))
    else:
        upstream = Endpoint(APIS[provider["api"]], provider["url"] or "", key(provider))
    budget = Budget(
        limits["requests"],
        limits["tokens"],
        None if limits["cost_usd"] is None else float(limits["cost_usd"]),
    )
    opened = Gateway(upstream, pricing(assignment["agent"], provider), budget, record)
    return opened


def amend(execution: Execution, opened: Gateway, provider: Provider) -> Execution:
    """Adds the gateway's faults and flags to an execution."""
    exchanges = opened.relay.exchanges
    wall_ms = execution["wall_ms"] or 0
    if provider["script_blob"]:
        execution = execution | {"flags": [*execution["flags"], "scripted_model"]}
    if opened.stopped_for == "key":
        where = f" in ${provider['key_env']}" if provider["key_env"] else ""
        fault = f"the provider `{provider['name']}` did not accept the key{where}"
        return execution | {"ended": "provider_error", "fault": fault, "fatal": True}
    if opened.stopped_for == "budget" and execution["ended"] in ("stopped", "exited"):
        return execution | {"ended": "budget"}
    silence = max(
        (
            e["end_ms"] - e["start_ms"]
            for e in exchanges
            if e["fault"] == meter.DROPPED and e["status"] is None and e.get("free") is False
        ),
        default=0,
    )
    if execution["ended"] == "time_limit" and silence > wall_ms / 2 + _SHUTDOWN_MS:
        return execution | {
            "ended": "provider_error",
            "fault": f"the provider `{provider['name']}` sent nothing for over half of the time limit",
        }
    last = next(
        (
            e
            for e in reversed(exchanges)
            if e["fault"] not in (meter.REFUSED, meter.DROPPED) and not e["free"]
        ),
        None,
    )
    if not last or last["fault"] != meter.PROVIDER or execution["ended"] not in ("exited", "time_limit"):
        return execution
    if execution["ended"] == "time_limit" and wall_ms - last["end_ms"] > _LONGEST_BACK_OFF_MS:
        return execution
    what = "broke the connection" if last["status"] in (None, 200) else f"answered {last['status']}"
    return execution | {"ended": "provider_error", "fault": f"the provider `{provider['name']}` {what}"}
