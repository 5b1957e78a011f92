"""The workspace as a check sees it: without the changes that could decide the check by themselves."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from episodes.checks import steering
from episodes.records.assignment import Assignment
from episodes.workspace import changes
from episodes.workspace.room import RUNNER
from versions import tree
from versions.manifest import FrozenCheck
from versions.objects import Objects

_MAX_STEPS = 500


def restored(
    objects: Objects, assignment: Assignment, workspace: str, check: FrozenCheck, command: str
) -> tuple[str, bool]:
    """Returns the tree to check, and whether the agent tampered with it. Stored trees are never altered."""
    start = assignment["start_tree"]
    before, after = _finder(objects, start), _finder(objects, workspace)
    patterns = [pattern.encode().split(b"/") for pattern in check.get("protect", ())]
    rules = steering.Rules(objects, assignment, command, before, after) if assignment["hidden_tree"] else None
    is_cache = changes.cache_test(objects, start, workspace)
    edits: dict[bytes, tree.Entry | None] = {}
    links, tampered = [], False
    for change in tree.changes(objects, start, workspace):
        is_link = bool(change.after and change.after.kind == tree.LINK)
        if path := _protected(patterns, change.path.split(b"/"), is_link):
            edits[path] = before(path)
            tampered = tampered or not is_cache(change.path)
        elif rules and (undo := rules.undo(change)):
            edits[undo.path] = undo.entry
            tampered |= undo.flag
        elif is_link:
            links.append(change.path)
    if edits:
        workspace = tree.edit(objects, workspace, edits).hash
    find = _finder(objects, workspace)
    edits = {link: None for link in links if _leads_to_checks(objects, assignment, find, link)}
    tampered |= bool(edits)
    if report := check.get("report"):  # an honest agent leaves one too, by running the tests
        edits[report.encode()] = None
    return tree.edit(objects, workspace, edits).hash if edits else workspace, tampered


def _finder(objects: Objects, root: str) -> Callable[[bytes], tree.Entry | None]:
    """Returns a `tree.find` that reads each folder once, however many paths an agent left."""
    read = cache(lambda name: tree.read(objects, name))

    def find(path: bytes) -> tree.Entry | None:
        entry: tree.Entry | None = tree.Entry(tree.FOLDER, root, 0)
        for name in path.split(b"/"):
            entry = read(tree.subtree(entry)).get(name)
        return entry

    return find


def _protected(patterns: list[list[bytes]], parts: list[bytes], is_link: bool) -> bytes | None:
    """Returns the shortest beginning of the path that a pattern names."""
    for pattern in patterns:
        reached = {0}  # how much of the pattern the names so far can have used
        for length, name in enumerate(parts, 1):
            for at, word in enumerate(pattern):
                if at in reached and word == b"**":
                    reached.add(at + 1)
            reached = {
                at + (pattern[at] != b"**" or at == len(pattern) - 1)
                for at in reached
                if at < len(pattern) and (name == pattern[at] or fnmatchcase(name, pattern[at]))
            }
            if len(pattern) in reached:
                return b"/".join(parts[:length])
        if is_link and pattern[: len(parts)] == parts:  # a link on the way would supply the protected path
            return b"/".join(parts)
    return None


def _leads_to_checks(
    objects: Objects, assignment: Assignment, find: Callable[[bytes], tree.Entry | None], link: bytes
) -> bool:
    """Resolves a link as the jail would, in the stored tree. What can't be known is taken to lead there."""
    workdir = assignment["workdir"].encode().split(b"/")[1:]
    # The last three are other ways to the same files.
    places = (assignment["hidden_at"], RUNNER, f"{RUNNER}-reports", "/proc", "/dev/fd", "/var/run")
    closed = [place.encode().split(b"/")[1:] for place in places]
    here, ahead, hops = list(workdir), link.split(b"/")[::-1], 0
    for _ in range(_MAX_STEPS):
        if not ahead:
            return any(place[: len(here)] == here for place in closed)
        name = ahead.pop()
        if name == b"..":
            if here[: len(workdir)] != workdir[: len(here)]:
                return True  # the toolchain's own links decide where this goes
            here = here[:-1]
        elif name not in (b"", b"."):
            here.append(name)
            if here in closed:
                return True
            entry = find(b"/".join(here[len(workdir) :])) if here[: len(workdir)] == workdir else None
            if entry and entry.kind == tree.LINK:
                if (hops := hops + 1) > 40:
                    return False  # the kernel gives up here too
                target = objects.get(entry.hash)
                here = [] if target.startswith(b"/") else here[:-1]
                ahead += re.split(rb"/+", target)[::-1]
    return True
