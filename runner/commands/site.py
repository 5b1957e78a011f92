"""The commands that serve, publish and check the web pages: `runner view`, `export` and `audit`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from runner import terminal
from runner.options import VIEWER_PORT, AsJson, NewDir, StoreDir, open_store
from versions import units
from versions.errors import InputError

if TYPE_CHECKING:
    from viewer.static_site.audit import AuditResult
    from viewer.static_site.export import ExportSummary

_MAX_EPISODES = 20  # whose scores an audit prints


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
    user_header: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Give the whole view to whoever a signing-in proxy names in this header."
        ),
    ] = None,
    proxy: Annotated[
        list[str] | None,
        Option(metavar="WHO", help="That proxy's account here, or its address elsewhere. Yours by default."),
    ] = None,
    store_dir: StoreDir = None,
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

    sharing = app.Sharing(token, allow_host or [], user_header, proxy or [])
    app.serve(open_store(store_dir), host, port, sharing, listening)


def export(
    folder: NewDir,
    include: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT",
            help="Also publish hidden, solutions, traffic, programs, harnesses or settings. Repeatable.",
        ),
    ] = None,
    sign: Annotated[
        Path | None, Option(metavar="KEY", help="Sign the site with this SSH private key.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would be published and withheld, and write nothing.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Write the viewer's pages as a static site, with a ledger that strangers can audit."""
    from episodes.exchange.publish.audience import Audience
    from episodes.exchange.publish.origins import INCLUDABLE
    from viewer.static_site import export as exporting

    def announce(contents: "ExportSummary") -> None:
        if not as_json:
            _print_contents(contents)
        for warning in contents["warnings"]:
            terminal.note(f"warning: {warning}")

    if unknown := set(include or []) - set(INCLUDABLE):
        raise InputError(f"--include can't be `{min(unknown)}`; choose from {', '.join(INCLUDABLE)}")
    store, audience = open_store(store_dir), Audience(frozenset(include or []))
    if dry_run:
        announce(contents := exporting.dry_run(store, folder, audience))
        return terminal.emit(contents) if as_json else terminal.out("Nothing was written.")
    written = exporting.export(store, folder, audience, sign, announce)
    if as_json:
        return terminal.emit({**written, "folder": folder})
    signed = f", signed with the key {written['signer']}" if sign else ""
    terminal.out(
        f"Wrote {written['pages']:,} pages to {folder}{signed}. Anyone can check it, here or by its address:"
    )
    terminal.out(f"  runner audit {shlex.quote(str(folder))}{' --signer KEY.pub' if sign else ''}")
    return terminal.out(f"Keep its head somewhere else too: {written['head']}")


def _print_contents(contents: "ExportSummary") -> None:
    rows: list[tuple[str, str, str]] = [
        ("published", f"{contents['objects']:,}", "objects, and the whole ledger")
    ]
    rows += [("", f"{part['objects']:,}", f"  {part['what']}") for part in contents["published_parts"]]
    rows.append(
        ("withheld", f"{contents['withheld']:,}", "objects, and all that is in them, unless you --include")
    )
    rows += [("", f"{part['objects']:,}", f"  {part['what']}") for part in contents["withheld_parts"]]
    width = max(len(count) for _, count, _ in rows)
    terminal.table((), [(what, count.rjust(width), words) for what, count, words in rows])
    sys.stdout.flush()


# Every command takes --store, but this one reads no store.
def audit(
    site: Annotated[str, Argument(metavar="URL|DIR", help="The site's front page, or its folder.")],
    signer: Annotated[
        Path | None,
        Option(metavar="KEY.pub", help="The publisher's SSH public key, or a list of their keys."),
    ] = None,
    head: Annotated[
        str | None,
        Option(metavar="SEQ:HASH", help="An earlier head, to show that history was only added to."),
    ] = None,
    replay: Annotated[
        int, Option(min=0, metavar="N", help="Execute so many runs again, drawn at random, in the jail.")
    ] = 0,
    max_size: Annotated[str, Option(metavar="SIZE", help="Refuse a site that is larger.")] = "4GiB",
    store_dir: Annotated[Path | None, Option("--store", hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Check a published site from its address alone, and exit 1 if it is false."""
    from episodes.store.ledger.chain import Head
    from viewer.static_site import audit as auditing

    try:
        max_bytes = units.size(max_size)
    except ValueError as error:
        raise InputError(f"--max-size: {error}") from None
    asked = auditing.AuditOptions(signer, None if head is None else Head.parse(head), replay, max_bytes)
    found = auditing.audit(site, asked, terminal.note)
    if as_json:
        terminal.emit(found)
    else:
        _print_audit(found, knows_the_signer=signer is not None)
    raise Exit(0 if found["ok"] else 1)


def _print_audit(found: "AuditResult", knows_the_signer: bool) -> None:
    results = [each for each in found["scores"] if each["purpose"] not in ("validate", "rehearsal", "fork")]
    has_scores = any(arm["mean_score"] is not None for e in results for arm in e["arms"])
    rows = [
        (
            e["episode"][:8],
            e["label"],
            e["status"],
            arm["arm"],
            f"{arm['passes']}/{arm['scored']}",
            units.show_share(arm["rate"]),
            *([units.show_score(arm["mean_score"])] if has_scores else []),
        )
        for e in results[-_MAX_EPISODES:]
        for arm in e["arms"]
    ]
    if rows:
        newest = f", of the newest {_MAX_EPISODES} episodes" if len(results) > _MAX_EPISODES else ""
        terminal.out(f"The scores that the ledger gives{newest}:")
        numbers = ("passed", "rate", *(["mean score"] if has_scores else []))
        terminal.table(("episode", "version", "status", "arm", *numbers), rows, numbers)
        terminal.out()
    lines = [("failed", problem) for problem in found["problems"]]
    if found["ok"]:
        lines += [("ok", f"signed by the key that you gave, {found['signer']}")] if knows_the_signer else []
        lines.append(("ok", f"the chain, up to the head {found['head']}"))
        lines += [("ok", f"history was only added to since {found['extends']}")] if found["extends"] else []
        lines.append(("ok", f"{units.plural(found['objects'], 'object')}, and the scores of every episode"))
        if found["pages"] and not found["pages_made_again"]:
            lines.append(
                (
                    "warning",
                    "its HTML pages could not be made again here, so trust the scores above over them",
                )
            )
        elif found["pages"]:
            lines.append(
                (
                    "ok",
                    f"{units.plural(found['pages'], 'page')}, {found['pages_made_again']:,} of them made again from the ledger",
                )
            )
        lines += [("ok", f"run {each['run']} gave the same verdict again") for each in found["replayed"]]
    terminal.table((), [*lines, *(("not checked", what) for what in found["unchecked"])])
