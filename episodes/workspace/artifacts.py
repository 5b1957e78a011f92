"""Works out what a grader's files become when an agent's artifacts are carried over. It reads only stored trees."""

import os
import posixpath
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sandbox.scratch import MAX_NEW_FILES
from versions.config.artifact_paths import is_within, mounted_folders
from versions.files import links, tree
from versions.files.capture import Stamp
from versions.files.objects import Objects
from versions.model.manifest import TaskRules

MISSING, LINK_DROPPED = "artifact_missing", "link_dropped"  # flags of a run
_MAX_LINK_HOPS = 500
_BORROWED = (b"bin", b"etc", b"lib", b"lib64", b"sbin", b"usr")  # from the host, where there is no root


class Roots(NamedTuple):
    """Three whole systems, as trees."""

    given: str  # the agent's, when it started
    left: str  # the agent's, when it stopped
    fresh: str  # the grader's


class Carried(NamedTuple):
    root: str  # the grader's system, with the artifacts
    sources: dict[bytes, bytes]  # where each artifact was on the agent's system, by its path on the grader
    flags: set[str]


def carry(objects: Objects, graded: TaskRules, roots: Roots) -> Carried:
    """Makes each artifact on the grader what the agent left, or removes it if the agent left none."""
    left, fresh = _System(objects, roots.left), _System(objects, roots.fresh)
    entries: dict[bytes, tree.Entry | None] = {}
    sources = {}
    for path in map(os.fsencode, graded["grader"]["artifacts"]):
        target = fresh.place_of(path)
        sources[target], entries[target] = _artifact(graded, left, fresh, path)
    root = tree.edit(objects, roots.fresh, entries).hash
    rule = _LinkRule(graded, _System(objects, roots.given), fresh, _System(objects, root), tuple(sources))
    dropped = dict.fromkeys(
        change.path
        for change in tree.changes(objects, roots.fresh, root)
        if change.after and change.after.kind == tree.LINK and not rule.keeps(change.path)
    )
    flags = {MISSING} if None in entries.values() else set()
    return Carried(
        tree.edit(objects, root, dropped).hash, sources, flags | ({LINK_DROPPED} if dropped else set())
    )


class _System:
    """A stored root, in which links lead where they would for a process inside it."""

    def __init__(self, objects: Objects, root: str) -> None:
        self._objects, self.find = objects, tree.finder(objects, root)

    def read_link(self, names: list[bytes]) -> bytes | None:
        entry = self.find(b"/".join(names))
        return self._objects.get(entry.hash) if entry and entry.kind == tree.LINK else None

    def resolved(self, path: bytes) -> bytes:
        return b"/".join(links.resolve(path, self.read_link))

    def place_of(self, path: bytes) -> bytes:
        """Like `resolved`, but a link at the end is not followed."""
        folder, name = posixpath.split(path)
        return posixpath.join(self.resolved(folder), name)


def _artifact(
    graded: TaskRules, left: _System, fresh: _System, path: bytes
) -> tuple[bytes, tree.Entry | None]:
    """Returns where an artifact is on the agent's system, and what is there. A link stands for what it leads to,
    unless the grader has just that too."""
    place, source = left.place_of(path), left.resolved(path)
    entry = left.find(source)
    if entry and place != source and entry == fresh.find(source):
        return place, left.find(place)
    # A link could make an artifact of the whole system, which no agent could have written.
    is_huge = entry and (entry.size > graded["limits"]["disk_bytes"] or entry.count > MAX_NEW_FILES)
    is_loop = entry and entry.kind == tree.LINK
    return source, None if is_loop or (is_huge and source != fresh.resolved(path)) else entry


@dataclass(frozen=True)
class _LinkRule:
    """Keeps an agent's link from passing off something that only the grader has as the agent's work."""

    graded: TaskRules
    given: _System
    fresh: _System
    carried: _System
    artifacts: tuple[bytes, ...]

    def keeps(self, link: bytes) -> bool:
        for folder, name in islice(links.trace(link, self.carried.read_link), _MAX_LINK_HOPS):
            path = b"/".join(folder)
            if name is None:
                return self._is_artifact(path) or self._is_shared(path)
            if name == b".." and folder and not self.carried.find(path):
                return False  # a check may have a link there, as in /proc
        return False

    def _is_artifact(self, path: bytes) -> bool:
        return any((path + b"/").startswith(each + b"/") for each in self.artifacts)

    def _is_shared(self, path: bytes) -> bool:
        """Says whether the agent was given what the grader has at a path, or its own build of that program."""
        toolchain, text = self.graded["toolchain"], f"/{os.fsdecode(path)}"
        is_own = "toolchain" in self.graded["grader"]
        if toolchain and not is_own and any(is_within(text, layer["at"]) for layer in toolchain["layers"]):
            return True
        if any(is_within(text, each) for each in self._mounted) or text == "/tmp":
            return False
        if not (toolchain and toolchain["root_tree"]) and path.split(b"/")[0] in _BORROWED:
            return True
        had, has = self.given.find(path), self.fresh.find(path)
        return bool(had and has and (not is_own or had == has or had.kind == has.kind == tree.EXECUTABLE))

    @cached_property
    def _mounted(self) -> list[str]:
        return [
            f"/{os.fsdecode(self.fresh.resolved(each.encode()))}" for each in mounted_folders(self.graded)
        ]


def stamps_of(left: Stamp, sources: dict[bytes, bytes], workdir: str) -> Stamp:
    """Returns the modes and times of the artifacts alone, given those of the workspace that the agent left."""
    inside = workdir.strip("/").encode()
    before, after = Stamp(), Stamp()
    _stamp_at(before, posixpath.dirname(inside)).inside[posixpath.basename(inside)] = left
    for target, source in sources.items():
        depth = tree.MAX_DEPTH + inside.count(b"/") - target.count(b"/")
        stamp = _cut(_stamp_at(before, source), depth)
        _stamp_at(after, posixpath.dirname(target)).inside[posixpath.basename(target)] = stamp
    return _stamp_at(after, inside)


def _stamp_at(stamp: Stamp, path: bytes) -> Stamp:
    for name in filter(None, path.split(b"/")):
        stamp = stamp.inside.setdefault(name, Stamp())
    return stamp


def _cut(stamp: Stamp, depth: int) -> Stamp:
    """Leaves out what is nested deeper than a stored list allows, as it may be once a link has moved it."""
    inside = {name: _cut(inner, depth - 1) for name, inner in stamp.inside.items()} if depth >= 0 else {}
    return Stamp(stamp.mode, stamp.time_ns, inside)
