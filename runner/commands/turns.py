"""The commands that go back into a run's turns: `runner curve` and `fork`."""

from typing import Annotated

from typer import Option

from runner import terminal
from runner.commands.episodes import checked_note, conclude
from runner.options import AsJson, Jobs, Run, StoreDir, open_store


def curve(
    run: Run,
    again: Annotated[bool, Option("--again", help="Replay it, even if its curve is stored.")] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Grade a run's work as it stood after each turn that changed it. No model is asked."""
    from episodes.running import curve as plotting
    from episodes.store import find
    from episodes.views import curves
    from versions.units import show_score

    store = open_store(store_dir)
    found = find.run(store, run)
    if again or not curves.of_run(store.objects, found):
        plotting.make(store, found, terminal.note)
    made = curves.of_run(store.objects, find.run(store, found["run"]))
    assert made
    if as_json:
        return terminal.emit({"run": found["run"], **made})
    rows = [
        (p["turn"], p["outcome"], show_score(p["score"]), curves.checks_in_words(p)) for p in made["points"]
    ]
    if rows:
        terminal.table(("turn", "outcome", "score", "passed"), rows, numbers=["turn", "score"])
        terminal.out()
    terminal.out("\n".join(curves.findings(made)))
    if turn := made["broken_at"]:
        words = f"fork {found['run'][:8]} --at {turn - 1}"
        terminal.out(f"To go on from before that: {terminal.command(words, store_dir)}")
    return None


def fork(
    run: Run,
    at: Annotated[int, Option(min=0, metavar="TURN", help="How many of its turns to replay.")],
    model: Annotated[
        str | None, Option(metavar="NAME", help="Go on with another model of the same API.")
    ] = None,
    attempts: Annotated[
        int | None, Option(min=1, max=10_000, help="How many forks. Default: the attempts of its episode.")
    ] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="What these forks are for.")] = None,
    max_cost: Annotated[
        float | None,
        Option(min=0, metavar="USD", help="Stop, resumably, once the forks have cost this much."),
    ] = None,
    jobs: Jobs = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Replay a run's first turns, then go on live. Only the new turns are paid for."""
    from episodes.running import episode
    from episodes.running import fork as forking
    from episodes.store import find
    from runner import progress

    store, options = open_store(store_dir), forking.ForkOptions(at, model, attempts, checked_note(note))
    with progress.watcher() as watcher:
        ending = forking.start(
            store, find.run(store, run), options, episode.RunOptions(jobs, max_cost), watcher
        )
    conclude(store, ending, store_dir, as_json)
