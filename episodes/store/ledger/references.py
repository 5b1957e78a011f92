"""Finds the stored objects that a record refers to, directly or through trees and documents. A key that ends
in `_blob` names bytes, `_tree` a folder, and `_doc` a JSON document that may name more. Text from agents is
never a key, so it can't pass for a reference."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from episodes.records.kinds import Line
from versions.errors import Damaged
from versions.files import tree
from versions.files.objects import HASH, Objects
from versions.model.manifest import read_manifest, toolchains_of

_SUFFIXES = ("_blob", "_tree", "_doc")


class Reference(NamedTuple):
    key: str
    hash: str


def is_reference(key: str, value: object) -> bool:
    return isinstance(value, str) and key.endswith(_SUFFIXES) and bool(HASH.fullmatch(value))


def direct(value: Any) -> Iterator[Reference]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if is_reference(key, inner):
                yield Reference(key, inner)
            elif isinstance(inner, dict | list):
                yield from direct(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from direct(inner)


class Walk:
    """Follows references to every object below them, visiting each once however often it is asked."""

    def __init__(
        self,
        objects: Objects,
        keep: Callable[[str], bool] = lambda key: True,
        lenient: bool = False,
        opens: Callable[[Reference], bool] = lambda reference: True,
    ) -> None:
        """`keep` chooses references by their key, and `opens` those that are followed further."""
        self._opens = opens
        self._objects = objects
        self._keep = keep
        self._lenient = lenient
        self._seen: set[tuple[str, str]] = set()

    def __call__(self, value: Any) -> Iterator[Reference]:
        """Yields every object that a value names, at any depth, before reading it, so a caller can fetch
        it."""
        waiting = list(direct(value))
        while waiting:
            reference = waiting.pop()
            role = reference.key.rpartition("_")[2]
            if (role, reference.hash) in self._seen or not self._keep(reference.key):
                continue
            self._seen.add((role, reference.hash))
            yield reference
            try:
                waiting += self._below(role, reference.hash) if self._opens(reference) else []
            except Damaged:
                if not self._lenient:
                    raise

    def _below(self, role: str, name: str) -> list[Reference]:
        if role == "tree":
            entries = tree.read(self._objects, name).values()
            return [Reference("_tree" if e.kind == tree.FOLDER else "_blob", e.hash) for e in entries]
        try:
            return list(direct(self._objects.get_json(name))) if role == "doc" else []
        except orjson.JSONDecodeError:
            raise Damaged(f"object {name} is not a JSON document") from None


def fetched(objects: Objects, records: list[Line]) -> set[str]:
    """Returns the objects of harness releases, toolchains and shelves: other people's programs, and most of the bytes."""
    programs = [objects.get_json(record["result_doc"]) for record in records if record["kind"] == "build"]
    for record in records:
        if record["kind"] == "version":
            manifest = read_manifest(objects, record["manifest_doc"])
            programs += [  # the `path` and local packages of a command are the user's own
                {**harness, "files_tree": None, "local_tree": None}
                if harness["kind"] == "command"
                else harness
                for harness in manifest["harnesses"].values()
            ]
            programs += [each for task in manifest["tasks"].values() for each in toolchains_of(task)]
            programs += [
                part for task in manifest["tasks"].values() for part in task.get("shelf", {}).values()
            ]
    programs = [program for program in programs if "packages_blob" in program or "root_tree" in program]
    return {reference.hash for reference in Walk(objects, keep=lambda key: key != "packages_blob")(programs)}
