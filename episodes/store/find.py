"""Finds versions, episodes and runs by any unique prefix of an id, or by `latest`."""

import re
from typing import Any

from episodes.records.kinds import Episode, Version
from episodes.records.run import Run
from episodes.store import Store
from versions.errors import InputError, NotFound

_RUN_DOCS = "runs JOIN run_docs USING (seq)"


def _one(store: Store, noun: str, source: str, reference: str, listing: str, latest: str = "1") -> Any:
    if reference == "latest":
        found = store.index.docs(f"SELECT doc FROM {source} WHERE {latest} ORDER BY seq DESC LIMIT 1")
    elif re.fullmatch(r"[0-9a-f]{1,64}", prefix := reference.lower()):
        found = store.index.docs(
            f"SELECT doc FROM {source} WHERE id >= ? AND id < ? LIMIT 6", prefix, prefix + "g"
        )
    else:
        found = []
    if not found:
        raise NotFound(f"no {noun} matches `{reference}` in the store {store.root}", listing)
    if len(found) > 1:
        choices = ", ".join(doc[noun][:16] for doc in found[:5]) + (", ..." if len(found) > 5 else "")
        raise InputError(f"`{reference}` matches more than one {noun}: {choices}", "give more of the id")
    return found[0]


def version(store: Store, reference: str) -> Version:
    """Finds a version by a prefix of its hash, by `NAME@NUMBER`, or by `NAME` or `NAME@latest` for the newest."""
    name, _, number = reference.partition("@")
    if name.isprintable():
        newest = number in ("", "latest")
        sql = "SELECT doc FROM versions WHERE name = ? AND (? OR CAST(number AS TEXT) = ?) ORDER BY number DESC LIMIT 1"
        named: list[Version] = store.index.docs(sql, name, newest, number if number.isprintable() else "")
        if named:
            return named[0]
    found: Version = _one(store, "version", "versions", reference, "runner versions")
    return found


def episode(store: Store, reference: str) -> Episode:
    found: Episode = _one(store, "episode", "episodes", reference, "runner episodes")
    return found


def run(store: Store, reference: str) -> Run:
    found: Run = _one(store, "run", _RUN_DOCS, reference, "runner runs", latest="state = 'graded'")
    return found


def episode_or_version(store: Store, reference: str) -> Episode | Version:
    """Finds whichever the reference names. `latest` means the latest episode, if there is one."""
    found: list[Episode | Version] = []
    for finder in (episode, version):
        try:
            found.append(finder(store, reference))
        except NotFound:
            continue
    if not found:
        raise NotFound(
            f"no episode or version matches `{reference}` in the store {store.root}", "runner episodes"
        )
    if len(found) > 1 and reference != "latest":
        raise InputError(f"`{reference}` matches both an episode and a version", "give more of the id")
    return found[0]


def label(version: Version) -> str:
    return f"{version['name']}@{version['number']}"
