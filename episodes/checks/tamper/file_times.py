"""Sets the file modes and times that a check sees: the agent's own, except on protected and restored
files."""

import time
from dataclasses import dataclass

from episodes.checks.tamper.patterns import Patterns
from versions.files import stamps, tree
from versions.files.capture import Stamp
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck

_TICK_NS = 20_000_000  # the kernel dates new files by a clock that lags by up to a tick


def stamped(
    objects: Objects, blob: str | None, check: FrozenCheck, left: str, checked: str, hidden: str | None
) -> Stamp:
    """Returns the stamps for the tree `checked`, which was made from the tree that the agent `left`."""
    now_ns = time.time_ns() - _TICK_NS
    root = stamps.read(objects, blob)
    stamps.clamp_times(root, now_ns)  # or a build dated tomorrow would outlast every hidden file
    guarded = Patterns([*check.get("protect", ()), *check.get("restore", ())])
    _StampAdjuster(objects, guarded, now_ns).folder(root, [], left, checked, hidden)
    _unlock(root, 0o700)
    return root


@dataclass(frozen=True)
class _StampAdjuster:
    objects: Objects
    guarded: Patterns
    now_ns: int

    def folder(
        self, stamp: Stamp, parts: list[bytes], left: str | None, checked: str | None, hidden: str | None
    ) -> None:
        if left == checked and not stamp.inside:
            return
        as_left, in_hidden = tree.read(self.objects, left), tree.read(self.objects, hidden)
        for name, entry in tree.read(self.objects, checked).items():
            was_put_back = as_left.get(name) != entry
            if not was_put_back and name not in stamp.inside:
                continue
            inner, path = stamp.inside.setdefault(name, Stamp()), [*parts, name]
            is_folder = entry.kind == tree.FOLDER
            if self.guarded.named(path) or (was_put_back and not is_folder):
                inner.mode, inner.time_ns = None, self.now_ns
            elif name in in_hidden or self.guarded.is_ancestor(path):  # checks often copy hidden files over
                _unlock(inner, 0o700 if is_folder else 0o600)
            if is_folder:
                below = (tree.subtree(as_left.get(name)), entry.hash, tree.subtree(in_hidden.get(name)))
                self.folder(inner, path, *below)


def _unlock(stamp: Stamp, access: int) -> None:
    if stamp.mode is not None:
        stamp.mode |= access
