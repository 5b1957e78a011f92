"""Lists the files that a run changed, and makes their diffs."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from episodes.records.run import Run
from episodes.views import published
from episodes.workspace import changes
from versions import units
from versions.diff import differences, long_diff, renames
from versions.files import tree
from versions.files.objects import Objects
from viewer import preview
from viewer.page_context import site

PER_PAGE = 25  # files with their diffs
MAX_NAMED = 50  # files on the run's own page
MAX_COMPARED_BYTES = 16 << 20
MAX_LISTED_BYTES = 512 << 10  # a larger file is compared only on a page of its own


@dataclass(frozen=True, kw_only=True)
class ChangedFile(differences.Difference):
    """A difference between two workspaces. Its `change` may also be `renamed`."""

    raw: bytes  # its path, which need not be UTF-8
    renamed_from: str | None = None


class Changed(NamedTuple):
    files: list[ChangedFile]
    left_out: list[tuple[str, int]]  # each cache that changed, with its number of files


type Patches = list[tuple[differences.Difference, list[str]]]


def changed(objects: Objects, before: str, after: str) -> Changed:
    # Only an export caches this. While a viewer runs, a redaction can rename a file.
    """Returns the files that differ between two trees, with renames. Tools' caches are only counted."""
    return (_changed_cached if site().static else _changed)(objects, before, after)


def _changed(objects: Objects, before: str, after: str) -> Changed:
    made, left_out = changes.sorted_out(objects, before, after)
    moves = renames.among(objects, made)
    moved = {removal.path for removal in moves.values()}
    return Changed(
        [_changed_file(change, moves.get(change.path)) for change in made if change.path not in moved],
        [(tree.shown(name), count) for name, count in left_out.most_common()],
    )


_changed_cached = lru_cache(32)(_changed)


def changed_by(objects: Objects, run: Run) -> Changed:
    """Returns what a run changed in its workspace, and then on its machine, by absolute paths."""
    if not (workspace := run.get("workspace_tree")):
        return Changed([], [])
    files, caches = changed(objects, published.start_of(objects, run) or tree.EMPTY, workspace)
    on_machine, more_caches = published.machine_changes(objects, run)
    left_out = Counter(dict(caches)) + Counter({tree.shown(name): n for name, n in more_caches.items()})
    elsewhere = (
        replace(_changed_file(each.change, None), change=each.kind, detail=each.detail) for each in on_machine
    )
    return Changed([*files, *elsewhere], left_out.most_common())


def _changed_file(change: tree.Change, removal: tree.Change | None) -> ChangedFile:
    whole = change._replace(before=removal.before) if removal else change
    file = ChangedFile(**vars(differences.of_change(whole)), raw=change.path)
    return replace(file, change="renamed", renamed_from=tree.shown(removal.path)) if removal else file


def patch(objects: Objects, difference: differences.Difference, alone: bool = False) -> list[str]:
    """Returns the lines of a unified diff, or one line in brackets that says why there is none."""
    if difference.before == difference.after:
        return []
    names = (difference.before, difference.after)
    if any(name and "\0" in objects.text(name, 8000) for name in names):
        return ["(binary)"]
    size = max(objects.size(name) for name in names if name)
    if size > (MAX_COMPARED_BYTES if alone else MAX_LISTED_BYTES):
        return [f"({units.show_size(size)}: too large to compare {'line by line' if alone else 'in a list'})"]
    old, new = (objects.get(name).decode(errors="backslashreplace") if name else "" for name in names)
    lines = list(long_diff.unified(old.splitlines(), new.splitlines()))
    return lines or (["(only line endings differ)"] if all(names) else [])


def patches_between(objects: Objects, before_tree: str, after_tree: str) -> tuple[Patches, int]:
    """Returns the first changed files' diffs, a row for each changed cache, and how many files remain."""
    files, left_out = changed(objects, before_tree, after_tree)
    patches: Patches = [(file, patch(objects, file)) for file in files[:PER_PAGE]]
    for name, count in left_out[:PER_PAGE]:
        patches.append(
            (differences.Difference(name, "left_out", f"{units.plural(count, 'file')} not compared"), [])
        )
    return patches, len(files[PER_PAGE:]) + sum(count for _, count in left_out[PER_PAGE:])


def template_context(run: Run) -> dict[str, object]:
    """Returns the variables of run_files.html, and whether there is a page to preview."""
    objects = site().store.objects
    files, left_out = changed_by(objects, run)
    return {
        "changed": files[:MAX_NAMED],
        "changed_count": len(files),
        "left_out": left_out,
        "skipped": published.skipped(objects, run),
        "built": preview.entry_page(objects, run),
    }
