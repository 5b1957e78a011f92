"""The commands that look into many runs at once: `runner failures` and `tables`."""

from typing import Annotated

from typer import Argument

from runner import terminal
from runner.options import AsJson, Episode, NewDir, StoreDir, open_store

_MAX_NAMED = 8


def failures(episode: Episode, store_dir: StoreDir = None, as_json: AsJson = False) -> None:
    """Group the runs that didn't pass by their cause, largest first."""
    from episodes.exchange.publish.audience import OWNER
    from episodes.store import find
    from episodes.views.failures import groups
    from versions.units import plural

    store = open_store(store_dir)
    found = groups.failures(store, find.episode(store, episode)["episode"], OWNER)
    if as_json:
        return terminal.emit(found)
    for group in found["groups"]:
        example = group["example"]
        terminal.out(f"{plural(group['count'], 'run')}: {group['cause']}")
        lines = {
            "arms": [f"{name} {count:,}" for name, count in group["arms"].items()],
            "tasks": [f"{name} {count:,}" for name, count in group["tasks"].items()],
            "runs": [run[:12] for run in group["runs"]],
            "example": [*filter(None, (example["run"][:12], example["task"], example["place"]))],
        }
        rows = [("", "says", f"{each['message']} ({each['count']:,})") for each in group["variants"][:3]]
        terminal.table((), [*rows, *(("", title, _some(names)) for title, names in lines.items())])
        if example["text"]:
            terminal.indented(example["text"], " " * 11)
        terminal.out()
    causes = f", for {plural(len(found['groups']), 'cause')}" if found["groups"] else ""
    unscored = f" Left out: {plural(found['unscored'], 'unscored run')}." if found["unscored"] else ""
    return terminal.out(f"{plural(found['failed'], 'scored run')} did not pass{causes}.{unscored}")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def tables(
    source: Annotated[
        str, Argument(metavar="EPISODE|VERSION", help="An episode, or a version such as shop@3.")
    ],
    folder: NewDir,
    store_dir: StoreDir = None,
    as_json: AsJson = False,
) -> None:
    """Write runs, checks, tests and events as flat JSON lines, for pandas or DuckDB."""
    from episodes.views.rows import Rows
    from versions.importers.folders import new_folder

    rows = Rows(open_store(store_dir), source)
    with new_folder(folder) as draft:
        counts = rows.write(draft)
    if as_json:
        terminal.emit({"folder": folder, "rows": counts})
    else:
        listed = [(folder / f"{name}.jsonl", f"{count:,}") for name, count in counts.items()]
        terminal.table(("file", "rows"), listed, ["rows"])
