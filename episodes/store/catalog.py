"""Records frozen versions in the ledger, and lists them."""

from collections.abc import Callable
from pathlib import Path

from episodes.store import Store, find
from versions.errors import InputError, NotFound
from versions.objects import Json

type Say = Callable[[str], None]


def freeze(store: Store, folder: Path, say: Say, refresh: bool = False) -> Json:
    """Call it inside `store.writing()`. Returns the version, with `new`, and the `roster` as the folder has it."""
    from episodes.build import Builder
    from versions import freeze as freezing

    frozen = freezing.freeze(store.objects, folder, Builder(store, say, refresh))
    return record(store, frozen.version, frozen.manifest["name"], frozen.roster)


def record(store: Store, version: str, name: str, roster: Json) -> Json:
    roster_doc = store.objects.put_json(roster)
    store.objects.commit()
    with store.ledger.locked():
        store.index.sync()
        new = not store.index.rows("SELECT 1 FROM versions WHERE id = ?", version)
        records = []
        if new:
            [(count,)] = store.index.rows("SELECT count(*) FROM versions WHERE name = ?", name)
            records.append(
                ("version", {"version": version, "name": name, "number": count + 1, "manifest_doc": version})
            )
        if roster_of(store, version) != roster_doc:
            records.append(("roster", {"version": version, "roster_doc": roster_doc}))
        if records:
            store.append(*records)
    store.index.sync()
    return find.version(store, version) | {"new": new, "roster": roster}


def roster_of(store: Store, version: str) -> str | None:
    found = store.index.docs("SELECT doc FROM rosters WHERE version = ?", version)
    return found[0]["roster_doc"] if found else None


def runnable(store: Store, reference: str) -> Json:
    version = find.version(store, reference)
    if store.objects.get_json(version["version"]).get("imported"):
        raise InputError(f"{find.label(version)} holds imported results, and no task that could be run")
    return version


def resolve(store: Store, target: str, say: Say) -> Json:
    """A folder is frozen; anything else names a version, which comes with the roster last frozen with it."""
    path = Path(target)
    is_benchmark = path.name == "benchmark.toml" or (path / "benchmark.toml").exists()
    if not is_benchmark:
        try:
            version = runnable(store, target)
            return version | {
                "new": False,
                "roster": store.objects.get_json(roster_of(store, version["version"]) or ""),
            }
        except NotFound:
            if not path.is_dir():
                raise NotFound(
                    f"`{target}` is neither a benchmark folder nor a version", "runner versions"
                ) from None
    return freeze(store, path, say)


def history(store: Store) -> list[Json]:
    """Every version, oldest first. The `current` one of a benchmark is its newest."""
    counts = dict(store.index.rows("SELECT version, count(*) FROM episodes GROUP BY version"))
    versions = store.index.docs("SELECT doc FROM versions ORDER BY seq")
    newest = {version["name"]: version["number"] for version in versions}
    return [
        {
            "version": version["version"],
            "label": find.label(version),
            "name": version["name"],
            "number": version["number"],
            "frozen_at": version["at"],
            "status": "current" if newest[version["name"]] == version["number"] else "superseded",
            "episodes": counts.get(version["version"], 0),
        }
        for version in versions
    ]
