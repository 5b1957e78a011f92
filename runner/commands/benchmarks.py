"""The commands that make, list and compare versions: `runner freeze`, `versions` and `diff`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from runner import terminal
from runner.options import AsJson, StoreDir, open_store

if TYPE_CHECKING:
    from versions.diff.differences import Difference
    from versions.files.objects import Objects


def freeze(
    bench: Annotated[Path, Argument(metavar="BENCH", help="The folder that holds benchmark.toml.")],
    refresh: Annotated[
        bool, Option("--refresh", help="Read, fetch and build everything again, and show what moved.")
    ] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Store a benchmark folder as an immutable version."""
    from episodes.build import freezing
    from episodes.store import find
    from versions.diff import differences

    store = open_store(store_dir)
    with store.writing():
        before = freezing.freeze(store, bench, terminal.note).version["version"] if refresh else None
        version, _, new = freezing.freeze(store, bench, terminal.note, refresh)
    moved = differences.of_versions(store.objects, before, version["version"]) if before else []
    if as_json:
        named = {
            "version": version["version"],
            "name": version["name"],
            "number": version["number"],
            "new": new,
        }
        more = {"label": find.label(version), "head": str(store.ledger.head())}
        return terminal.emit(named | more | {"moved": [asdict(difference) for difference in moved]})
    terminal.out(f"version  {find.label(version)}  {version['version']}{'' if new else '  (unchanged)'}")
    terminal.out(f"head     {store.ledger.head()}")
    if refresh:
        _print_differences(store.objects, moved, patches=True)
    return None


def versions(store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """List every frozen version."""
    from episodes.store import catalog

    history = catalog.history(open_store(store_dir))
    if as_json:
        terminal.emit(history)
    elif not history:
        terminal.out("No version yet. Make one with `runner freeze BENCH`, or try `runner demo`.")
    else:
        rows = [
            (v["label"], v["version"][:12], v["frozen_at"][:16].replace("T", " "), v["status"], v["episodes"])
            for v in history
        ]
        terminal.table(("version", "hash", "frozen (UTC)", "status", "episodes"), rows, numbers=["episodes"])


def diff(
    v1: Annotated[str, Argument(metavar="V1", help="A version: NAME@NUMBER, or a prefix of its hash.")],
    v2: Annotated[str, Argument(metavar="V2")],
    patch: Annotated[bool, Option("--patch", "-p", help="Also show the changed lines.")] = False,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Say what differs between two versions."""
    from episodes.store import find
    from versions.diff import differences

    store = open_store(store_dir)
    before, after = (find.version(store, reference)["version"] for reference in (v1, v2))
    found = differences.of_versions(store.objects, before, after)
    if as_json:
        terminal.emit(
            {"before": before, "after": after, "differences": [asdict(difference) for difference in found]}
        )
    else:
        _print_differences(store.objects, found, patch)


def _print_differences(objects: "Objects", found: list["Difference"], patches: bool) -> None:
    from versions.diff import differences

    if not found:
        terminal.out("Nothing differs.")
    elif not patches:
        terminal.table((), [(d.change, d.path, d.detail) for d in found])
    for difference in found if patches else ():
        terminal.table((), [(difference.change, difference.path, difference.detail)])
        if lines := differences.patch(objects, difference, alone=True):
            terminal.indented("\n".join(lines))
