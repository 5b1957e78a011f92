"""Checks keys, prices, jails and harnesses before an episode starts, so that a fault costs nothing."""

from collections.abc import Callable

from episodes.attempt.host import Host
from episodes.checks.kinds import PREFLIGHTS
from episodes.records.plan import Plan
from episodes.running.preflight import passed_trials, trial
from episodes.store import Store, amendments
from episodes.store.ledger import references
from episodes.workspace.environment_factory import single_jail
from sandbox import cgroups, remedies
from sandbox.config import Limits
from sandbox.output import Tail
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects, canonical
from versions.model.manifest import Manifest, Place, on_grader, place_of
from versions.model.roster import Agent, Provider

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
    refuse_redacted(store, [plan, manifest, {"manifest_doc": plan["version"]}])
    try_out(store, workers, manifest, plan, say, priced)


def try_out(
    store: Store,
    workers: Host,
    manifest: Manifest,
    plan: Plan,
    say: Callable[[str], None],
    priced: bool = False,
) -> None:
    """Like `check`, for a caller that has already made sure that nothing it needs was redacted."""
    tasks = [manifest["tasks"][name] for name in plan["tasks"]]
    store.objects.commit()
    priced = priced or any(task["limits"]["cost_usd"] is not None for task in tasks)
    for agent in plan["agents"]:
        if provider := agent["provider"]:
            workers.call(_has_key, provider)
            _provider_is_usable(store.objects, agent, provider, priced)
    graded = [on_grader(task) for task in tasks]
    for place in {canonical(place): place for place in map(place_of, [*tasks, *graded])}.values():
        workers.call(_open_a_jail, store.objects, place)
    for arm, assignment in trial.assignments(store.objects, manifest, plan):
        if not (passed := passed_trials.mark(store.objects, workers, assignment)).exists():
            say(f"Trying {arm} against a scripted model, which is free")
            trial.check(store.objects, workers, arm, assignment)
            passed_trials.remember(passed)
    for kind, tries_the_host in PREFLIGHTS.items():
        having = [task for task in graded if any(check["kind"] == kind for check in task["checks"])]
        for task in {canonical([task["toolchain"], task["limits"]]): task for task in having}.values():
            workers.call(tries_the_host, store.objects, task)
    fewest_cpus = min(filter(None, (task["limits"].get("cpus") for task in tasks)), default=None)
    if not workers.call(cgroups.can_limit_cpus, fewest_cpus):
        say(
            "warning: this host can't enforce the cpus limit, and every run of a task that sets it will be "
            f"flagged; {remedies.GET_A_CGROUP}"
        )


def refuse_redacted(store: Store, needed: object) -> None:
    """Raises if an object that `needed` names was redacted: other bytes must never run under a version's
    hash."""
    if has_redacted_objects(store, needed):
        raise InputError(
            "part of what this needs was redacted or withdrawn, so it can't be run again",
            "freeze the benchmark without the secret",
        )


def has_redacted_objects(store: Store, needed: object) -> bool:
    """Says whether an object that `needed` names was redacted or withdrawn."""
    return amendments.any_redaction(store) and any(
        store.objects.successor(reference.hash) != reference.hash
        for reference in references.Walk(store.objects)(needed)
    )


def _open_a_jail(objects: Objects, place: Place) -> None:
    with single_jail(objects, place) as jail:
        jail.load_workspace(tree.EMPTY)
        jail.run(["/bin/sh", "-c", ":"], _LIMITS, Tail())


def _has_key(provider: Provider) -> None:
    from episodes.attempt import model_access

    model_access.access(provider)


def _provider_is_usable(objects: Objects, agent: Agent, provider: Provider, priced: bool) -> None:
    from episodes.attempt import model_access

    if provider["script_blob"]:
        model_access.script(
            objects.get(provider["script_blob"]).decode(), f"the script of the provider `{provider['name']}`"
        )
    for name, pricing in model_access.prices(agent, provider).items():
        if priced and not pricing.known:
            fix = f'add [prices."{name}"] with `input` and `output`, in dollars for a million tokens'
            raise InputError(f"a limit on cost needs the price of {name}, which is not known", fix)


def with_scripted_model(objects: Objects, agent: Agent) -> Agent:
    """Returns the agent with a scripted model in place of a real one. It runs one command and stops."""
    if not agent["provider"] or agent["provider"]["script_blob"]:
        return agent
    return trial.scripted(objects, agent)
