"""Finds the host's faults before an episode starts, when they cost nothing and count against no one."""

from collections.abc import Callable, Iterator

from episodes.attempt import attempt
from episodes.attempt.host import Host
from episodes.checks import browser
from episodes.records.assignment import Assignment, assign
from episodes.records.plan import Plan
from episodes.store import Store, amendments, new_id
from episodes.store.ledger import references
from episodes.workspace.room import Room
from sandbox import cgroups, remedies
from sandbox.config import Limits
from sandbox.output import Tail
from versions import tree
from versions.errors import HostError, InputError
from versions.manifest import Manifest, Place, place_of
from versions.objects import Objects, canonical
from versions.protocol import rules_of
from versions.roster import Agent, Provider

_MARK = "written-in-the-jail"
_TRIAL = f'[[steps]]\nsay = "A scripted trial."\nrun = "echo $((6 * 7)) > {_MARK}"\n'
_LIMITS = Limits(60_000, 1 << 30, 64 << 20, 512, 1 << 20)


def check(
    store: Store,
    workers: Host,
    manifest: Manifest,
    plan: Plan,
    say: Callable[[str], None],
    priced: bool = False,
) -> None:
    """Raises what would otherwise go wrong during the episode. With `priced`, every model needs a known price."""
    rules_of(manifest["protocol"])
    refuse_redacted(store, [plan, manifest, {"manifest_doc": plan["version"]}])
    tasks = [manifest["tasks"][name] for name in plan["tasks"]]
    store.objects.commit()
    priced = priced or any(task["limits"]["cost_usd"] is not None for task in tasks)
    for agent in plan["agents"]:
        if provider := agent["provider"]:
            workers.call(_has_key, provider)
            _provider_is_usable(store.objects, agent, provider, priced)
    for place in {canonical(place): place for place in map(place_of, tasks)}.values():
        workers.call(_open_a_jail, store.objects, place | {"protocol": manifest["protocol"] or 1})
    for assignment in _trials(manifest, plan):
        say(f"Trying {assignment['agent']['name']} against a scripted model, which is free")
        _harness_works(store.objects, workers, assignment)
    browsing = [task for task in tasks if any(check["kind"] == "browser" for check in task["checks"])]
    for task in {canonical([task["toolchain"], task["limits"]]): task for task in browsing}.values():
        workers.call(browser.preflight, store.objects, task)
    for limit in workers.call(cgroups.unenforced):
        say(
            f"warning: this host can't enforce the {limit} limit, and every run will be flagged; {remedies.DELEGATE_CGROUP}"
        )


def _trials(manifest: Manifest, plan: Plan) -> Iterator[Assignment]:
    """Yields an assignment for each agent with a published harness, in each toolchain and workdir."""
    tasks = {name: manifest["tasks"][name] for name in plan["tasks"]}
    one_of_each = {canonical([task["toolchain"], task["workdir"]]): name for name, task in tasks.items()}
    for agent in plan["agents"]:
        if agent["harness"] and manifest["harnesses"][agent["harness"]]["kind"] != "command":
            for task in one_of_each.values():
                yield assign(plan["version"], manifest, task, plan["conditions"][0], agent)


def refuse_redacted(store: Store, needed: object) -> None:
    """Raises if an object that `needed` names was redacted.

    Other bytes must never run under a version's hash.
    """
    if amendments.any_redaction(store):
        for reference in references.Walk(store.objects)(needed):
            if store.objects.successor(reference.hash) != reference.hash:
                raise InputError(
                    "part of what this needs was redacted, so it can't be run again",
                    "freeze the benchmark without the secret",
                )


def _open_a_jail(objects: Objects, place: Place) -> None:
    with Room(objects, place) as room:
        room.lay(tree.EMPTY)
        room.run(["/bin/sh", "-c", ":"], _LIMITS, Tail())


def _has_key(provider: Provider) -> None:
    from episodes.attempt import model

    model.access(provider)


def _provider_is_usable(objects: Objects, agent: Agent, provider: Provider, priced: bool) -> None:
    from episodes.attempt import model

    if provider["script_blob"]:
        model.script(
            objects.get(provider["script_blob"]).decode(), f"the script of the provider `{provider['name']}`"
        )
    for name, pricing in model.prices(agent, provider).items():
        if priced and not pricing.known:
            fix = f'add [prices."{name}"] with `input` and `output`, in dollars for a million tokens'
            raise InputError(f"a limit on cost needs the price of {name}, which is not known", fix)


def rehearsing(objects: Objects, agent: Agent) -> Agent:
    """Returns the agent with a scripted model in place of a real one. It runs one command and stops."""
    if not agent["provider"] or agent["provider"]["script_blob"]:
        return agent
    return _scripted(objects, agent)


def _scripted(objects: Objects, agent: Agent) -> Agent:
    assert agent["provider"]
    script, api = objects.put(_TRIAL.encode()), agent["provider"]["api"]
    return agent | {
        "provider": Provider(name="scripted", api=api, url=None, key_env=None, script_blob=script)
    }


def _harness_works(objects: Objects, workers: Host, assignment: Assignment) -> None:
    """Raises unless the harness can run a command for a scripted model.

    A harness whose tools are broken by the jail looks just like a weak model, and often exits with 0.
    """
    agent, limits = assignment["agent"], assignment["limits"]
    limits = limits | {
        "time_ms": 180_000,
        "requests": 10,
        "tokens": None,
        "cost_usd": None,
        "output_bytes": 64 << 20,
    }
    trial = assignment | {
        "agent": _scripted(objects, agent),
        "limits": limits,
        "start_tree": tree.EMPTY,
        "allow_commands": None,
        "prompt_blob": objects.put(b"Run one command."),
        "checks": [],
    }
    objects.commit()
    execution, _ = attempt.unrecorded(workers, objects, new_id(), trial)
    written = tree.find(objects, execution["workspace_tree"], _MARK.encode())
    if (
        not written
        or objects.get(written.hash) != b"42\n"
        or (execution["ended"], execution["exit_code"]) != ("exited", 0)
    ):
        how = f"it ended as {execution['ended']} with code {execution['exit_code']} and flags {execution['flags']}"
        tails = (
            objects.text(blob, 1500, max(objects.size(blob) - 1500, 0))
            for blob in (execution["stdout_blob"], execution["stderr_blob"])
        )
        raise HostError(
            f"the agent `{agent['name']}` could not run a command and write a file in the jail; {how}:\n{''.join(tails).strip()}",
            "check its release, its full model name, its effort, the memory limit, and that the toolchain has bash",
        )
