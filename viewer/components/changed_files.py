"""Lists the files that a run changed, and makes their diffs."""

from functools import lru_cache

from episodes.records.run import Run
from episodes.views import published, run_changes
from versions import units
from versions.diff import differences
from versions.files.objects import Objects
from viewer import preview
from viewer.page_context import site

PER_PAGE = 25  # files with their diffs
MAX_NAMED = 50  # files on the run's own page


type Patches = list[tuple[differences.Difference, list[str]]]


_between_cached = lru_cache(32)(run_changes.between)


def changed(objects: Objects, before: str, after: str) -> run_changes.Changed:
    """Like `run_changes.between`. Only an export caches it: while a viewer runs, a redaction can rename a file."""
    return (_between_cached if site().static else run_changes.between)(objects, before, after)


def patches_between(objects: Objects, before_tree: str, after_tree: str) -> tuple[Patches, int]:
    """Returns the first changed files' diffs, a row for each changed cache, and how many files remain."""
    files, left_out = changed(objects, before_tree, after_tree)
    patches: Patches = [(file, differences.patch(objects, file)) for file in files[:PER_PAGE]]
    for name, count in left_out[:PER_PAGE]:
        patches.append(
            (differences.Difference(name, "left_out", f"{units.plural(count, 'file')} not compared"), [])
        )
    return patches, len(files[PER_PAGE:]) + sum(count for _, count in left_out[PER_PAGE:])


def template_context(run: Run) -> dict[str, object]:
    """Returns the variables of run_files.html, and whether there is a page to preview."""
    objects = site().store.objects
    files, left_out = run_changes.of_run(objects, run, changed)
    return {
        "changed": files[:MAX_NAMED],
        "changed_count": len(files),
        "left_out": left_out,
        "skipped": published.skipped(objects, run),
        "built": preview.entry_page(objects, run),
    }
