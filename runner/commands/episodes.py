"""The commands that run and list episodes: `runner episode`, `follow`, `stop` and `episodes`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from runner import terminal
from runner.options import AsJson, Episode, Jobs, StoreDir, Tags, Tasks, open_store
from versions.errors import HostError, InputError, Problem

if TYPE_CHECKING:
    from episodes.running.episode import Ending
    from episodes.store import Store

_MAX_NOTE = 200


def episode(
    bench: Annotated[
        str | None, Argument(metavar="BENCH|VERSION", help="A benchmark folder, or a version such as shop@3.")
    ] = None,
    agent: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this agent; `reference` and `noop` are built in. Repeatable."),
    ] = None,
    task: Tasks = None,
    tag: Tags = None,
    attempts: Annotated[
        int | None,
        Option(min=1, max=10_000, help="Attempts per task and arm. Default: the benchmark's, or 3."),
    ] = None,
    jobs: Jobs = None,
    seed: Annotated[int | None, Option(min=-(2**53), max=2**53, help="Fixes the order of attempts.")] = None,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="What this episode is for. It is published with the episode.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="EPISODE", help="Finish an episode that was stopped or cut off.")
    ] = None,
    redo_voided: Annotated[
        bool, Option("--redo-voided", help="With --resume: give each voided run a new, linked attempt.")
    ] = False,
    reuse: Annotated[
        bool,
        Option(
            "--reuse", help="Count every earlier run of the same input, and attempt only what is missing."
        ),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the attempts and their likely time and cost, and run nothing.")
    ] = False,
    max_cost: Annotated[
        float | None,
        Option(min=0, metavar="USD", help="Stop, resumably, once the whole episode has cost this much."),
    ] = None,
    cluster: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run the attempts on this Ray cluster. --jobs is then per host."),
    ] = None,
    rehearse: Annotated[
        bool, Option("--rehearse", help="Use a scripted model in place of every real one. It is free.")
    ] = False,
    detach: Annotated[
        bool, Option("--detach", help="Plan, then go on in the background, after the episodes ahead.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a benchmark, then run every agent on every task in the jail."""
    from episodes.running import episode as episodes
    from episodes.running.planning.plan import Choice
    from runner import progress

    choice = Choice(agent or [], task or [], attempts, seed, reuse, tag or [])
    if resume is not None and (bench or rehearse or note or choice != Choice()):
        raise InputError(
            "--resume follows the saved plan, so it takes no benchmark, --agent, --task, --tag, --attempts, --seed, --note or --reuse"
        )
    if resume is None and not bench:
        raise InputError("name a benchmark folder or a version", "runner episode BENCH")
    if redo_voided and resume is None:
        raise InputError("--redo-voided goes with --resume", "runner episode --resume EPISODE --redo-voided")
    note = checked_note(note)
    if detach and dry_run:
        raise InputError("--dry-run runs nothing, so there is nothing to --detach")
    detacher = _Detacher(store_dir, as_json) if detach else None
    store, pace = open_store(store_dir), episodes.RunOptions(jobs, max_cost, cluster, detacher)
    purpose = "rehearsal" if rehearse else "benchmark"
    if dry_run:
        from episodes.running import dry_run as dry
        from runner import forecast_view

        forecast = (
            dry.start(store, bench, choice, pace, terminal.note, purpose)
            if bench
            else dry.resume(store, resume or "", pace, redo_voided)
        )
        (terminal.emit if as_json else forecast_view.show)(forecast)
        return
    with progress.Lines() if detach else progress.watcher() as watcher:
        ending = (
            episodes.start(store, bench, choice, pace, watcher, purpose, note)
            if bench
            else episodes.resume(store, resume or "", pace, watcher, redo_voided)
        )
    if detacher and detacher.background.is_detached:  # `follow` prints its results
        raise_unless_finished(ending, store_dir)
    else:
        conclude(store, ending, store_dir, as_json)


def checked_note(note: str | None) -> str:
    if len(words := " ".join((note or "").encode(errors="replace").decode().split())) > _MAX_NOTE:
        raise InputError(f"--note is limited to {_MAX_NOTE} characters")
    return words


class _Detacher:
    """Forks, so that only the child returns. Called with the episode's id, it says where to look and detaches."""

    def __init__(self, store_dir: Path | None, as_json: bool) -> None:
        from runner import background

        self._store_dir, self._as_json = store_dir, as_json
        if isinstance(forked := background.fork(), int):
            raise Exit(forked)
        self.background = forked

    def __call__(self, episode: str) -> None:
        from episodes.store import queue

        log = queue.log_of(open_store(self._store_dir), episode)
        if self._as_json:
            terminal.emit({"episode": episode, "log": log})
        else:
            commands = [
                (verb, terminal.command(f"{verb} {episode[:8]}", self._store_dir))
                for verb in ("follow", "stop")
            ]
            terminal.table((), [("episode", episode), ("log", log), *commands])
        self.background.detach(log)


def follow(episode: Episode, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Show a detached episode's progress until it ends, and exit with its code. Ctrl-C leaves it running."""
    from episodes.running import following

    store = open_store(store_dir)
    conclude(
        store, following.follow(store, following.find_id(store, episode), terminal.note), store_dir, as_json
    )


def stop(episode: Episode, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Stop an episode that is running or queued. It can be resumed."""
    from episodes.running import following

    store = open_store(store_dir)
    if not (ending := following.stop(store, episode := following.find_id(store, episode))):
        if as_json:
            terminal.emit({"episode": episode, "ending": "interrupted", "runs": []})
        terminal.note("The episode has left the queue. It was not yet planned, so to run it, start it again.")
        return
    _print_ending(store, ending, store_dir, as_json)
    if ending.reason != "finished":
        again = terminal.command(f"episode --resume {ending.episode['episode']}", store_dir)
        terminal.note(f"The episode is stopped. To go on: {again}")


def conclude(store: "Store", ending: "Ending", store_dir: Path | None, as_json: bool) -> None:
    """Prints an episode's results, and raises unless it finished with a task to score."""
    from episodes.records.plan import read_plan
    from episodes.store import find

    _print_ending(store, ending, store_dir, as_json)
    raise_unless_finished(ending, store_dir)
    episode = find.episode(store, ending.episode["episode"])
    if episode["excluded"].keys() >= set(read_plan(store.objects, episode["plan_doc"])["tasks"]):
        label = find.label(find.version(store, episode["version"]))
        raise InputError("no task is left to score", terminal.command(f"validate {label}", store_dir))


def _print_ending(store: "Store", ending: "Ending", store_dir: Path | None, as_json: bool) -> None:
    from episodes.analysis import excluded_tasks, report_warnings
    from episodes.records.plan import read_plan
    from episodes.store import find, runs, status
    from episodes.views import published
    from runner import results_view

    named = {
        "episode": ending.episode["episode"],
        "version": ending.episode["version"],
        "head": str(store.ledger.head()),
    }
    episode = find.episode(store, named["episode"])
    state = status.episode_status(store, episode)
    plan, excluded = read_plan(store.objects, episode["plan_doc"]), episode["excluded"]
    evidence = {task: excluded_tasks.evidence(store.objects, each) for task, each in excluded.items()}
    if episode["reused_runs"]:
        report_warnings.refuse_unless_graded_alike(store, [episode])
    if as_json:
        costs = {"cost_usd": state["cost_usd"], "runs_of_unknown_cost": state["runs_of_unknown_cost"]}
        finished = (published.summary(store.objects, run) for run in runs.counted_in(store, named["episode"]))
        ended: dict[str, object] = {"ending": ending.reason, "reused": plan.get("reused", [])}
        ended |= excluded_tasks.for_report(store.objects, excluded, with_tests=True)
        ended["evidence"] = evidence
        terminal.emit(named | costs | ended | {"runs": finished})
    else:
        count = results_view.show(store, named["episode"])
        terminal.table(
            (),
            [
                *named.items(),
                *([("cost", cost)] if (cost := status.cost_in_words(state)) else []),
                (
                    "runs",
                    f"{count}  ({terminal.command('runs --episode ' + named['episode'][:8], store_dir)})",
                ),
            ],
        )
    for warning in report_warnings.of_reuse(store, episode):
        terminal.note(warning)
    for task, each in excluded.items():
        sys.stdout.flush()
        terminal.note(
            f"warning: mend the task {task}. It is {each['reason']}, so it is not scored: {each['detail']}"
        )
        if not as_json:
            terminal.indented(evidence[task])


def raise_unless_finished(ending: "Ending", store_dir: Path | None) -> None:
    from sandbox.errors import SandboxError

    again = terminal.command(f"episode --resume {ending.episode['episode']}", store_dir)
    if isinstance(error := ending.error, Problem | SandboxError):
        raise HostError(error.message, f"{error.fix}; then {again}" if error.fix else again)
    if isinstance(error, OSError):
        raise HostError(f"the episode stopped: {error.strerror} ({error.filename or 'in the store'})", again)
    if error:
        raise error
    if ending.reason == "unfilled":
        why = ending.fault or "the host or provider kept failing"
        raise HostError(f"some attempts have no scored run: {why}", again)
    if ending.reason == "max_cost":
        terminal.note(f"The episode stopped at --max-cost. To go on, give a higher one or none: {again}")
    if ending.reason == "interrupted":
        raise Exit(terminal.fail("the episode was interrupted", again, 130))


def episodes(store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """List every episode, with how far it came."""
    from episodes.records import labels
    from episodes.store import queue, status

    found = status.newest(store := open_store(store_dir))[::-1]
    for entry in queue.waiting(store):
        if all(entry["episode"] != each["episode"] for each in found):
            terminal.note(
                f"{entry['episode']} of {entry['label']} is queued, and is planned when its turn comes"
            )
    if as_json:
        terminal.emit(found)
    elif not found:
        terminal.out("No episode yet. Run one with `runner episode BENCH`, or try `runner demo`.")
    else:
        any_note = any(e["note"] for e in found)
        any_checkout = any(e["checkouts"] for e in found)
        rows = [
            (
                e["episode"],
                e["label"],
                e["started_at"][:16].replace("T", " "),
                e["purpose"],
                e["status"],
                f"{e['filled']}/{e['planned']}" + (f" and {e['reused']} reused" if e["reused"] else ""),
                status.cost_in_words(e),
                *([labels.checkouts(e["checkouts"])] if any_checkout else []),
                *([e["note"] or ""] if any_note else []),
            )
            for e in found
        ]
        terminal.table(
            (
                "episode",
                "version",
                "started (UTC)",
                "purpose",
                "status",
                "attempts",
                "cost",
                *(["harness commit"] if any_checkout else []),
                *(["note"] if any_note else []),
            ),
            rows,
            numbers=["attempts", "cost"],
        )
