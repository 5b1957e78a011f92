"""Brings a stored version of an earlier protocol under the current one, from the same stored objects."""

from collections.abc import Callable

from episodes.records.kinds import Version
from episodes.store import Store, catalog, find
from episodes.store.catalog import Catalogued
from versions.errors import InputError
from versions.freeze.benchmark_reader import Frozen
from versions.model import protocol
from versions.model.manifest import read_manifest
from versions.model.roster import read_roster


def read_current(store: Store, version: Version, say: Callable[[str], None]) -> Frozen:
    """Returns a version as this release runs it. If its protocol is older, that is a version with another hash."""
    objects, name = store.objects, version["version"]
    manifest, roster = (
        read_manifest(objects, name),
        read_roster(objects, catalog.roster_of(store, name) or ""),
    )
    protocol.refuse_unknown(manifest["protocol"])
    if manifest["protocol"] == protocol.CURRENT:
        return Frozen(name, manifest, roster)
    if objects.successor(name) != name:
        raise InputError(
            f"part of {find.label(version)} was redacted, so it can't be run again",
            "freeze the benchmark without the secret",
        )
    say(protocol.upgrade_note(find.label(version), manifest["protocol"]))
    manifest["protocol"] = protocol.CURRENT
    return Frozen(objects.put_json(manifest), manifest, roster)


def record_current(store: Store, version: Version, say: Callable[[str], None]) -> Catalogued:
    """Like `read_current`, but records the new version, with the old date so it displaces no later one."""
    frozen = read_current(store, version, say)
    for known in catalog.versions_of(store, version["name"]):
        if known["version"] == frozen.version:  # recording the older roster would replace its agents
            return Catalogued(known, frozen.roster)
    frozen_at = catalog.last_frozen_at(store, version["version"])
    return catalog.record(store, frozen.version, version["name"], frozen.roster, frozen_at)
