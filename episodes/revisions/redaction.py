"""Removes a leaked secret from the store. It is the only thing that removes bytes which a record names."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from episodes.records.kinds import Replacement, RevisionRecord, Signature
from episodes.records.run import Run
from episodes.revisions.revision import successor
from episodes.store import Store, amendments, runs
from episodes.store.ledger import references
from episodes.workspace.live import live_folder
from sandbox.gateway import traffic
from sandbox.gateway.records import Exchange
from versions import tree
from versions.errors import InputError
from versions.objects import HASH, TOMBSTONE, Objects, sync

SHORTEST = 6
_ZSTD = b"\x28\xb5\x2f\xfd"


def redact(store: Store, run: Run, secret: str, signature: Signature) -> None:
    """Stars out a text in every object of the store.

    Call it with the ledger locked. Every run that held the text gets a revision.
    """
    if not SHORTEST <= len(secret) <= 100_000 or not secret.strip("*"):
        raise InputError(f"the text to redact must have {SHORTEST} to 100,000 characters")
    if any(secret in text for text in (signature["author"], signature["reason"])):
        raise InputError("the reason or author holds the secret, and would publish it again")
    objects, masker = store.objects, _Masker(store.objects, secret)
    records = list(store.records())
    roles = {
        objects.successor(ref.hash): ref.key
        for ref in references.Walk(objects)(records)
        if not ref.key.endswith("_blob")
    }
    fetched = references.fetched(objects, records)
    replaced = {
        name: new
        for name in objects.names()
        if name not in fetched and (new := masker(name, roles.get(name, "")))
    }
    holders = [other for other in runs.each(store) if _holds(store, other, replaced)]
    if run["run"] not in (holder["run"] for holder in holders):
        raise InputError(f"run {run['run']} does not hold that text")
    frozen = {
        objects.successor(ref.hash)
        for ref in references.Walk(objects)([r for r in records if r["kind"] == "version"])
    }
    objects.commit()
    for name, new in replaced.items():  # a tombstone means nothing until its object has gone
        Path(objects.place(name) + TOMBSTONE).write_text(new + "\n")
    sync(store.root, whole_file_system=True)
    pairs = [Replacement(was=name, now_blob=new) for name, new in replaced.items()]
    revisions: list[RevisionRecord] = [
        {
            **successor(holder),
            **signature,
            "action": "redact",
            "changes": {},
            "replaced": pairs if holder["run"] == run["run"] else [],
        }
        for holder in holders
    ]
    store.append(*(("revision", revision) for revision in revisions))
    for name in replaced:
        os.unlink(objects.place(name))
    for holder in holders:  # a crash may have left these behind
        shutil.rmtree(live_folder(store.root, holder["run"]), ignore_errors=True)
    for cache in store.root.glob("cache/search*"):
        cache.unlink(missing_ok=True)
    for trees in store.root.glob("cache/trees-*") if frozen & replaced.keys() else ():
        shutil.rmtree(trees)


def _holds(store: Store, run: Run, replaced: dict[str, str]) -> bool:
    named = references.Walk(store.objects)(
        [run, amendments.revisions_of(store, run["run"]) if run["revision"] else []]
    )
    return any(store.objects.successor(reference.hash) in replaced for reference in named)


class _Masker:
    """Stars keep the length, so the sizes in trees and the offsets of output times stay true."""

    def __init__(self, objects: Objects, secret: str) -> None:
        self._objects = objects
        self._forms = {secret.encode(), orjson.dumps(secret)[1:-1]}  # also as a harness prints it in JSON

    def __call__(self, name: str, role: str) -> str | None:
        """Returns the object that replaces this one, if it holds the secret."""
        objects = self._objects
        with objects.open(name) as file:
            compressed = file.read(4) == _ZSTD
        if compressed and (exchanges := _exchanges(objects.get(name))):
            masked = [self._exchange(exchange) for exchange in exchanges]
            return objects.put(traffic.pack(masked)) if masked != exchanges else None
        if all(before == after for before, after in self._windows(objects.stream(name))):
            return None
        if role.endswith("_tree"):
            entries = tree.read(objects, name)
            renamed = {self._bytes(key): entry for key, entry in entries.items()}
            return tree.write(objects, renamed).hash if renamed != entries else None
        if role.endswith("_doc"):
            document = objects.get_json(name)
            return objects.put_json(self._value(document)) if self._value(document) != document else None
        return objects.put_stream(after for _, after in self._windows(objects.stream(name)))

    def _bytes(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, b"*" * len(form))
        return data

    def _windows(self, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Yields each stretch before and after masking. The secret may straddle two chunks."""
        overlap, before, after = max(map(len, self._forms)), b"", b""
        for chunk in chunks:
            before, after = before + chunk, self._bytes(after + chunk)
            yield before[:-overlap], after[:-overlap]
            before, after = before[-overlap:], after[-overlap:]
        yield before, after

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._value(inner) for inner in value]
        return (
            self._bytes(value.encode()).decode()
            if isinstance(value, str) and not HASH.fullmatch(value)
            else value
        )

    def _exchange(self, exchange: Exchange) -> Exchange:
        masked: Exchange = self._value(exchange)
        # A stream holds the text in pieces that no search would find, so all of it goes.
        return masked | {"body": ""} if masked.get("reply") != exchange.get("reply") else masked


def _exchanges(data: bytes) -> list[Exchange]:
    try:
        return [line for line in traffic.lines(data) if isinstance(line, dict) and "start_ms" in line]
    except orjson.JSONDecodeError:  # some other compressed file
        return []
