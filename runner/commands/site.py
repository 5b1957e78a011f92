"""view, export."""

import sys
from typing import Annotated

from typer import Option

from runner import terminal
from runner.options import VIEWER_PORT, AsJson, NewDir, StoreDir, open_store
from versions.errors import InputError


def view(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = VIEWER_PORT,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, the viewer is read-only unless given a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="RUNNER_TOKEN", metavar="TEXT", help="What a visitor must enter to write.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that it is reached by. Repeatable.")
    ] = None,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Browse the store in a web browser."""
    from viewer import app

    def listening(url: str) -> None:
        if as_json:
            terminal.emit({"url": url})
        else:
            terminal.out(f"The viewer is at {url}  (Ctrl-C stops it)")
        sys.stdout.flush()

    app.serve(open_store(store), host, port, token, allow_host or [], listening)


def export(
    folder: NewDir,
    include: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT", help="Also publish hidden, solutions, traffic, programs or settings. Repeatable."
        ),
    ] = None,
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Write the viewer's pages as a static site, with a ledger that strangers can verify."""
    from episodes.exchange.audience import PRIVATE, Audience
    from viewer import export as exporting

    if unknown := set(include or []) - set(PRIVATE):
        raise InputError(f"--include can't be `{min(unknown)}`; choose from {', '.join(PRIVATE)}")
    written = exporting.export(open_store(store), folder, Audience(frozenset(include or [])))
    if as_json:
        return terminal.emit({**written, "folder": folder})
    terminal.out(
        f"Wrote {written['pages']:,} pages to {folder}, and withheld {written['withheld']:,} objects. Anyone can check it:"
    )
    return terminal.out(f"  {terminal.command('verify --head ' + written['head'], folder)}")
