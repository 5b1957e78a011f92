"""bundle, gc."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from runner import terminal
from runner.options import AsJson, StoreDir, open_store


def bundle(
    target: Annotated[str, Argument(metavar="VERSION|EPISODE")],
    file: Annotated[
        Path, Argument(metavar="FILE", help="A new file. It holds hidden files and solutions too.")
    ],
    store: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Pack a version or an episode, with all that it needs, for another store."""
    from episodes.exchange import bundle as bundling
    from episodes.store import find
    from versions import units

    kept = open_store(store)
    written = bundling.write(kept, find.episode_or_version(kept, target), file)
    if as_json:
        terminal.emit({**written, "file": file})
    else:
        terminal.out(
            f"Wrote {file} ({units.show_size(written['bytes'])}). Read it elsewhere with `runner import bundle FILE`."
        )


def gc(store: StoreDir = None, as_json: AsJson = False) -> None:
    """Remove caches, and objects that no record names."""
    from episodes.store import garbage
    from versions import units

    removed = garbage.collect(open_store(store))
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
