"""The commands that read runs and check the store: `runner runs`, `show`, `checkout` and `verify`."""

from typing import Annotated

from typer import Exit, Option

from runner import terminal
from runner.options import AsJson, NewDir, Run, StoreDir, open_store
from versions.errors import InputError


def runs(
    episode: Annotated[str | None, Option(metavar="EPISODE", help="Only this episode's.")] = None,
    version: Annotated[
        str | None, Option("--version", metavar="VERSION", help="Only this version's.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="Only this task's.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")] = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Only this condition's.")] = None,
    outcome: Annotated[
        str | None, Option(metavar="WORD", help="Only this outcome, or not_pass, unscored or void.")
    ] = None,
    flag: Annotated[str | None, Option(metavar="NAME", help="Only those with this flag.")] = None,
    search: Annotated[
        str | None,
        Option(metavar="TEXT", help='Only those whose transcript or checks have each word or "phrase".'),
    ] = None,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Also list attempts that are running or were cut off.")
    ] = False,
    as_csv: Annotated[
        bool, Option("--csv", help="Print the viewer's CSV, which has the newest first.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """List runs, oldest first."""
    from dataclasses import replace
    from math import inf

    from episodes.records import labels
    from episodes.store import find, listing
    from episodes.views import published
    from versions import units

    if as_csv and (as_json or unfinished):
        raise InputError("--csv lists graded runs as the viewer does, so it takes no --json or --unfinished")
    store = open_store(store_dir)
    chosen = None if episode is None else find.episode(store, episode)["episode"]
    given = {"episode": chosen, "version": version, "task": task, "agent": agent, "condition": condition}
    given |= {"outcome": outcome, "flag": flag}
    filters = {name: value for name, value in given.items() if value is not None}
    selection = listing.Selection(filters, "-started" if as_csv else "started", unfinished=unfinished)
    if search is not None:
        from episodes.exchange.publish.audience import OWNER
        from episodes.views.search import narrowed

        selection, _ = narrowed(store, selection, search, OWNER, patience_s=inf)
    found = listing.select(store, selection)
    for problem in listing.unknown_names(store, filters):
        terminal.note(f"warning: {problem}")
    if as_csv:
        from episodes.views import run_table

        return terminal.data(run_table.lines(store, found))
    if as_json:
        return terminal.emit(published.summary(store.objects, run) for run in found)
    rows = [
        (
            run["run"][:12],
            run["episode"][:8],
            run["task"],
            labels.arm(run),
            run["attempt"],
            labels.result(run) if "outcome" in run else None,
        )
        + (run.get("ended"), units.show_time(run.get("wall_ms")), " ".join(labels.marks(run, chosen)))
        for run in found
    ]
    if rows:
        terminal.table(
            ("run", "episode", "task", "arm", "#", "outcome", "ended", "time", "notes"), rows, ["#", "time"]
        )
    if open_ := listing.count(store, replace(selection, unfinished=True)) - listing.count(store, selection):
        terminal.out(
            f"Running or cut off: {units.plural(open_, 'more attempt')}. List them with --unfinished."
        )
    elif not rows and (filters.keys() - {"episode"} or search is not None):
        terminal.out("No run matches.")
    elif not rows:
        terminal.out("No run yet. Make some with `runner episode BENCH`, or try `runner demo`.")
    return None


def show(
    run: Run,
    full: Annotated[bool, Option("--full", help="Shorten no output.")] = False,
    atif: Annotated[bool, Option("--atif", help="Print the transcript as an ATIF trajectory.")] = False,
    raw: Annotated[
        bool, Option("--raw", help="Print what the harness itself printed, in place of the transcript.")
    ] = False,
    requests: Annotated[
        bool, Option("--requests", help="Print what the model was sent: system prompt, tools and settings.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Print one run: its outcome, checks, changes and transcript."""
    from episodes.store import find
    from episodes.views import published
    from runner import run_view

    if requests and (atif or raw):
        raise InputError("--requests takes no --atif or --raw")
    store = open_store(store_dir)
    found = find.run(store, run)
    if requests:
        from episodes.transcript import requests as recorded
        from runner import requests_view

        if "traffic_blob" in found and not store.objects.has(store.objects.successor(found["traffic_blob"])):
            raise InputError(
                "this store doesn't have the run's traffic", "an export has it only with --include traffic"
            )
        sent = recorded.sent_requests(store.objects, found)
        if as_json:
            terminal.emit({**published.detailed(store, found), "requests": sent})
        else:
            requests_view.show(sent, full)
    elif atif:
        from episodes.views.atif import trajectory

        terminal.emit(trajectory(store.objects, found))
    elif as_json:
        terminal.emit(published.detailed(store, found))
    else:
        run_view.show(store, found, full, raw)


def checkout(run: Run, folder: NewDir, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Write the files that a run left into a folder."""
    from episodes.store import find
    from episodes.views import published

    store = open_store(store_dir)
    found = find.run(store, run)
    published.checkout(store.objects, found, folder)
    if as_json:
        terminal.emit({"run": found["run"], "workspace_hash": found["workspace_tree"], "folder": folder})
    else:
        terminal.out(
            f"Wrote the workspace of run {found['run']} to {folder}. An agent made it: look before you run it."
        )


def verify(
    head: Annotated[
        str | None,
        Option(metavar="SEQ:HASH", help="A head kept elsewhere, to catch truncation and rewrites."),
    ] = None,
    chain_only: Annotated[bool, Option("--chain-only", help="Check the ledger and not the objects.")] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Check the ledger's chain, every object and the unpacked trees."""
    from episodes.store import locate
    from episodes.store.ledger import verify as verification
    from episodes.store.ledger.chain import Head
    from versions.units import plural

    verdict = verification.verify(locate(store_dir), None if head is None else Head.parse(head), chain_only)
    if as_json:
        terminal.emit(
            vars(verdict)
            | {"ok": not verdict.problems, "records": verdict.head.seq, "head": str(verdict.head)}
        )
    else:
        for line in [*(f"damaged: {p}" for p in verdict.problems), *(f"note: {n}" for n in verdict.notes)]:
            terminal.out(line)
        if not verdict.problems:
            counts = [plural(verdict.head.seq, "record")]
            if not chain_only:
                counts.append(plural(verdict.objects, "object"))
            counts += [
                f"{n:,} {what}"
                for what, n in (("withheld", verdict.withheld), ("redacted", verdict.redacted))
                if n
            ]
            terminal.table((), [("ok", ", ".join(counts)), ("head", verdict.head)])
    raise Exit(1 if verdict.problems else 0)
