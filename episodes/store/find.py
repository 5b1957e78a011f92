"""Finds versions, episodes and runs by any unique prefix of an id, or by `latest`."""

import re

from episodes.store import Store
from versions.errors import InputError, NotFound
from versions.objects import Json

_RUN_DOCS = "runs JOIN run_docs USING (seq)"


def _one(store: Store, noun: str, source: str, reference: str, listing: str, latest: str = "1") -> Json:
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


def version(store: Store, reference: str) -> Json:
    """Also takes `NAME@NUMBER`, and `NAME` or `NAME@latest` for a benchmark's newest."""
    name, _, number = reference.partition("@")
    if name.isprintable():
        newest = number in ("", "latest")
        sql = "SELECT doc FROM versions WHERE name = ? AND (? OR CAST(number AS TEXT) = ?) ORDER BY number DESC LIMIT 1"
        if found := store.index.docs(sql, name, newest, number if number.isprintable() else ""):
            return found[0]
    return _one(store, "version", "versions", reference, "runner versions")


def episode(store: Store, reference: str) -> Json:
    return _one(store, "episode", "episodes", reference, "runner episodes")


def run(store: Store, reference: str) -> Json:
    return _one(store, "run", _RUN_DOCS, reference, "runner runs", latest="state = 'graded'")


def episode_or_version(store: Store, reference: str) -> Json:
    """An episode has the key `episode`. `latest` means the latest episode, if there is one."""
    found = []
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


def runs(store: Store, key: str, value: str) -> list[Json]:
    """Every attempt that started in an episode or version, finished or not, in the order of starting."""
    assert key in ("episode", "version")
    return store.index.docs(f"SELECT doc FROM {_RUN_DOCS} WHERE {key} = ? ORDER BY seq", value)


def label(version: Json) -> str:
    return f"{version['name']}@{version['number']}"
