"""`runner shell`: opens an agent's or a check's jail, and runs a user's command in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from episodes.attempt.interactive import InteractiveCommand, run_command
from episodes.records import outcome
from episodes.records.assignment import assign
from episodes.records.plan import read_plan
from episodes.records.run import Run
from episodes.running.planning import draft
from episodes.running.preflight import readiness
from episodes.store import Store, find
from sandbox import jail
from sandbox.output import Output
from sandbox.workers import Workers
from versions.choices import picked
from versions.errors import InputError
from versions.freeze.benchmark_reader import Frozen
from versions.model.manifest import FrozenCheck, read_manifest
from versions.model.roster import BUILT_IN_AGENTS, Agent, built_in


@dataclass(frozen=True)
class ShellOptions:
    bench: str | None = None
    run: str | None = None  # a run to start from, which also supplies the defaults
    task: str | None = None
    agent: str | None = None
    condition: str | None = None
    checks: bool = False
    check: str | None = None


class Terminal(Output, Protocol):
    def connect(self, init: int) -> None:
        """Opens the jail's input: see `sandbox.console`."""


def arrange(store: Store, options: ShellOptions, say: Callable[[str], None]) -> InteractiveCommand:
    """Resolves the options into a jail to open. Hold `store.writing()` from here until the command ends."""
    run = None if options.run is None else _run_with_files(store, options.run, options.task)
    if options.bench is not None:
        source, masked = draft.read(store, options.bench, say), draft.masked(options.bench)
    elif run:
        episode = find.episode(store, run["episode"])
        version = (options.checks and run.get("graded_by")) or run["version"]
        plan = read_plan(store.objects, episode["plan_doc"])
        source, masked = (
            Frozen(version, read_manifest(store.objects, version), plan),
            episode.get("masked", []),
        )
    else:
        raise InputError("name a benchmark folder, a version or a run", "runner shell BENCH --task NAME")
    task = _task(run["task"] if run else options.task, list(source.manifest["tasks"]))
    conditions = list(source.manifest["tasks"][task]["starts"])
    condition = options.condition or (run["condition"] if run else source.roster["conditions"][0])
    picked("condition", [condition], conditions)
    assignment = assign(source.version, source.manifest, task, condition, _agent(options, run, source))
    assignment["masked"] = masked
    readiness.refuse_redacted(store, assignment)
    return InteractiveCommand(
        assignment, _check(options.check, assignment["checks"]) if options.checks else None, run
    )


def enter(
    store: Store, command: InteractiveCommand, argv: list[str], term: str | None, terminal: Terminal
) -> jail.JailResult:
    def hear(message: tuple[str, Any]) -> None:
        kind, value = message
        terminal.connect(value) if kind == "ready" else terminal.write(*value)

    store.objects.commit()  # so that the worker finds them
    with Workers() as workers:
        return workers.call(run_command, store.objects, command, argv, term, on_report=hear)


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


def _agent(options: ShellOptions, run: Run | None, source: Frozen) -> Agent:
    listed = {agent["name"]: agent for agent in source.roster["agents"] if agent["harness"]}
    if options.checks and options.agent and (run or options.agent != "reference"):
        raise InputError("a check's jail has no agent: it starts from --run, --agent reference or no work")
    if options.agent:
        picked("agent", [options.agent], [*listed, *BUILT_IN_AGENTS])
        return listed.get(options.agent) or built_in(options.agent)
    if run and not options.checks and run["agent"] in listed:
        return listed[run["agent"]]
    return built_in("noop")


def _check(name: str | None, checks: list[FrozenCheck]) -> FrozenCheck:
    if name is None:  # these open no jail
        return min(checks, key=lambda check: check["kind"] in ("answer", "transcript"))
    picked("check", [name], [check["name"] for check in checks])
    return next(check for check in checks if check["name"] == name)
