"""correct, regrade, submit."""

import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from runner import terminal
from runner.options import AsJson, Bench, Episode, Jobs, Run, StoreDir, open_store
from versions.errors import InputError

Reason = Annotated[str, Option(metavar="TEXT", help="Why. It is published with the revision.")]
Author = Annotated[
    str | None, Option(metavar="NAME", envvar="RUNNER_AUTHOR", help="Default: your login name.")
]


def author_or_login(author: str | None) -> str:
    try:
        return getpass.getuser() if author is None else author
    except (KeyError, OSError):
        raise InputError("this user has no login name", "add --author NAME") from None


def correct(
    run: Run,
    reason: Reason,
    author: Author = None,
    void: Annotated[bool, Option("--void", help="Take the run out of the scores.")] = False,
    reinstate: Annotated[bool, Option("--reinstate", help="Put a voided run back.")] = False,
    outcome: Annotated[str | None, Option(metavar="O", help="pass, partial, fail, error or timeout.")] = None,
    note: Annotated[bool, Option("--note", help="Change nothing; the reason is the note.")] = False,
    redact: Annotated[
        str | None,
        Option(metavar="TEXT", help="Remove this text from the whole store; - reads it from stdin."),
    ] = None,
    text: Annotated[
        str | None, Argument(metavar="[NOTE]", help="With --note: a text beside the reason.")
    ] = None,
    supersedes: Annotated[
        int | None, Option(metavar="N", help="Refuse unless the run is still at this revision.")
    ] = None,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Append a revision to a run. Measurements never change."""
    import sys

    from episodes.exchange import published
    from episodes.records import labels
    from episodes.revisions import corrections
    from episodes.store import amendments, find

    given = {
        "void": void or None,
        "reinstate": reinstate or None,
        "outcome": outcome,
        "note": note or None,
        "redact": redact,
    }
    if len(actions := [name for name, value in given.items() if value is not None]) != 1 or (
        text and not note
    ):
        raise InputError("give exactly one of --void, --reinstate, --outcome, --note and --redact")
    value = sys.stdin.read().strip("\r\n") if redact == "-" else outcome or redact or text or ""
    kept = open_store(store)
    found = find.run(kept, run)
    correction = corrections.Correction(actions[0], author_or_login(author), reason, value)
    found = corrections.correct(
        kept, found["run"], found["revision"] if supersedes is None else supersedes, correction
    )
    if redact is not None:
        terminal.note(
            "Revoke the secret too: copies that are compressed or encoded, such as git commits, were not found or changed."
        )
    if as_json:
        return terminal.emit({**published.summary(kept.objects, found), "head": str(kept.ledger.head())})
    what = labels.summary(amendments.revisions_of(kept, found["run"])[-1])
    return terminal.table(
        (),
        [("run", found["run"]), ("revision", f"{found['revision']}  {what}"), ("head", kept.ledger.head())],
    )


def regrade(
    episode: Episode,
    bench: Bench,
    reason: Reason,
    author: Author = None,
    jobs: Jobs = None,
    checks_only: Annotated[
        bool,
        Option("--checks-only", help="Go ahead though its harnesses, or its conditions' options, differ."),
    ] = False,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Grade an episode's stored work with another version's checks. No agent runs."""
    from episodes.exchange import published
    from episodes.records import labels
    from episodes.revisions import regrade as regrading
    from episodes.revisions.revision import signed
    from episodes.store import find, runs

    kept = open_store(store)
    found, signature = find.episode(kept, episode), signed(author_or_login(author), reason)
    version, before = regrading.regrade(kept, found, bench, signature, jobs, terminal.note, checks_only)
    after = [run for run in runs.each(kept, found["episode"]) if run["run"] in before]
    moved = [run for run in after if run["outcome"] != before[run["run"]]]
    named = {"episode": found["episode"], "version": version, "head": str(kept.ledger.head())}
    if lenders := runs.lenders(kept, found["episode"]):
        terminal.note(
            f"note: the runs that it reused were not regraded. They belong to {', '.join(lenders)}, which can be too."
        )
    if as_json:
        return terminal.emit(
            named | {"changed": len(moved), "runs": (published.summary(kept.objects, run) for run in after)}
        )
    terminal.table(
        (),
        [
            (run["run"][:12], run["task"], labels.arm(run), before[run["run"]], "→", run["outcome"])
            for run in moved
        ],
    )
    return terminal.table(
        (), [("regraded", f"{len(after):,}, of which {len(moved):,} changed outcome"), *named.items()]
    )


def submit(
    version: Annotated[str, Argument(metavar="VERSION")],
    folder: Annotated[Path, Argument(metavar="DIR", help="The finished workspace.")],
    task: Annotated[str, Option(metavar="T")],
    agent: Annotated[str, Option(metavar="NAME", help="Who or what did the work.")],
    condition: Annotated[
        str | None, Option(metavar="NAME", help="Needed if the version has several.")
    ] = None,
    answer: Annotated[str, Option(metavar="TEXT", help="The final answer, for checks that read one.")] = "",
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Record and grade work done by hand."""
    from episodes.exchange import published
    from episodes.revisions import by_hand
    from runner import run_view

    kept = open_store(store)
    run = by_hand.submit(kept, version, task, condition, agent, folder, answer)
    if as_json:
        terminal.emit({**published.summary(kept.objects, run), "head": str(kept.ledger.head())})
    else:
        run_view.show(kept, run, full=False, raw=False)
