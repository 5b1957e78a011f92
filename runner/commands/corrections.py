"""The commands that revise runs or record work done by hand: `runner correct`, `regrade` and `submit`."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from runner import terminal
from runner.options import AsJson, Bench, Episode, Jobs, Run, StoreDir, open_store
from versions.errors import InputError

if TYPE_CHECKING:
    from episodes.revisions.redaction.removal import Effect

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
    score: Annotated[
        str | None, Option(metavar="NUMBER", help="For a task with a reward. The outcome follows from it.")
    ] = None,
    note: Annotated[bool, Option("--note", help="Change nothing; the reason is the note.")] = False,
    redact: Annotated[
        str | None,
        Option(metavar="TEXT", help="Remove this text from the whole store; - reads it from stdin."),
    ] = None,
    withdraw: Annotated[
        str | None,
        Option(
            metavar="WHAT", help="Remove a path of its workspace, capture:N, check:N or output:NAME, whole."
        ),
    ] = None,
    even_frozen: Annotated[
        bool,
        Option("--even-frozen", help="Withdraw it though a version has it, and can't be run afterwards."),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what --redact or --withdraw would touch, and change nothing.")
    ] = False,
    text: Annotated[
        str | None, Argument(metavar="[NOTE]", help="With --note: a text beside the reason.")
    ] = None,
    supersedes: Annotated[
        int | None, Option(metavar="N", help="Refuse unless the run is still at this revision.")
    ] = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Append a revision to a run. Measurements never change."""
    import sys

    from episodes.records import labels
    from episodes.revisions import corrections
    from episodes.revisions.redaction import removal
    from episodes.store import amendments, find
    from episodes.views import published

    given = {
        "void": void or None,
        "reinstate": reinstate or None,
        "outcome": outcome,
        "score": score,
        "note": note or None,
        "redact": redact,
        "withdraw": withdraw,
    }
    if len(actions := [name for name, value in given.items() if value is not None]) != 1 or (
        text and not note
    ):
        raise InputError(
            "give exactly one of --void, --reinstate, --outcome, --score, --note, --redact and --withdraw"
        )
    if dry_run and actions[0] not in amendments.REMOVALS:
        raise InputError("--dry-run goes with --redact or --withdraw")
    if even_frozen and withdraw is None:
        raise InputError("--even-frozen goes with --withdraw")
    if redact == "-":
        redact = sys.stdin.buffer.read().decode(errors="surrogateescape")
    store, value = open_store(store_dir), outcome or score or redact or withdraw or text or ""
    found = find.run(store, run)
    correction = corrections.Correction(actions[0], author_or_login(author), reason, value, even_frozen)
    act = corrections.preview if dry_run else corrections.correct
    effect = act(store, found["run"], found["revision"] if supersedes is None else supersedes, correction)
    seen_revision, found = found["revision"], find.run(store, found["run"])
    for caution in removal.cautions(effect) if effect else ():
        terminal.note(caution)
    if as_json:
        more = {"removal": effect, "dry_run": dry_run} if effect else {}
        return terminal.emit(
            {**published.summary(store.objects, found), "head": str(store.ledger.head()), **more}
        )
    if dry_run:
        what = "a dry run: nothing was changed"
    elif found["revision"] == seen_revision:
        what = "a repeat: it has this revision already"
    else:
        what = labels.summary(amendments.revisions_of(store, found["run"])[-1])
    rows = [("run", found["run"]), ("revision", f"{found['revision']}  {what}")]
    return terminal.table(
        (), [*rows, *(_touched(effect, dry_run) if effect else ()), ("head", store.ledger.head())]
    )


def _touched(effect: "Effect", dry_run: bool) -> list[tuple[str, str]]:
    from versions.units import plural

    counts = f"{plural(effect['objects'], 'object')} and {plural(effect['leftovers'], 'leftover file')}"
    return [
        ("would touch" if dry_run else "touched", counts),
        *(("in", f"{each['run']}  {', '.join(each['places'])}") for each in effect["runs"]),
    ]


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
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Grade an episode's stored work with another version's checks. No agent runs."""
    from episodes.records import labels
    from episodes.revisions import regrade as regrading
    from episodes.revisions.revision import signed
    from episodes.store import find, runs
    from episodes.views import published

    store = open_store(store_dir)
    found, signature = find.episode(store, episode), signed(author_or_login(author), reason)
    done = regrading.regrade(store, found, bench, signature, jobs, terminal.note, checks_only)
    version, before = done.version, done.before
    after = [run for run in runs.each(store, found["episode"]) if run["run"] in before]
    moved = [run for run in after if labels.result(run) != labels.result(before[run["run"]])]
    named = {"episode": found["episode"], "version": version, "head": str(store.ledger.head())}
    if lenders := runs.reused_from(store, found["episode"]):
        terminal.note(
            f"note: the runs that it reused were not regraded. They belong to {', '.join(lenders)}, which can be too."
        )
    if done.output_not_kept:
        terminal.note(
            f"note: new output of checks was not kept for the runs that had been redacted: {len(done.output_not_kept):,}."
            " The store can't tell whether the new version holds the secret; if it may, redact again."
        )
    if as_json:
        return terminal.emit(
            {
                **named,
                "changed": len(moved),
                "not_regraded": done.skipped,
                "replaced_by_hand": [{"run": run, "outcome": before[run]["outcome"]} for run in done.by_hand],
                "output_not_kept": done.output_not_kept,
                "runs": (published.summary(store.objects, run) for run in after),
            }
        )
    for name in done.by_hand:
        terminal.out(
            f"Run {name} had the outcome {labels.result(before[name])} set by hand, which the regrade replaces."
        )
    for each in done.skipped:
        standing = "It keeps its verdict." if each["scored"] else "It is not scored."
        terminal.out(f"Run {each['run']} of {each['task']} was not regraded: {each['reason']}. {standing}")
    terminal.table(
        (),
        [
            (
                run["run"][:12],
                run["task"],
                labels.arm(run),
                labels.result(before[run["run"]]),
                "→",
                labels.result(run),
            )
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
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Record and grade work done by hand."""
    from episodes.revisions import submission
    from episodes.views import published
    from runner import run_view

    store = open_store(store_dir)
    run = submission.submit(store, version, task, condition, agent, folder, answer, terminal.note)
    if as_json:
        terminal.emit({**published.summary(store.objects, run), "head": str(store.ledger.head())})
    else:
        run_view.show(store, run, full=False, raw=False)
