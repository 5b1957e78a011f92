"""Exports a store as a static site: pages, ledger, the objects its audience may see, and a file list."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

import orjson

from episodes.attempt.host import RELEASE
from episodes.exchange.publish import leaks, selection, signing, site_list
from episodes.exchange.publish.audience import Audience
from episodes.exchange.publish.selection import Part, Selection
from episodes.exchange.publish.site_list import SiteList
from episodes.records.kinds import Line
from episodes.store import Store, runs
from episodes.store.ledger.chain import Ledger
from episodes.transcript import published_copy, read
from versions.errors import InputError
from versions.files.objects import Objects
from versions.importers.folders import new_folder, refuse_if_used
from viewer.static_site import page_files, static_pages
from viewer.static_site.static_pages import Pages


class ExportSummary(TypedDict):
    """What an export holds. `verify` gives the same three counts."""

    objects: int
    withheld: int
    redacted: int
    published_parts: list[Part]
    withheld_parts: list[Part]
    warnings: list[str]
    head: str


class ExportResult(ExportSummary):
    pages: int
    signer: str | None  # the key's fingerprint


def dry_run(store: Store, target: Path, audience: Audience) -> ExportSummary:
    """Returns what an export would publish, and writes nothing."""
    _require_a_ledger(store)
    refuse_if_used(target)
    with store.reading():
        with store.ledger.read_lock():
            records, head = list(store.records()), str(store.ledger.head())
        return _contents(store, records, selection.select(store.objects, records, audience), audience, head)


def export(
    store: Store,
    target: Path,
    audience: Audience,
    key: Path | None,
    announce: Callable[[ExportSummary], None],
) -> ExportResult:
    """Writes the site to `target`, calling `announce` before it writes any object or page."""
    _require_a_ledger(store)
    if key:
        signing.require_key(key)
    with store.reading(), new_folder(target) as folder, contextlib.ExitStack() as stack:
        with store.ledger.read_lock():  # so that the pages and the ledger show one moment
            head = str(selection.copy_ledger(store, folder))
            stack.enter_context(store.index.snapshot())
            running = stack.enter_context(store.pin_running())
        records: list[Line] = [orjson.loads(line) for line in Ledger(folder / "ledger.jsonl").lines()]
        chosen = selection.select(store.objects, records, audience)
        announce(contents := _contents(store, records, chosen, audience, head))
        selection.copy_objects(store.objects, chosen, folder)
        _copy_conversations(store, audience, folder)
        (folder / "head.txt").write_text(f"{head}\n")
        routes = page_files.write(store, Pages(store, audience, head, is_signed=bool(key)), folder)
        listed = SiteList(
            format=1,
            head=head,
            release=RELEASE,
            renderer=static_pages.renderer(),
            include=sorted(audience.shown),
            running=sorted(running),
            signed=bool(key),
            files=site_list.files_in(folder, routes),
        )
        written = site_list.write(listed, folder)
        signer = signing.sign(written, key) if key else None
    return {**contents, "pages": len(routes), "signer": signer}


def _copy_conversations(store: Store, audience: Audience, folder: Path) -> None:
    published = Objects(folder)
    for run in (audience.run(store.objects, each) for each in runs.each(store, unfinished=True)):
        if read.lacks_traffic(published, run):
            whole = read.read_transcript(store.objects, run)
            conversation = published_copy.Conversation(whole.conversation, whole.shows_output, whole.answer)
            published_copy.write(folder, run["run"], conversation)


def _require_a_ledger(store: Store) -> None:
    if not store.ledger.path.exists():
        raise InputError(f"the store {store.root} holds nothing to export", "runner demo")


def _contents(
    store: Store, records: list[Line], chosen: Selection, audience: Audience, head: str
) -> ExportSummary:
    return {
        "objects": len(chosen.published),
        "withheld": len(chosen.withheld),
        "redacted": len(chosen.tombstones),
        "published_parts": selection.published_parts(chosen),
        "withheld_parts": selection.withheld_parts(chosen),
        "warnings": leaks.warnings(store.objects, records, chosen, audience),
        "head": head,
    }
