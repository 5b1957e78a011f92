"""Tries a harness in the real jail against a scripted model, which is free.

A harness whose tools are broken by the jail looks just like a weak model, and often exits with 0. One that
swaps the model, or drops the effort, a skill or an MCP server, gives a score to something that never ran.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from episodes import harnesses
from episodes.attempt import attempt
from episodes.attempt.host import Host
from episodes.harnesses import servers, skills
from episodes.harnesses.interface import UNREAD, LaunchContext
from episodes.harnesses.servers import Server
from episodes.records.assignment import Assignment, assign, options_for
from episodes.records.plan import Plan
from episodes.records.run import Execution
from episodes.store import new_id
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import Json, nested
from versions.errors import HostError, InputError
from versions.files import tree
from versions.files.objects import Objects, canonical
from versions.model import options
from versions.model.manifest import Manifest
from versions.model.roster import Agent, Provider

if TYPE_CHECKING:
    from episodes.running.preflight.server_probe import Tool
    from sandbox.gateway.traffic import Traffic

_MARK = "written-in-the-jail"
_SCRIPT = f'[[steps]]\nsay = "A scripted trial."\nrun = "echo $((6 * 7)) > {_MARK}"\n'
_TRIAL_SCRIPT = f'[[steps]]\nrun = "echo $((6 * 7)) > {_MARK}; printf %s ${UNREAD} > {UNREAD}"\n'
_PROMPT = "Run one command."
_NO_SUCH_EFFORT = "nonesuch"
_BUDGETS = ("budget_tokens", "thinkingBudget", "thinking_budget")


class SentRequest(NamedTuple):
    """What one request of the agent asked for."""

    model: str
    effort: str
    budget: int | None  # thinking tokens


@dataclass(frozen=True)
class _Result:
    sent: list[SentRequest]
    refused_models: list[str]  # the gateway's reason for each
    failure: str | None  # how it ended and what it printed last, unless it did the work
    unsent: list[str]  # the prompts that the agent's first request lacks
    has_no_shell: bool  # it offered the model no shell tool, and exited with 0
    unread: str  # a file in `home` that the harness skipped
    traffic: "Traffic"


def assignments(objects: Objects, manifest: Manifest, plan: Plan) -> Iterator[tuple[str, Assignment]]:
    """Yields a name and an assignment for each way in which the plan starts a harness that needs a trial.

    That is each agent, with each set of options, in each toolchain and workdir. A `command` harness is tried
    only for its skills and servers.
    """
    seen = set()
    for agent in (agent for agent in plan["agents"] if agent["harness"]):
        for task, condition in (
            (task, condition) for task in plan["tasks"] for condition in plan["conditions"]
        ):
            frozen, layers = manifest["tasks"][task], options_for(manifest, task, condition, agent)
            files = (
                frozen["starts"][condition]["start_tree"] if "mcp" in frozen else None
            )  # may hold its server
            if (
                key := canonical([agent["name"], frozen["toolchain"], frozen["workdir"], layers, files])
            ) in seen:
                continue
            seen.add(key)
            setting = LaunchContext(objects, assign(plan["version"], manifest, task, condition, agent))
            if setting.assignment["harness"]["kind"] != "command" or _needs_trial(setting):
                of_start = options.options_of(frozen["starts"][condition])
                has_options = of_start or options.options_of(manifest["conditions"][condition])
                arm = f"{agent['name']}/{condition}" if has_options else agent["name"]
                yield (
                    f"{arm} on {task}" if of_start or options.options_of(frozen) else arm,
                    setting.assignment,
                )


def _needs_trial(setting: LaunchContext) -> bool:
    return bool(setting.servers or (setting.skills and setting.model))


def scripted(objects: Objects, agent: Agent, script: str = _SCRIPT) -> Agent:
    """Returns the agent with a scripted model that runs one command and stops."""
    real = agent["provider"]
    assert real
    provider = Provider(
        name="scripted", api=real["api"], url=None, key_env=None, script_blob=objects.put(script.encode())
    )
    if real.get("subscription"):  # the harness is started differently for one
        provider["subscription"] = True
    return agent | {"provider": provider}


def check(objects: Objects, workers: Host, arm: str, assignment: Assignment) -> None:
    """Raises unless the arm's servers start, its harness works, and its model is offered every skill and tool."""
    from episodes.running.preflight import offered

    setting, who = LaunchContext(objects, assignment), f"the agent `{arm}`"
    listed = [(server, _tools_of(workers, setting, who, server)) for server in servers.of_arm(setting)]
    if assignment["harness"]["kind"] != "command":
        traffic = _check_harness(
            objects, workers, who, assignment, [t.name for _, tools in listed for t in tools]
        ).traffic
    elif not setting.model or not (traffic := _try(objects, workers, assignment).traffic).parts:
        return
    if listed or skills.of_arm(setting):
        offered.require(who, setting, harnesses.launch(setting), offered.Sent(traffic), listed)


def _tools_of(workers: Host, setting: LaunchContext, who: str, server: Server) -> "list[Tool]":
    from episodes.running.preflight import server_probe

    if not server.argv:
        return []
    setting.objects.commit()
    probed = workers.call(server_probe.probe, setting.objects, setting.assignment, server)
    if probed.failure:
        raise InputError(
            f"{who} would not run as planned: the MCP server `{server.name}`, which {server.origin} sets up, {probed.failure}",
            "mend the server; `runner shell BENCH --agent NAME --condition NAME` opens its jail, which has no network",
        )
    return probed.tools


def _check_harness(
    objects: Objects, workers: Host, who: str, assignment: Assignment, sought: list[str]
) -> _Result:
    """Raises unless the harness runs a command, and asks for the agent's model and effort as it does so."""

    def tried(effort: str | None) -> _Result:
        return _try(objects, workers, assignment | {"agent": agent | {"effort": effort}}, sought)

    agent, kind = assignment["agent"], assignment["harness"]["kind"]
    result = tried(effort := agent["effort"])
    if instead := _other_model(result, agent):
        raise InputError(
            f"{who} would not run as planned: {kind} asks for another model ({instead})",
            "name the model that it asks for, or use another harness or release",
        )
    has_options = "options" in assignment
    if result.failure and has_options and not _try(objects, workers, assignment | {"options": []}).failure:
        if not result.has_no_shell:  # an experiment may take it away
            raise InputError(
                f"{who} works without its options, but not with them; {result.failure}",
                f"give only what this release of {kind} accepts",
            )
        result = replace(result, failure=None)
    if result.failure and effort and not tried(None).failure:
        raise InputError(
            f"{who} works without an effort, but not with `{effort}`; {result.failure}",
            f"choose an effort that {kind} accepts for {agent['model']}",
        )
    if result.failure:
        raise HostError(
            f"{who} could not run a command and write a file in the jail; {result.failure}",
            "check its release, its full model name, the memory limit, and that the toolchain has bash",
        )
    if result.unread:
        raise InputError(
            f"{who} would not run as planned: {kind} ignores {result.unread} in `home`",
            "look in it for a setting with a wrong value",
        )
    if result.unsent and has_options:
        raise InputError(
            f"{who} would not run as planned: {kind} doesn't send the {result.unsent[0]} as it was written",
            "look for what replaces it in `args`, `env` and `home`",
        )
    for sent in dict.fromkeys(result.sent if effort else ()):
        if sent.effort == (effort or "").lower():
            continue
        # A thinking budget counts as the effort only if a made-up effort gets a different budget.
        if sent.effort or sent.budget is None or sent in tried(_NO_SUCH_EFFORT).sent:
            raise InputError(
                f"{who} would not run as planned: for the effort `{effort}`, {kind} sends {_describe(sent)}",
                f"choose an effort that {kind} passes on for {agent['model']}, or leave `effort` out",
            )
    return result


def _other_model(result: _Result, agent: Agent) -> str | None:
    """Returns what shows that the agent itself, and not just a helper, asked for another model."""
    if result.refused_models and not result.sent:
        return result.refused_models[0]
    others = (sent.model for sent in result.sent if sent.model != agent["model"])
    return next((f"{model}, not {agent['model']}" for model in others), None)


def _describe(sent: SentRequest) -> str:
    if sent.effort:
        return f"`{sent.effort}`"
    if sent.budget is None:
        return "no effort"
    return f"only a budget of {sent.budget:,} tokens, which the effort doesn't determine"


def _try(objects: Objects, workers: Host, assignment: Assignment, sought: Sequence[str] = ()) -> _Result:
    """`sought` names tools to search for, if the harness defers them."""
    from sandbox.gateway.traffic import Traffic

    limits = assignment["limits"] | {
        "time_ms": 180_000,
        "requests": 10,
        "tokens": None,
        "cost_usd": None,
        "output_bytes": 64 << 20,
    }
    names = [server.name for server in servers.of_arm(LaunchContext(objects, assignment))]
    query = " ".join(["mcp", *names, *sought])
    script = _TRIAL_SCRIPT + (f"find_tools = {canonical(query).decode()}\n" if names else "")
    trial = assignment | {
        "agent": scripted(objects, assignment["agent"], script),
        "limits": limits,
        "start_tree": assignment["start_tree"] if names else tree.EMPTY,  # a server may need the task's files
        "allow_commands": None,
        "prompt_blob": objects.put(_PROMPT.encode()),
        "checks": [],
        "trial": True,
    }
    objects.commit()
    execution, _ = attempt.unrecorded(workers, objects, new_id(), trial)
    traffic = Traffic.read(objects.get(blob) if (blob := execution.get("traffic_blob")) else b"")
    requests = [
        (exchange["model"], DIALECTS[exchange["dialect"]], traffic.request(exchange))
        for exchange in traffic.exchanges
        if "dialect" in exchange and not exchange["free"]
    ]
    body, tools = next(((body, d.tools(body)) for _, d, body in requests if d.tools(body)), ({}, []))
    wanted = {
        "task's prompt": _PROMPT,
        "`system_prompt`": options.system_prompt(objects, assignment.get("options", [])),
    }
    called = {
        call["name"] for each in traffic.exchanges if "reply" in each for call in each["reply"]["calls"]
    }
    unread = tree.find(objects, execution["workspace_tree"], UNREAD.encode())
    return _Result(
        # Requests without tools are side requests, such as for a title.
        [
            SentRequest(model, d.effort(body), _budget(body, d.HISTORY))
            for model, d, body in requests
            if d.tools(body)
        ],
        [exchange["reason"] for exchange in traffic.exchanges if exchange.get("refusal") == "model"],
        _failure(objects, execution),
        [name for name, text in wanted.items() if canonical(text)[1:-1] not in canonical(body)],
        bool(tools) and called.isdisjoint(tools) and execution["exit_code"] == 0,
        objects.text(unread.hash, 200) if unread else "",
        traffic,
    )


def _budget(body: Json, history: str) -> int | None:
    tables = nested(body, opaque=(history, "tools"))
    return next((table[key] for table in tables for key in _BUDGETS if type(table.get(key)) is int), None)


def _failure(objects: Objects, execution: Execution) -> str | None:
    written = tree.find(objects, execution["workspace_tree"], _MARK.encode())
    ended, code = execution["ended"], execution["exit_code"]
    if written and objects.get(written.hash) == b"42\n" and (ended, code) == ("exited", 0):
        return None
    tails = (
        objects.text(blob, 1500, max(objects.size(blob) - 1500, 0))
        for blob in (execution["stdout_blob"], execution["stderr_blob"])
    )
    return f"it ended as {ended} with code {code} and flags {execution['flags']}:\n{''.join(tails).strip()}"
