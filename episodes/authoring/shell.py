"""Finds the jail that a person asks for, and runs their command in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from episodes.attempt.interactive import InteractiveCommand, run_command
from episodes.records import outcome
from episodes.records.assignment import assign
from episodes.records.plan import read_plan
from episodes.records.run import Run
from episodes.running.planning import draft
from episodes.running.planning.draft import Draft
from episodes.running.preflight import readiness
from episodes.store import Store, find
from sandbox import jail
from sandbox.output import Output
from sandbox.workers import Workers
from versions.choices import picked
from versions.errors import InputError
from versions.model.manifest import FrozenCheck, read_manifest
from versions.model.roster import BUILT_IN_AGENTS, Agent, built_in


@dataclass(frozen=True)
class ShellOptions:
    bench: str | None = None
    run: str | None = None  # to start from; it stands in for whatever else isn't named
    task: str | None = None
    agent: str | None = None
    condition: str | None = None
    checks: bool = False
    check: str | None = None


class Terminal(Output, Protocol):
    def connect(self, init: int) -> None:
        """Opens the jail's input: see `sandbox.console`."""


def arrange(store: Store, wish: ShellOptions, say: Callable[[str], None]) -> InteractiveCommand:
    """Call it inside `store.writing()`, and stay there until the visit is over."""
    run = None if wish.run is None else _run_with_files(store, wish.run, wish.task)
    if wish.bench is not None:
        source, masked = draft.read(store, wish.bench, say), draft.masked(wish.bench)
    elif run:
        episode = find.episode(store, run["episode"])
        version = (wish.checks and run.get("graded_by")) or run["version"]
        plan = read_plan(store.objects, episode["plan_doc"])
        source, masked = (
            Draft(version, read_manifest(store.objects, version), plan),
            episode.get("masked", []),
        )
    else:
        raise InputError("name a benchmark folder, a version or a run", "runner shell BENCH --task NAME")
    task = _task(run["task"] if run else wish.task, list(source.manifest["tasks"]))
    conditions = list(source.manifest["tasks"][task]["starts"])
    condition = wish.condition or (run["condition"] if run else source.roster["conditions"][0])
    picked("condition", [condition], conditions)
    assignment = assign(source.version, source.manifest, task, condition, _agent(wish, run, source))
    assignment["masked"] = masked
    readiness.refuse_redacted(store, assignment)
    return InteractiveCommand(
        assignment, _check(wish.check, assignment["checks"]) if wish.checks else None, run
    )


def enter(
    store: Store, visit: InteractiveCommand, argv: list[str], term: str | None, visitor: Terminal
) -> jail.JailResult:
    def hear(message: tuple[str, Any]) -> None:
        kind, value = message
        visitor.connect(value) if kind == "ready" else visitor.write(*value)

    store.objects.commit()  # so that the worker finds them
    with Workers() as workers:
        return workers.call(run_command, store.objects, visit, argv, term, on_report=hear)


def _run_with_files(store: Store, reference: str, task: str | None) -> Run:
    run = find.run(store, reference)
    if not run.get("workspace_tree"):
        raise InputError(f"run {run['run']} left no files: {outcome.why(run)}")
    if task not in (None, run["task"]):
        raise InputError(f"run {run['run']} is of the task `{run['task']}`, not `{task}`")
    return run


def _task(name: str | None, tasks: list[str]) -> str:
    if name is None and len(tasks) > 1:
        raise InputError(f"the benchmark has {len(tasks)} tasks, so name one", f"add --task {tasks[0]}")
    return tasks[0] if name is None else picked("task", [name], tasks)[0]


def _agent(wish: ShellOptions, run: Run | None, source: Draft) -> Agent:
    listed = {agent["name"]: agent for agent in source.roster["agents"] if agent["harness"]}
    if wish.checks and wish.agent and (run or wish.agent != "reference"):
        raise InputError("a check's jail has no agent: it starts from --run, --agent reference or no work")
    if wish.agent:
        picked("agent", [wish.agent], [*listed, *BUILT_IN_AGENTS])
        return listed.get(wish.agent) or built_in(wish.agent)
    if run and not wish.checks and run["agent"] in listed:
        return listed[run["agent"]]
    return built_in("noop")


def _check(name: str | None, checks: list[FrozenCheck]) -> FrozenCheck:
    if name is None:  # an `answer` check opens no jail
        return min(checks, key=lambda check: check["kind"] == "answer")
    picked("check", [name], [check["name"] for check in checks])
    return next(check for check in checks if check["name"] == name)
