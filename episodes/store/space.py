"""Measures a store's disk usage, by kind of content, by version and by episode."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from episodes.records.kinds import Line
from episodes.store import Store
from episodes.store.ledger import references
from versions.files.objects import Objects

PARTS = {
    "programs": "fetched harnesses, toolchains and shelves",
    "benchmarks": "frozen tasks, with their repositories and set-up",
    "workspaces": "the files that runs changed",
    "traffic": "requests to models, and their replies",
    "output": "what agents printed",
    "checks": "what checks printed and captured",
    "records": "the ledger, plans and revisions",
    "unnamed": "objects that no record names",
    "unpacked": "trees unpacked for jails",
    "indexes": "they rebuild themselves",
    "other": "running attempts, locks and the folders themselves",
}
_PART_BY_RECORD_KIND = {
    **dict.fromkeys(("version", "roster", "build"), "benchmarks"),
    **dict.fromkeys(("graded", "regrade", "exclusion"), "checks"),
    "executed": "output",
}
_PART_BY_KEY = {
    **dict.fromkeys(("workspace_tree", "stamps_blob", "machine_doc", "points_tree"), "workspaces"),
    **dict.fromkeys(("traffic_blob", "logs_tree"), "traffic"),
}


class EpisodeSpace(TypedDict):
    episode: str
    label: str  # of its version
    bytes: int


class Space(TypedDict):
    store: str
    bytes: int
    parts: dict[str, int]  # by the names in PARTS; they add up to `bytes`
    versions: dict[str, int]  # by label, the largest first; without programs
    episodes: list[EpisodeSpace]  # the largest first


def measure(store: Store) -> Space:
    """Returns a store's disk usage. An object that several records name counts for the first of them."""
    parts, unclaimed = Counter[str](), dict[str, int]()
    for path, size in _files(store.root):
        if (part := _part_by_place(path)) == "unnamed":
            unclaimed["".join(path[1:])] = size
        else:
            parts[part] += size
    frozen = [record for record in store.records() if record["kind"] in ("version", "build")]
    parts["programs"] = sum(unclaimed.pop(name, 0) for name in references.fetched(store.objects, frozen))
    labels = {r["version"]: f"{r['name']}@{r['number']}" for r in frozen if r["kind"] == "version"}
    walk, episode_of = references.Walk(store.objects, lenient=True), dict[str, str]()
    by_version, by_episode, version_of = Counter[str](), Counter[str](), dict[str, str]()
    # Versions come first, or what a build made would count for none of them.
    for record in _versions_first(store, frozen):
        if record["kind"] == "episode":
            version_of[record["episode"]] = record["version"]
        elif record["kind"] == "started":
            episode_of[record["run"]] = record["episode"]
        for part, size in _claims(store.objects, walk, record, unclaimed):
            parts[part] += size
            if episode := record.get("episode") or episode_of.get(record.get("run", "")):
                by_episode[episode] += size
            elif record["kind"] == "version":
                by_version[labels[record["version"]]] += size
    parts["unnamed"] = sum(unclaimed.values())
    return {
        "store": str(store.root),
        "bytes": parts.total(),
        "parts": {name: parts[name] for name in PARTS},
        "versions": dict(by_version.most_common()),
        "episodes": [
            {"episode": episode, "label": labels.get(version_of.get(episode, ""), ""), "bytes": size}
            for episode, size in by_episode.most_common()
        ],
    }


def _versions_first(store: Store, frozen: list[Line]) -> Iterator[Line]:
    yield from (record for record in frozen if record["kind"] == "version")
    yield from (record for record in store.records() if record["kind"] != "version")


def _claims(
    objects: Objects, walk: references.Walk, record: Line, unclaimed: dict[str, int]
) -> Iterator[tuple[str, int]]:
    """Takes the objects that a record names out of `unclaimed`, and yields the part and size of each."""
    for key, name in references.direct(record):
        part = _PART_BY_KEY.get(key) or _PART_BY_RECORD_KIND.get(record["kind"], "records")
        for _, below in walk({key: name}):
            if size := unclaimed.pop(below, 0) or unclaimed.pop(objects.successor(below), 0):
                yield part, size


def _part_by_place(path: tuple[str, ...]) -> str:
    match path:
        case ("objects", _, name) if "." not in name:
            return "unnamed"  # until a record names it
        case ("cache", name, *_):
            return "unpacked" if name.startswith("trees-") else "indexes"
        case ("ledger.jsonl",):
            return "records"
    return "other"


def _files(root: Path) -> Iterator[tuple[tuple[str, ...], int]]:
    """Yields the path and the bytes on disk of everything in a folder, as `du` counts them."""
    for parent, folders, files in root.walk():
        above = parent.relative_to(root).parts
        for name in (*folders, *files):
            with contextlib.suppress(OSError):  # a running episode's files come and go
                yield (*above, name), os.lstat(f"{parent}/{name}").st_blocks * 512
