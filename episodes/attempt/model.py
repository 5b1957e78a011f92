"""An attempt's side of the gateway: which provider stands behind it, and what its exchanges mean for the run."""

import os
from pathlib import Path

from sandbox.gateway import meter, scripted
from sandbox.gateway.recorded import Recorded
from sandbox.gateway.relay import Budget
from sandbox.gateway.server import Gateway
from sandbox.gateway.traffic import Traffic
from sandbox.gateway.upstream import Provider, Upstream
from versions.errors import HostError, InputError
from versions.objects import Json, Objects

_SHUTDOWN_MS = 600  # that the gateway waits for requests after the jail has gone
_LONGEST_BACK_OFF_MS = 120_000  # an agent that is silent for longer after a failure is not waiting to retry


def pricing(agent: Json) -> meter.Pricing:
    return meter.Pricing(agent["provider"]["api"], agent["model"], agent["provider"]["url"], agent["price"])


def key(provider: Json) -> str | None:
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


def gateway(objects: Objects, manifest: Json, record: Path) -> Gateway:
    provider, limits = manifest["agent"]["provider"], manifest["limits"]
    upstream: Upstream
    if "replay_blob" in manifest:
        upstream = Recorded(Traffic.read(objects.get(manifest["replay_blob"])), lambda: opened.stop("budget"))
    elif provider["script_blob"]:
        upstream = scripted.Scripted(script(objects.get(provider["script_blob"]).decode(), provider["name"]))
    else:
        upstream = Provider(provider["api"], provider["url"], key(provider))
    budget = Budget(
        limits["requests"],
        limits["tokens"],
        None if limits["cost_usd"] is None else float(limits["cost_usd"]),
    )
    opened = Gateway(upstream, pricing(manifest["agent"]), budget, record)
    return opened


def amend(execution: Json, opened: Gateway, provider: Json) -> Json:
    """The execution, given what only the gateway knows."""
    exchanges = opened.relay.exchanges
    execution = execution | {"flags": execution["flags"] + ["scripted_model"] * bool(provider["script_blob"])}
    if opened.stopped_for == "key":
        fault = (
            f"the provider `{provider['name']}` did not accept the key"
            + f" in ${provider['key_env']}" * bool(provider["key_env"])
        )
        return execution | {"ended": "provider_error", "fault": fault, "fatal": True}
    if opened.stopped_for == "budget" and execution["ended"] in ("stopped", "exited"):
        return execution | {"ended": "budget"}
    silence = max(
        (
            e["end_ms"] - e["start_ms"]
            for e in exchanges
            if e["fault"] == meter.DROPPED and e["status"] is None and e["free"] is False
        ),
        default=0,
    )
    if execution["ended"] == "time_limit" and silence > execution["wall_ms"] / 2 + _SHUTDOWN_MS:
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
    if execution["ended"] == "time_limit" and execution["wall_ms"] - last["end_ms"] > _LONGEST_BACK_OFF_MS:
        return execution
    what = "broke the connection" if last["status"] in (None, 200) else f"answered {last['status']}"
    return execution | {"ended": "provider_error", "fault": f"the provider `{provider['name']}` {what}"}
