"""Records and looks up a store's benchmark versions, their rosters of agents, and cached builds."""

from typing import NamedTuple, TypedDict

from episodes.records.kinds import Record, RosterRecord, Version, VersionRecord
from episodes.store import Store, find
from versions.errors import InputError, NotFound
from versions.model.manifest import read_manifest
from versions.model.roster import Roster


class Catalogued(NamedTuple):
    version: Version
    roster: Roster
    new: bool = False  # the store did not have this version before


class VersionSummary(TypedDict):
    version: str
    label: str  # as shop@3
    name: str
    number: int
    frozen_at: str
    status: str  # current for the one that its benchmark was last frozen as and for imported results, or else superseded
    episodes: int


def record(store: Store, version: str, name: str, roster: Roster, frozen_at: str | None = None) -> Catalogued:
    """Appends the version if it is new, and the roster if it differs from the version's last.

    `frozen_at` is for a version that was frozen in another store. Otherwise the roster is also appended when a
    folder has gone back to an earlier version, which makes that the current one.
    """
    roster_doc = store.objects.put_json(roster)
    store.objects.commit()
    with store.ledger.locked():
        store.index.sync()
        new = not store.index.rows("SELECT 1 FROM versions WHERE id = ?", version)
        records: list[Record] = []
        if new:
            number = len(versions_of(store, name)) + 1
            records.append(
                ("version", VersionRecord(version=version, name=name, number=number, manifest_doc=version))
            )
        if roster_of(store, version) != roster_doc or not (
            frozen_at or current(store, name)["version"] == version
        ):
            records.append(("roster", RosterRecord(version=version, roster_doc=roster_doc)))
        if records:
            when = {"at": frozen_at} if frozen_at else {}
            store.ledger.append(*((kind, {**fields, **when}) for kind, fields in records))
    store.index.sync()
    return Catalogued(find.version(store, version), roster, new)


def roster_of(store: Store, version: str) -> str | None:
    """Returns the object that holds the roster last frozen with a version."""
    found = store.index.docs("SELECT doc FROM rosters WHERE version = ?", version)
    return found[0]["roster_doc"] if found else None


def last_frozen_at(store: Store, version: str) -> str:
    return str(store.index.rows("SELECT at FROM rosters WHERE version = ?", version)[0][0])


def build_of(store: Store, recipe: str) -> str | None:
    """Returns the object that holds the last result of the recipe with this hash."""
    found = store.index.docs("SELECT doc FROM builds WHERE recipe = ?", recipe)
    return found[0]["result_doc"] if found else None


def runnable(store: Store, reference: str) -> Version:
    version = find.version(store, reference)
    if read_manifest(store.objects, version["version"]).get("imported"):
        raise InputError(f"{find.label(version)} holds imported results, and no task that could be run")
    return version


def benchmarks(store: Store) -> list[str]:
    """Returns the name of each benchmark, the one with the newest version first."""
    return [
        name for (name,) in store.index.rows("SELECT name FROM versions GROUP BY name ORDER BY max(seq) DESC")
    ]


def versions_of(store: Store, benchmark: str) -> list[Version]:
    """Returns a benchmark's versions, newest first."""
    return store.index.docs("SELECT doc FROM versions WHERE name = ? ORDER BY number DESC", benchmark)


def current(store: Store, benchmark: str) -> Version:
    """Returns the version that a benchmark was last frozen as. It is the newest, unless a change was undone."""
    sql = "SELECT versions.doc FROM versions LEFT JOIN rosters ON version = id WHERE name = ? ORDER BY rosters.at DESC, rosters.seq DESC LIMIT 1"
    if not (found := store.index.docs(sql, benchmark)):
        raise NotFound(f"there is no benchmark `{benchmark}` in the store {store.root}", "runner versions")
    version: Version = found[0]
    return version


def current_or_given(store: Store, reference: str) -> Version:
    """Finds the current version of a benchmark by its name, or any version by the usual references."""
    return current(store, reference) if reference in benchmarks(store) else find.version(store, reference)


def history(store: Store) -> list[VersionSummary]:
    """Returns every version, oldest first."""
    counts = dict(store.index.rows("SELECT version, count(*) FROM episodes GROUP BY version"))
    versions: list[Version] = store.index.docs("SELECT doc FROM versions ORDER BY seq")
    standing = {current(store, name)["version"] for name in {version["name"] for version in versions}}
    imported = "SELECT version FROM episodes WHERE json_extract(CAST(doc AS TEXT), '$.purpose') = 'imported'"
    standing |= {version for (version,) in store.index.rows(imported)}  # one import replaces no other
    return [
        {
            "version": version["version"],
            "label": find.label(version),
            "name": version["name"],
            "number": version["number"],
            "frozen_at": version["at"],
            "status": "current" if version["version"] in standing else "superseded",
            "episodes": counts.get(version["version"], 0),
        }
        for version in versions
    ]
