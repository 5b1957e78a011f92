"""Tells the files that an agent wrote from those that its A/B condition put into the workspace."""

import re
from functools import cached_property

from episodes.records.run import Run
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import shared_manifest

_MAX_READ = 16 << 20
_LINE_OR_TAG = re.compile(r"\n|</?[a-zA-Z][^<>]*>|<!(?i:doctype)[^<>]*>")
_WORD = re.compile(r"[^\W\d_]{3}")


class Authorship:
    def __init__(self, objects: Objects, run: Run) -> None:
        self._objects, self._run = objects, run

    @cached_property
    def _starts(self) -> dict[str, str]:
        starts = shared_manifest(self._objects, self._run["version"])["tasks"][self._run["task"]].get(
            "starts"
        )
        return {condition: start["start_tree"] for condition, start in (starts or {}).items()}

    @cached_property
    def differences(self) -> list[tree.Change]:
        """How the start of each other condition differs from this run's."""
        own = self._starts.get(self._run["condition"])
        return [c for other in set(self._starts.values()) for c in tree.changes(self._objects, own, other)]

    @cached_property
    def _condition_files(self) -> dict[bytes, tree.Entry]:
        """The files of this run's start that some other start lacks, or has with other content."""
        return {
            path: own
            for path, own, other in self.differences
            if own and own.is_file and not (other and other.hash == own.hash)
        }

    @cached_property
    def _condition_hashes(self) -> set[str]:
        return {entry.hash for entry in self._condition_files.values() if entry.size}

    def is_from_condition(self, path: bytes, entry: tree.Entry) -> bool:
        """Says whether a file is an unedited one that only some conditions start with, even if moved."""
        if path in self._condition_files:
            return entry.hash in self._condition_hashes or entry.hash == self._condition_files[path].hash
        own = self._starts.get(self._run["condition"])
        return entry.hash in self._condition_hashes and tree.find(self._objects, own, path) != entry

    def is_at_a_conditions_path(self, path: bytes) -> bool:
        """Says whether this run started with a file there, and some other condition doesn't."""
        return any(change.path == path and change.before and not change.after for change in self.differences)

    def tells_condition(self, path: bytes, entry: tree.Entry) -> bool:
        """Says whether a file reveals the condition: it came from it, or was edited but keeps its words."""
        if self.is_from_condition(path, entry):
            return True
        if path not in self._condition_files:
            return False
        others = (self._phrases(change.after) for change in self.differences if change.path == path)
        distinctive = self._phrases(self._condition_files[path]) - set.intersection(*others)
        return not distinctive.isdisjoint(self._phrases(entry))

    def _phrases(self, entry: tree.Entry | None) -> set[str]:
        """Returns a file's lines that have a word. Tags are left out, as any two pages have many in common."""
        text = self._objects.text(entry.hash, _MAX_READ) if entry and entry.is_file else ""
        return {part.strip() for part in _LINE_OR_TAG.split(text) if _WORD.search(part)}
