"""Reverts an agent's changes to protected files and test-runner settings before a check sees the
workspace."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from episodes.checks.tamper import runner_config
from episodes.checks.tamper.patterns import Patterns
from episodes.records.assignment import Assignment
from episodes.workspace import changes
from episodes.workspace.jail import RUNNER
from episodes.workspace.traits import traits_of
from versions.files import links, tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck

_MAX_LINK_HOPS = 500
_MAX_NAMED = 20
_BATCH_BYTES = 1 << 20


class Restored(NamedTuple):
    workspace_tree: str
    protected: list[str]  # the first few protected files that were changed, and links to the checks' files
    steering: list[str]  # the first few changes that were undone because they could steer a runner

    @property
    def tampered(self) -> bool:
        return bool(self.protected or self.steering)


def restored(
    objects: Objects, assignment: Assignment, start: str, workspace: str, check: FrozenCheck, command: str
) -> Restored:
    """Returns the tree to check. Stored trees are never altered."""
    before, after = tree.finder(objects, start), tree.finder(objects, workspace)
    protected, put_back = Patterns(check.get("protect", ())), Patterns(check.get("restore", ()))
    left = Patterns(check.get("leave", ()))
    rules = (
        runner_config.Rules(objects, assignment, command, before, after)
        if assignment["hidden_tree"]
        else None
    )
    # Python would take the bytecode of a changed file for that of the one put back in the same second.
    drops_bytecode = bool(protected or put_back)
    # Dropping caches is pointless where the agent can write anywhere on the system.
    drops_caches = not traits_of(assignment).has_writable_system
    is_cache = changes.cache_matcher(objects, start, workspace)
    edited, touched, undone = _TreeEditor(objects, workspace), list[str](), list[str]()
    for change in tree.changes(objects, start, workspace):
        parts, is_link = change.path.split(b"/"), _is_link(change)
        if path := protected.named(parts, is_link):
            edited.set(path, before(path))
            if not is_cache(change.path):
                _name(touched, change.path)
        elif path := put_back.named(parts, is_link):
            edited.set(path, before(path))
        elif (
            rules and (undo := rules.undo(change)) and (not left.named(parts) if undo.flag else drops_caches)
        ):
            edited.set(undo.path, undo.entry)
            if undo.flag:
                _name(undone, undo.path)
        elif drops_bytecode and b"__pycache__" in parts:
            edited.set(change.path, change.before)
    workspace = edited.flush()
    find = tree.finder(objects, workspace)
    for change in tree.changes(objects, start, workspace):
        if _is_link(change) and _leads_to_checks(objects, assignment, find, change.path):
            edited.set(change.path, None)
            _name(touched, change.path)
    if report := check.get("report"):  # an honest agent leaves one too, by running the tests
        edited.set(report.encode(), None)
    return Restored(edited.flush(), touched, undone)


def _name(paths: list[str], path: bytes) -> None:
    if len(paths) < _MAX_NAMED and (text := tree.path_text(path)) not in paths:
        paths.append(text)


def _is_link(change: tree.Change) -> bool:
    return bool(change.after and change.after.kind == tree.LINK)


class _TreeEditor:
    """A tree that is edited in batches, so that memory doesn't grow with the paths that an agent left."""

    def __init__(self, objects: Objects, name: str) -> None:
        self._objects, self._name = objects, name
        self._waiting: dict[bytes, tree.Entry | None] = {}
        self._bytes = 0

    def set(self, path: bytes, entry: tree.Entry | None) -> None:
        self._bytes += 0 if path in self._waiting else len(path)
        self._waiting[path] = entry
        if self._bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> str:
        if self._waiting:
            self._name = tree.edit(self._objects, self._name, self._waiting).hash
            self._waiting, self._bytes = {}, 0
        return self._name


def _leads_to_checks(
    objects: Objects, assignment: Assignment, find: Callable[[bytes], tree.Entry | None], link: bytes
) -> bool:
    """Says whether a link leads to the hidden files or other check inputs. If in doubt, it does. On a
    machine, links to the rest of the system are ordinary work, so only the hidden files count."""
    is_strict = not traits_of(assignment).has_writable_system
    workdir = assignment["workdir"].encode().split(b"/")[1:]
    # The last three are other ways to the same files.
    places = (assignment["hidden_at"], RUNNER, f"{RUNNER}-reports", "/proc", "/dev/fd", "/var/run")
    closed = [place.encode().split(b"/")[1:] for place in (places if is_strict else places[:1])]

    def read_link(path: list[bytes]) -> bytes | None:
        entry = find(b"/".join(path[len(workdir) :])) if path[: len(workdir)] == workdir else None
        return objects.get(entry.hash) if entry and entry.kind == tree.LINK else None

    for folder, name in islice(links.trace(b"/".join([*workdir, link]), read_link), _MAX_LINK_HOPS):
        if name is None:
            return is_strict and any(place[: len(folder)] == folder for place in closed)
        if name == b".." and is_strict and folder[: len(workdir)] != workdir[: len(folder)]:
            return True  # the toolchain's own links decide where this goes
        if [*folder, name] in closed:
            return True
    return True
