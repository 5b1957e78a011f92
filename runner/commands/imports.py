"""The `runner import` subcommands, which bring in other tools' tasks and results, and bundles."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from runner import terminal
from runner.options import AsJson, Jobs, NewDir, StoreDir, open_store
from versions.errors import InputError
from versions.importers.imported import Imported, totals

app = Typer(help="Bring in other tools' tasks and results.", rich_markup_mode=None)
File = Annotated[Path, Argument(metavar="FILE")]
Source = Annotated[Path, Argument(metavar="SOURCE", help="A folder of tasks, or one task.")]


@app.command()
def humaneval(file: File, folder: NewDir, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Turn HumanEval.jsonl or HumanEval.jsonl.gz into a benchmark folder."""
    from versions.importers import humaneval

    _print_imported(humaneval.convert(file, folder), folder, store_dir, as_json)


@app.command()
def exercism(source: Source, folder: NewDir, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Turn an Exercism track, or Aider's polyglot set, into a benchmark folder."""
    from episodes.build.freezing import KINDS
    from versions.importers.exercism import convert

    _print_imported(convert(source, folder, KINDS), folder, store_dir, as_json)


@app.command()
def harbor(
    source: Source,
    folder: NewDir,
    images: Annotated[bool, Option("--images", help="Use the real images, not Debian's stand-ins.")] = False,
    machines: Annotated[bool, Option("--machines", help="Give every task a machine.")] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Turn Harbor or Terminal-Bench tasks into a benchmark folder."""
    from episodes.build.freezing import KINDS
    from versions.importers.harbor import convert

    _print_imported(convert(source, folder, KINDS, images, machines), folder, store_dir, as_json)


@app.command()
def swebench(
    file: File,
    folder: NewDir,
    namespace: Annotated[
        str | None, Option(metavar="HOST/PATH", help="Where the images are, such as docker.io/swebench.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Take only these instance ids. May be repeated.")
    ] = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Turn SWE-bench's records, as parquet, JSON or JSON lines, into a benchmark folder."""
    from episodes.build.freezing import KINDS
    from versions.importers.swebench import convert

    _print_imported(convert(file, folder, KINDS, only or [], namespace), folder, store_dir, as_json)


@app.command()
def commits(
    repo: Annotated[str, Argument(metavar="REPO", help="A git repository's folder or address.")],
    folder: NewDir,
    named: Annotated[list[str] | None, Argument(metavar="[COMMIT]...", help="Take these commits.")] = None,
    last: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="Take the newest N commits that make a task.")
    ] = None,
    setup: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Installs what the tests need, in place of what is worked out."),
    ] = None,
    test: Annotated[
        str | None, Option(metavar="COMMAND", help="Runs the tests, and reports each by name.")
    ] = None,
    toolchain: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file whose [toolchain] the tasks get.")
    ] = None,
    jobs: Jobs = None,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Turn commits that change both source and tests into a benchmark folder."""
    from episodes.authoring import commits as importing

    if bool(named) == bool(last):
        raise InputError(
            "give either --last N or commits by name", "runner import commits REPO DIR --last 10"
        )
    options = importing.ImportOptions(repo, last, named or [], setup, test, jobs, toolchain)
    _print_imported(
        importing.convert(open_store(store_dir), options, folder, terminal.note), folder, store_dir, as_json
    )


@app.command()
def bundle(file: File, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Verify what `runner bundle` wrote into this store."""
    from episodes.exchange.transfer import bundle

    unpacked = bundle.read(open_store(store_dir), file)
    for left in unpacked["conflicts"]:
        what = f"`{left['kind']}` record"
        if left["revision"]:
            what = f"revision {left['revision']} ({left['action']} by {left['author']!r}: {left['reason']!r})"
        terminal.note(
            f"warning: run {left['run']}: the bundle's {what} conflicts with this store and was left out"
        )
    if unpacked["conflicts"]:
        terminal.note(
            "This store's account of those runs stands. To follow the bundle, repeat the change with"
            " `runner correct` or `runner regrade`, or import it into another --store."
        )
    _print_stored(unpacked, as_json)


@app.command("intent-bench")
def intent_bench(file: File, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Read intent-bench's summary.csv into an episode, labelled as imported."""
    from episodes.exchange.transfer import intent_bench

    _print_stored(intent_bench.record(open_store(store_dir), file), as_json)


def _print_stored(result: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        terminal.emit(result)
    else:
        terminal.table((), [(key, value) for key, value in result.items() if isinstance(value, str | int)])


def _print_imported(result: Imported, folder: Path, store_dir: Path | None, as_json: bool) -> None:
    from versions.units import plural

    by_reason = totals(result["skipped"])
    if as_json:
        return terminal.emit({**result, "skipped_by_reason": by_reason, "folder": folder})
    for skipped in result["skipped"]:
        terminal.out(f"skipped {skipped['task']}: {skipped['reason']}")
    for note in result.get("notes", ()):
        terminal.out(f"note on {note['task']}: {note['note']}")
    for reason, count in by_reason.items():
        terminal.out(f"Skipped {plural(count, 'task')}: {reason}")
    check = terminal.command(f"validate {shlex.quote(str(folder))}", store_dir)
    return terminal.out(f"Wrote {plural(result['imported'], 'task')} to {folder}. Next: {check}")
