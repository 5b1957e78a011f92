"""Lists the files that a run changed, for the terminal and the viewer."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from episodes.records.run import Run
from episodes.views import published
from episodes.workspace import changes
from versions.diff import differences, renames
from versions.files import tree
from versions.files.objects import Objects


@dataclass(frozen=True, kw_only=True)
class ChangedFile(differences.Difference):
    """A difference between two workspaces. Its `change` may also be `renamed`."""

    raw: bytes  # its path, which need not be UTF-8
    renamed_from: str | None = None


class Changed(NamedTuple):
    files: list[ChangedFile]
    left_out: list[tuple[str, int]]  # each cache that changed, with its number of files


def between(objects: Objects, before: str, after: str) -> Changed:
    """Returns the files that differ between two trees, with renames. Tools' caches are only counted."""
    made, left_out = changes.split_off_caches(objects, before, after)
    moves = renames.find_renames(objects, made)
    moved = {removal.path for removal in moves.values()}
    return Changed(
        [_changed_file(change, moves.get(change.path)) for change in made if change.path not in moved],
        [(tree.path_text(name), count) for name, count in left_out.most_common()],
    )


def of_run(objects: Objects, run: Run, compare: Callable[[Objects, str, str], Changed] = between) -> Changed:
    """Returns what a run changed in its workspace, and then on its machine, by absolute paths."""
    if not (workspace := run.get("workspace_tree")):
        return Changed([], [])
    files, caches = compare(objects, published.start_of(objects, run) or tree.EMPTY, workspace)
    on_machine, more_caches = published.machine_changes(objects, run)
    left_out = Counter(dict(caches)) + Counter({tree.path_text(name): n for name, n in more_caches.items()})
    elsewhere = (
        replace(_changed_file(each.change, None), change=each.kind, detail=each.detail) for each in on_machine
    )
    return Changed([*files, *elsewhere], left_out.most_common())


def _changed_file(change: tree.Change, removal: tree.Change | None) -> ChangedFile:
    whole = change._replace(before=removal.before) if removal else change
    file = ChangedFile(**vars(differences.of_change(whole)), raw=change.path)
    return replace(file, change="renamed", renamed_from=tree.path_text(removal.path)) if removal else file
