"""`runner fork`: plans an episode whose attempts replay a run's first turns, and then go on live."""

from dataclasses import dataclass

from episodes.attempt import by_turn
from episodes.build import freezing
from episodes.records.assignment import assign
from episodes.records.kinds import EpisodeHead
from episodes.records.plan import Plan, read_plan
from episodes.records.run import Execution, Run
from episodes.running import episode
from episodes.running.divergence import CheckedReplay
from episodes.running.planning import plan
from episodes.running.scheduling.scheduler import Watcher
from episodes.running.turns import RecordedRun
from episodes.store import Store, find, new_id
from episodes.transcript import read, tool_use
from sandbox.gateway.dialects import APIS
from sandbox.workers import Workers
from versions.errors import InputError
from versions.model.manifest import read_manifest
from versions.model.roster import Agent, Roster
from versions.units import plural


@dataclass(frozen=True)
class ForkOptions:
    turn: int
    model: str | None = None
    attempts: int | None = None
    note: str = ""


def start(
    store: Store, run: Run, options: ForkOptions, pace: episode.RunOptions, watcher: Watcher
) -> episode.Ending:
    recorded = RecordedRun.open(store, run)
    if options.turn > len(recorded.turns):
        raise InputError(f"run {run['run']} has only {plural(len(recorded.turns), 'turn')}")
    with store.writing():
        version, roster, _ = freezing.resolve(store, run["version"], watcher.say)
        parents = find.episode(store, run["episode"])
        theirs = read_plan(store.objects, parents["plan_doc"])
        agent = _agent(recorded.assignment["agent"], options.model, [*theirs["agents"], *roster["agents"]])
        alone: Roster = {
            "agents": [agent],
            "conditions": [run["condition"]],
            "attempts": options.attempts or theirs["attempts"],
            "retries": theirs["retries"],
            "claims": [],
            "red_lines": [],
        }
        manifest = read_manifest(store.objects, version["version"])
        planned = plan.make(version["version"], manifest, alone, plan.Choice(tasks=[run["task"]]))
        planned["prefix"] = recorded.prefix(options.turn, goes_on=True)
        planned["replay_blob"] = run["traffic_blob"]
        _try_the_replay(recorded, planned, options.turn, watcher)
        head: EpisodeHead = {"episode": new_id(), "version": version["version"], "purpose": "fork"}
        head["fork"] = {"parent": run["run"], "turn": options.turn}
        if options.note:
            head["note"] = options.note
        if "masked" in parents:
            head["masked"] = parents["masked"]
        return episode.start_planned(store, head, planned, pace, watcher)


def _agent(agent: Agent, model: str | None, known: list[Agent]) -> Agent:
    """Returns the agent with another model, at the price that the benchmark gives any agent with that model."""
    if model is None or model == agent["model"]:
        return agent
    provider = agent["provider"]
    assert provider
    if not model or model.startswith("-") or model != "".join(model.split()) or not model.isprintable():
        raise InputError(f"{model!r} is not the name of a model")
    home = next((api for api in APIS.values() if model.startswith(api.model_prefixes)), None)
    if home and home.name != provider["api"] and provider["url"] == APIS[provider["api"]].url:
        raise InputError(
            f"{model} is a model of the {home.name} API, and the run's turns are in the {provider['api']} API"
        )
    price = next((each["price"] for each in known if each["model"] == model), None)
    return agent | {"model": model, "price": price}


def _try_the_replay(recorded: RecordedRun, planned: Plan, turn: int, watcher: Watcher) -> None:
    """Replays the run for free, and raises unless its first turns lead where they led before."""
    with Workers() as workers:
        checked = CheckedReplay(recorded, workers, watcher.say)
        if turn and checked.divergence and checked.divergence.turn <= turn:
            raise _diverged(*checked.divergence)
        for each in [each for each in (checked.calls if turn else ()) if each.turn <= turn][:1]:
            watcher.say(f"warning: in turn {each.turn} of the replay, {each.detail}")
        if turn and planned["agents"][0]["model"] != recorded.run["model"]:
            _try_the_model(recorded, planned, turn, workers)


def _try_the_model(recorded: RecordedRun, planned: Plan, turn: int, workers: Workers) -> None:
    """Raises unless the harness, started with another model, can follow the same turns."""
    objects, run, agent = recorded.objects, recorded.run, planned["agents"][0]
    manifest = read_manifest(objects, planned["version"])
    assignment = assign(planned["version"], manifest, run["task"], run["condition"], agent)
    assignment |= {"replay_blob": run["traffic_blob"], "prefix": recorded.prefix(turn, goes_on=False)}
    again = workers.call(by_turn.run_only, objects, assignment | {"masked": recorded.assignment["masked"]})
    used = {call.name for number, call in recorded.calls if number <= turn}
    if lacking := sorted((used & _tools_offered(recorded, run)) - _tools_offered(recorded, again)):
        raise InputError(
            f"with {agent['model']}, the harness lacks the tool {lacking[0]}, which those turns call",
            "choose a model that it gives the same tools",
        )
    for each in recorded.differences(again, turn, agent["model"]):
        if each.is_certain:
            raise _diverged(each.turn, each.detail)


def _diverged(turn: int, detail: str) -> InputError:
    return InputError(f"the replay diverges from turn {turn}: {detail}", f"fork --at {turn - 1} or earlier")


def _tools_offered(recorded: RecordedRun, execution: Execution) -> set[str]:
    traffic = read.of_execution(recorded.objects, execution, recorded.assignment["harness"]["kind"]).traffic
    return tool_use.declared(traffic)
