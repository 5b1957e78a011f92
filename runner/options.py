"""The command-line options and arguments that several commands share, such as --store and --json."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from episodes.store import Store

VIEWER_PORT = 8470

StoreDir = Annotated[
    Path | None,
    Option(
        "--store",
        metavar="DIR",
        help="The store. Default: $RUNNER_STORE, else coldbench in your data folder.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
Jobs = Annotated[
    int | None, Option(min=1, max=1024, help="Attempts at once. Default: what cores and memory allow.")
]
Tasks = Annotated[
    list[str] | None,
    Option("--task", metavar="GLOB", help="Only this task, or those that fit a glob. Repeatable."),
]
Tags = Annotated[
    list[str] | None, Option("--tag", metavar="TAG", help="Only tasks with this tag. Repeatable.")
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, any unique prefix of it, or `latest`.")]
Episode = Annotated[
    str, Argument(metavar="EPISODE", help="An episode's id, any unique prefix of it, or `latest`.")
]
Bench = Annotated[
    str, Argument(metavar="BENCH|VERSION", help="A benchmark folder, or a version such as shop@3.")
]
NewDir = Annotated[Path, Argument(metavar="DIR", help="A folder that is new or empty.")]


def open_store(folder: Path | None) -> "Store":
    from episodes.store import Store

    return Store(folder)
