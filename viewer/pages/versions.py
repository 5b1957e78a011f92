"""The history of each benchmark, what a version holds, and how it differs from the one before."""

from flask import abort, request

from episodes.exchange.publish import origins
from episodes.records.kinds import Version
from episodes.store import catalog, find, status
from versions.diff import differences
from versions.model.manifest import FrozenTask, toolchains_of
from viewer.components import changed_files
from viewer.page_context import Page, manifest_of, page, site
from viewer.pages.source import browse, query_path

MAX_DIFFERENCES = 100


def _folders(task: FrozenTask) -> dict[str, str]:
    """Returns the trees of the folders that a task has, by the folder's name."""
    trees = {
        "files": task.get("files_tree"),
        "hidden": task.get("hidden_tree"),
        "solution": task.get("solution_tree"),
    }
    return {part: name for part, name in trees.items() if name}


def version_differences(before: str, after: str) -> tuple[changed_files.Patches, int]:
    """Returns the diffs of two versions' first differences, and how many more there are."""
    objects = site().store.objects
    found = differences.of_manifests(
        objects, *(site().audience.manifest(manifest_of(name)) for name in (before, after))
    )
    patches = [(d, differences.patch(objects, d)) for d in found[:MAX_DIFFERENCES]]
    return patches, len(found) - len(patches)


def may_see(part: str) -> bool:
    return site().audience.sees(origins.TASK[f"{part}_tree"])


@page("/versions", "versions.html")
def versions() -> Page:
    history = catalog.history(site().store)
    return Page(lambda: history, {"history": history[::-1]})


@page("/versions/<reference>", "version.html")
def version(reference: str) -> Page:
    store = site().store
    found = find.version(store, reference)
    manifest = manifest_of(found["version"])
    history = [v for v in catalog.history(store) if v["name"] == found["name"]]
    entry = history[found["number"] - 1]
    earlier = history[found["number"] - 2] if found["number"] > 1 else None
    episodes = status.newest(store, version=found["version"])
    toolchains = {
        each["packages_blob"]: each for t in manifest["tasks"].values() for each in toolchains_of(t)
    }
    shelves: dict[tuple[str, ...], list[str]] = {}  # task names, by their shelf's package lists
    for name, task in manifest["tasks"].items():
        if "shelf" in task:
            blobs = tuple(part["packages_blob"] for part in task["shelf"].values())
            shelves.setdefault(blobs, []).append(name)
    listed = [
        *toolchains,
        *(blob for shelf in shelves for blob in shelf),
        *(h["packages_blob"] for h in manifest["harnesses"].values() if h.get("packages_blob")),
    ]
    packages = {blob: store.objects.get(blob).decode().splitlines() for blob in listed}
    patches, unlisted = version_differences(earlier["version"], found["version"]) if earlier else ([], 0)
    context: dict[str, object] = {
        "version": entry,
        "manifest": manifest,
        "earlier": earlier,
        "episodes": episodes,
        "toolchains": toolchains,
        "shelves": shelves,
        "packages": packages,
        "patches": patches,
        "unlisted": unlisted,
    }
    data = {
        "manifest": manifest,
        "episodes": episodes,
        "packages": packages,
        "differences": [d for d, _ in patches],
    }
    return Page(lambda: {**entry, **data}, context)


def _task(reference: str) -> tuple[Version, str, FrozenTask]:
    found, name = find.version(site().store, reference), request.args.get("task", "")
    tasks = manifest_of(found["version"])["tasks"]
    return found, name, tasks[name] if name in tasks else abort(404, "This version has no such task.")


@page("/versions/<reference>/task", "task.html")
def task(reference: str) -> Page:
    found, name, frozen = _task(reference)
    prompt = site().store.objects.text(frozen["prompt_blob"], 200_000) if frozen.get("prompt_blob") else None
    parts = [(part, may_see(part)) for part in _folders(frozen)]
    return Page(
        lambda: {**frozen, "prompt": prompt},
        {"version": found, "name": name, "task": frozen, "prompt": prompt, "folders": parts},
    )


@page("/versions/<reference>/files", "files.html")
def version_files(reference: str) -> Page:
    (found, name, frozen), part = _task(reference), request.args.get("part", "")
    if part not in _folders(frozen) or not may_see(part):
        abort(404, "Those files are not shown here.")
    browsed = browse(_folders(frozen)[part], query_path())
    where = {
        "base": f"/versions/{found['version']}",
        "title": f"{find.label(found)} · {name} · {part}",
        "query": {"task": name, "part": part},
    }
    return Page(browsed.data, browsed.context | where)
