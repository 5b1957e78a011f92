"""Finds the host's faults before an episode starts, when they cost nothing and count against no one."""

from collections.abc import Callable

from episodes.attempt import attempt
from episodes.running.plan import attempt_manifest
from episodes.running.pool import Host
from episodes.store import Store, new_id
from episodes.store.ledger import references
from episodes.workspace.room import Room
from sandbox import cgroups, remedies
from sandbox.config import Limits
from sandbox.output import Tail
from versions import tree
from versions.errors import HostError, InputError
from versions.objects import Json, Objects, canonical
from versions.protocol import PROTOCOL

_MARK = "written-in-the-jail"
_TRIAL = f'[[steps]]\nsay = "A scripted trial."\nrun = "echo $((6 * 7)) > {_MARK}"\n'
_LIMITS = Limits(60_000, 1 << 30, 64 << 20, 512, 1 << 20)


def check(
    store: Store,
    workers: Host,
    manifest: Json,
    plan: Json,
    say: Callable[[str], None],
    priced: bool = False,
) -> None:
    if manifest["protocol"] != PROTOCOL:
        raise HostError(
            f"this version follows protocol {manifest['protocol']}, which this release can't run",
            "upgrade Coldbench",
        )
    refuse_redacted(store, [plan, manifest, {"manifest_doc": plan["version"]}])
    tasks = [manifest["tasks"][name] for name in plan["tasks"]]
    store.objects.commit()
    modelled = [agent for agent in plan["agents"] if agent["provider"]]
    for agent in modelled:
        workers.call(_has_key, agent["provider"])
        _provider_is_usable(
            store.objects, agent, priced or any(task["limits"]["cost_usd"] is not None for task in tasks)
        )
    places = ({key: task[key] for key in ("toolchain", "workdir", "writable", "env")} for task in tasks)
    for place in {canonical(place): place for place in places}.values():
        workers.call(_open_a_jail, store.objects, place)
    one_of_each = {
        canonical([task["toolchain"], task["workdir"]]): name
        for name, task in zip(plan["tasks"], tasks, strict=True)
    }
    for agent in modelled:
        for task in (
            one_of_each.values() if manifest["harnesses"][agent["harness"]]["kind"] != "command" else ()
        ):
            say(f"Trying {agent['name']} against a scripted model, which is free")
            _harness_works(
                store.objects,
                workers,
                attempt_manifest(plan["version"], manifest, task, plan["conditions"][0], agent),
            )
    browsing = [task for task in tasks if any(check["kind"] == "browser" for check in task["checks"])]
    for task in {canonical([task["toolchain"], task["limits"]]): task for task in browsing}.values():
        workers.call(_open_a_browser, store.objects, task)
    for limit in workers.call(cgroups.unenforced):
        say(
            f"warning: this host can't enforce the {limit} limit, and every run will be flagged; {remedies.DELEGATE_CGROUP}"
        )


def refuse_redacted(store: Store, needed: object) -> None:
    """Other bytes must never run under a version's hash."""
    if store.index.rows("SELECT 1 FROM revisions WHERE action = 'redact' LIMIT 1"):
        for reference in references.Walk(store.objects)(needed):
            if store.objects.successor(reference.hash) != reference.hash:
                raise InputError(
                    "part of what this needs was redacted, so it can't be run again",
                    "freeze the benchmark without the secret",
                )


def _open_a_jail(objects: Objects, place: Json) -> None:
    with Room(objects, place) as room:
        room.lay(tree.EMPTY)
        room.run(["/bin/sh", "-c", ":"], _LIMITS, Tail())


def _open_a_browser(objects: Objects, task: Json) -> None:
    from episodes.checks import browser

    browser.preflight(objects, task)


def _has_key(provider: Json) -> None:
    from episodes.attempt import model

    model.key(provider)


def _provider_is_usable(objects: Objects, agent: Json, priced: bool) -> None:
    from episodes.attempt import model

    provider = agent["provider"]
    if provider["script_blob"]:
        model.script(
            objects.get(provider["script_blob"]).decode(), f"the script of the provider `{provider['name']}`"
        )
    if not model.pricing(agent).known and priced:
        fix = f'add [prices."{agent["model"]}"] with `input` and `output`, in dollars for a million tokens'
        raise InputError(f"a limit on cost needs the price of {agent['model']}, which is not known", fix)


def rehearsing(objects: Objects, agent: Json) -> Json:
    """The agent with a scripted model in place of a real one. It runs one command and stops."""
    if not agent["provider"] or agent["provider"]["script_blob"]:
        return agent
    return _scripted(objects, agent)


def _scripted(objects: Objects, agent: Json) -> Json:
    script = {"name": "scripted", "url": None, "key_env": None, "script_blob": objects.put(_TRIAL.encode())}
    return agent | {"provider": agent["provider"] | script}


def _harness_works(objects: Objects, workers: Host, manifest: Json) -> None:
    """A harness whose tools are broken by the jail looks just like a weak model, and often exits with 0."""
    agent, limits = manifest["agent"], manifest["limits"]
    limits = limits | {
        "time_ms": 180_000,
        "requests": 10,
        "tokens": None,
        "cost_usd": None,
        "output_bytes": 64 << 20,
    }
    trial = {
        "agent": _scripted(objects, agent),
        "limits": limits,
        "start_tree": tree.EMPTY,
        "allow_commands": None,
    }
    trial["prompt_blob"] = objects.put(b"Run one command.")
    objects.commit()
    execution, _ = attempt.unrecorded(workers, objects, new_id(), manifest | trial | {"checks": []})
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
