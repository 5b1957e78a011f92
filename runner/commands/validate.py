"""The `runner validate` command, which checks that every task can pass and can fail."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from runner import terminal
from runner.commands.episodes import raise_unless_finished
from runner.options import AsJson, Bench, Jobs, StoreDir, Tags, Tasks, open_store

if TYPE_CHECKING:
    from episodes.authoring.deep.audit import Audit
    from episodes.authoring.learn import LearnedTests
    from episodes.authoring.validate import Flaw

_MAX_NAMED = 10
_VERBS = {"cannot_pass": "can't pass", "cannot_fail": "can't fail", "flaky": "is flaky"}


def validate(
    bench: Bench,
    task: Tasks = None,
    tag: Tags = None,
    attempts: Annotated[
        int, Option(min=1, max=10_000, help="How often to repeat each task, to find flaky checks.")
    ] = 3,
    learn: Annotated[
        bool, Option("--learn", help="First write fail_to_pass and pass_to_pass into each task.toml.")
    ] = False,
    deep: Annotated[
        bool, Option("--deep", help="Then look for weak tests, unstated names and leaked solutions.")
    ] = False,
    jobs: Jobs = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Prove that every task passes with `reference` and fails with `noop`."""
    from episodes.authoring import validate as validation
    from episodes.authoring.learn import learn_test_lists
    from episodes.checks.kinds.tests import names_its_tests
    from episodes.running import episode as episodes
    from episodes.running.planning import plan
    from episodes.store import runs
    from runner import progress
    from versions.model.manifest import read_manifest
    from versions.model.roster import BUILT_IN_AGENTS
    from versions.units import plural

    store, choice = (
        open_store(store_dir),
        plan.Choice(list(BUILT_IN_AGENTS), task or [], attempts, tags=tag or []),
    )
    with progress.watcher() as watcher:
        all_learned = (
            learn_test_lists(store, Path(bench), choice, attempts, jobs, watcher.say) if learn else []
        )
        ending = episodes.start(store, bench, choice, episodes.RunOptions(jobs), watcher, purpose="validate")
    raise_unless_finished(ending, store_dir)
    named = {"episode": ending.episode["episode"], "version": ending.episode["version"]}
    manifest, made = read_manifest(store.objects, named["version"]), runs.of_episode(store, named["episode"])
    found, audited = validation.findings(store.objects, manifest, made), None
    if deep:
        from episodes.authoring.deep import audit

        tasks = sorted({run["task"] for run in made})
        audited = audit.audit(store, manifest, tasks, audit.accepted_in(bench, tasks), jobs, terminal.note)
        found["ok"] &= not audited["findings"]
    if as_json:
        terminal.emit({**named, **found, **(audited or {})} | ({"learnt": all_learned} if learn else {}))
        raise Exit(0 if found["ok"] else 1)
    for learned in all_learned:
        _print_left_out(learned)
    for problem in found["problems"]:
        # Lists that came with a task, such as SWE-bench's, define it.
        has_lists = any(map(names_its_tests, manifest["tasks"][problem["task"]]["checks"]))
        _print_problem(problem, store_dir, may_learn=not (learn or has_lists))
    for hint in found["suggestions"]:
        terminal.out(
            f"{hint['task']}: the check “{hint['check']}” could have min_tests = {hint['min_tests']}"
        )
    valid = found["tasks"] - len({problem["task"] for problem in found["problems"]})
    terminal.out(f"{valid} of {plural(found['tasks'], 'task')} pass with `reference` and fail with `noop`.")
    if audited:
        _print_audit(audited)
    raise Exit(0 if found["ok"] else 1)


def _print_audit(audited: "Audit") -> None:
    from versions.units import plural

    for each in audited["findings"]:
        terminal.out(f"\n{each['task']}: {each['kind']}: {each['detail']}")
        terminal.indented(each["evidence"], "      ")
        terminal.out(f"    {each['remedy']}")
        terminal.out(
            f"    To accept it, put this in task.toml: accept = {json.dumps([each['id']], ensure_ascii=False)}"
        )
    terminal.out()
    for note in audited["not_audited"]:
        terminal.out(f"note on {note['task']}: {note['note']}")
    accepted = f", and {len(audited['accepted'])} accepted" if audited["accepted"] else ""
    terminal.out(f"The audit has {plural(len(audited['findings']), 'finding')}{accepted}.")


def _print_left_out(learned: "LearnedTests") -> None:
    reasons = {
        "flaky": learned["flaky"],
        "always failing": learned["always_fail"],
        "broken by the solution": learned["broken_by_solution"],
        "only in the solution's own files": learned["only_in_solution"],
    }
    for reason, tests in reasons.items():
        if tests:
            terminal.out(f"{learned['task']}: left out of “{learned['check']}” as {reason}:")
            _print_tests(tests)


def _print_problem(problem: "Flaw", store_dir: Path | None, may_learn: bool) -> None:
    under = "" if problem["condition"] == "default" else f" under {problem['condition']}"
    terminal.out(f"{problem['task']}{under} {_VERBS[problem['problem']]}: {problem['detail']}")
    _print_tests(problem["tests"], "failed: ")
    if problem["leave"]:
        terminal.out(
            "    The solution's change to what looks like a test runner's settings was undone. If the runner"
            f" doesn't load it, give the check: leave = {json.dumps(problem['leave'], ensure_ascii=False)}"
        )
    elif problem["tests"] and may_learn:
        terminal.out("    To go by the tests that the solution passes, add --learn.")
    terminal.out(f"    {terminal.command('show ' + problem['run'][:8], store_dir)}")


def _print_tests(tests: list[str], label: str = "") -> None:
    for name in tests[:_MAX_NAMED]:
        terminal.out(f"    {label}{name}")
    if len(tests) > _MAX_NAMED:
        terminal.out("    and more, which --json lists")
