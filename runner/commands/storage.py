"""The commands that pack, measure and clean the store: `runner bundle`, `space` and `gc`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from runner import terminal
from runner.options import AsJson, StoreDir, open_store

_LARGEST = 5  # versions and episodes to list


def bundle(
    target: Annotated[str, Argument(metavar="VERSION|EPISODE")],
    file: Annotated[
        Path, Argument(metavar="FILE", help="A new file. It holds hidden files and solutions too.")
    ],
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Pack a version or an episode, with all that it needs, for another store."""
    from episodes.exchange.transfer import bundle as bundling
    from episodes.store import find
    from versions import units

    store = open_store(store_dir)
    written = bundling.write(store, find.episode_or_version(store, target), file)
    if as_json:
        terminal.emit({**written, "file": file})
    else:
        terminal.out(
            f"Wrote {file} ({units.show_size(written['bytes'])}). Read it elsewhere with `runner import bundle FILE`."
        )


def space(store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Show what takes the store's space on disk."""
    from episodes.store.space import PARTS, measure
    from versions.units import show_size

    found = measure(open_store(store_dir))
    if as_json:
        terminal.emit(found)
        return
    terminal.out(f"The store {found['store']} takes {show_size(found['bytes'])}.")
    parts = sorted(found["parts"].items(), key=lambda part: -part[1])
    tables = {
        ("part", "size", ""): [(name, show_size(size), PARTS[name]) for name, size in parts if size],
        ("largest versions", "size", ""): [
            (label, show_size(size), "") for label, size in list(found["versions"].items())[:_LARGEST]
        ],
        ("largest episodes", "size", ""): [
            (each["episode"], show_size(each["bytes"]), each["label"])
            for each in found["episodes"][:_LARGEST]
        ],
    }
    for header, rows in tables.items():
        if rows:
            terminal.out()
            terminal.table(header, rows, ["size"])
    if spare := found["parts"]["unnamed"] + found["parts"]["unpacked"]:
        terminal.out(f"\n`{terminal.command('gc', store_dir)}` would free about {show_size(spare)}.")


def gc(store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Remove caches, and objects that no record names."""
    from episodes.store import garbage
    from versions import units

    removed = garbage.collect(open_store(store_dir))
    if as_json:
        terminal.emit(removed)
    elif removed["busy"]:
        terminal.out(
            "Another runner is writing to this store, so nothing was removed. Try again when it has finished."
        )
    else:
        terminal.out(
            f"Removed {units.plural(removed['objects'], 'object')} and the caches: {units.show_size(removed['bytes'])}."
        )
