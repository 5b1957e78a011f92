"""Keeps the files of the agent's home that its harness names in `logs`."""

import os
from fnmatch import fnmatchcase

from episodes.records.assignment import Assignment
from episodes.workspace.jail import Jail
from versions.files import tree
from versions.files.capture import Capture

MAX_FILES = 1000


def store(jail: Jail, assignment: Assignment) -> str | None:
    """Returns a tree of the logs, by their paths in the home, if there are any. No link is followed or kept."""
    if not (patterns := [path.split("/") for path in assignment["harness"].get("logs", ())]):
        return None
    root, home = jail.home_on_host()
    wanted = [[*filter(None, home.split("/")), *pattern] for pattern in patterns]

    def without_the_rest(prefix: bytes, names: list[bytes]) -> dict[bytes, tree.Entry | None]:
        paths = {name: os.fsdecode(prefix + name).split("/") for name in names}
        return {name: None for name in names if not any(_fits(each, paths[name], True) for each in wanted)}

    objects = jail.objects
    captured = Capture(objects, assignment["limits"]["output_bytes"], MAX_FILES, without_the_rest).folder(
        root
    )
    top = tree.subtree(tree.find(objects, captured.hash, home.encode())) if home else captured.hash
    files = {
        path: entry
        for path, entry in tree.walk(objects, top)
        if entry.is_file and any(_fits(pattern, os.fsdecode(path).split("/"), False) for pattern in patterns)
    }
    return tree.edit(objects, None, files).hash if files else None


def _fits(pattern: list[str], path: list[str], may_lead_there: bool) -> bool:
    """Says whether a pattern names a path or a folder above it. `**` stands for any number of folders."""
    if not pattern or not path:
        return not pattern or may_lead_there
    if pattern[0] == "**":
        return _fits(pattern[1:], path, may_lead_there) or _fits(pattern, path[1:], may_lead_there)
    return fnmatchcase(path[0], pattern[0]) and _fits(pattern[1:], path[1:], may_lead_there)
