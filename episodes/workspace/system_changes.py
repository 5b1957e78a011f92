"""Lists what an agent changed on its machine outside the workspace, and changes to owners and modes."""

import stat
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from episodes.records.machine import MachineLeft
from episodes.records.run import Run
from episodes.workspace import changes
from versions.files import tree
from versions.files.objects import Objects
from versions.rootfs import root_layers
from versions.rootfs.root_layers import Attributes

_MAX_NAMES_BYTES = 1 << 20


class SystemChange(NamedTuple):
    change: tree.Change  # with an absolute path; the two entries are equal if only attributes changed
    kind: str  # added, removed or changed
    was: str | None  # its owner, group and mode, if it had others before
    now: str | None  # the same, unless it was removed

    @property
    def detail(self) -> str:
        return f"{self.was} → {self.now}" if self.was else self.now or ""


def root_left(objects: Objects, run: Run) -> str | None:
    """Returns the whole root that a run on a machine left."""
    if "machine_doc" not in run:
        return None
    machine: MachineLeft = objects.get_json(run["machine_doc"])
    return machine["left"]["root_tree"]


def list_changes(
    objects: Objects, machine: MachineLeft, workdir: str
) -> tuple[list[SystemChange], Counter[bytes]]:
    """Returns the changes outside the workdir and, inside it, those to owners, modes and access lists.
    Also returns the number of changes left out of each cache."""
    before, after = machine["given"]["root_tree"], machine["left"]["root_tree"]
    inside = workdir.strip("/").encode() + b"/"
    earlier = root_layers.attributes_in(objects, [*machine["steps"], machine["given"]])
    written, describe = root_layers.written_by(objects, machine["left"]), _describer(objects, after)
    made, left_out = changes.split_off_caches(
        objects, before, after, lambda path: not path.startswith(inside)
    )
    found = {change.path: change for change in made}
    old_entry, new_entry = tree.finder(objects, before), tree.finder(objects, after)
    is_cache = changes.cache_matcher(objects, before, after)
    for path, now in written.items():
        if path and path not in found and (entry := new_entry(path)) and not is_cache(path):
            usual = (old_entry(path) and earlier.get(path)) or Attributes.implied(entry)
            if now.rights != usual.rights:
                found[path] = tree.Change(path, entry, entry)

    def described(change: tree.Change) -> SystemChange:
        existed = old_entry(change.path) is not None
        was = describe(earlier.get(change.path)) if existed and change.after else None
        now = describe(written.get(change.path)) if change.after else None
        kind = "removed" if not change.after else "changed" if existed else "added"
        return SystemChange(change._replace(path=b"/" + change.path), kind, was if was != now else None, now)

    return [described(found[path]) for path in sorted(found)], left_out


def _describer(objects: Objects, root: str) -> Callable[[Attributes | None], str | None]:
    """Returns a function that writes attributes as `ls -l` would, with the machine's own names."""

    @cache
    def names(file: bytes) -> dict[str, str]:
        entry = tree.find(objects, root, file)
        text = objects.text(entry.hash, _MAX_NAMES_BYTES) if entry and entry.is_file else ""
        rows = (line.split(":") for line in reversed(text.splitlines()))
        return {row[2]: row[0][:32] for row in rows if len(row) > 2}

    def describe(attributes: Attributes | None) -> str | None:
        if not attributes:
            return None
        owner = names(b"etc/passwd").get(str(attributes.uid), attributes.uid)
        group = names(b"etc/group").get(str(attributes.gid), attributes.gid)
        more = "+" if attributes.rights[-1] else ""
        return f"{owner}:{group} {stat.S_IMODE(attributes.mode):o}{more}"

    return describe
