"""What a run's page says of the files that it left."""

from itertools import islice

from episodes.exchange import published
from episodes.records.run import Run
from episodes.workspace import changes
from versions import tree
from viewer import preview
from viewer.site import manifest_of, site


def facts(run: Run) -> dict[str, object]:
    """Returns the variables of run_files.html, and whether there is a page to preview."""
    objects = site().store.objects
    task = manifest_of(run["version"])["tasks"][run["task"]]
    start = task["starts"][run["condition"]]["start_tree"] if "starts" in task else None
    made = (
        list(islice(changes.made(objects, start, run["workspace_tree"]), 51))
        if start and run.get("workspace_tree")
        else []
    )
    return {
        "changed": [
            (c.path, tree.shown(c.path), "removed" if not c.after else "changed" if c.before else "added")
            for c in made
        ],
        "skipped": published.skipped(objects, run),
        "built": preview.entry(objects, run),
    }
