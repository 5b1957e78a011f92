"""The stored format of a root file system: a list of layers, each of which overlayfs can mount.

A layer has the whole root as it then stands, as a tree, and a list of every entry that the layer wrote, with
what a tree leaves out. The list has a row `MODE UID GID TIME XATTRS PATH\\0` for each, sorted by path. The
mode is octal and includes the type, the time is in nanoseconds, and XATTRS is `-` or a query string. The
root's own path is empty. The folders above a listed entry are listed too, and so is one from which the layer
removed something. A FIFO is an empty file in the tree. Hard links within a layer have the path of the first
in XATTRS, as `same`.
"""

import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from versions.errors import Damaged
from versions.files import links, tree
from versions.files.objects import Objects
from versions.files.unpack import FROZEN_AT
from versions.model.manifest import RootLayer

USERS = 65536  # a machine's ids are those below this
SAME_FILE = "same"
FROZEN_NS = FROZEN_AT * 10**9
_ROW = re.compile(rb"([0-7]{1,6}) (\d{1,5}) (\d{1,5}) (-?\d{1,28}) ([!-~]+) (.*)", re.DOTALL)


class Attributes(NamedTuple):
    mode: int
    uid: int = 0
    gid: int = 0
    time_ns: int = FROZEN_NS
    xattrs: tuple[tuple[str, str], ...] = ()  # access lists and `user.*`, sorted; a character for each byte

    @classmethod
    def implied(cls, entry: tree.Entry) -> "Attributes":
        return cls(tree.MODES[entry.kind])

    @property
    def rights(self) -> tuple[object, ...]:
        """The attributes that control access: mode, owner, group and extended attributes."""
        return self.mode, self.uid, self.gid, [each for each in self.xattrs if each[0] != SAME_FILE]

    def fitted_to(self, entry: tree.Entry) -> "Attributes":
        """Returns the attributes with the execute bits changed to match whether `entry` is executable."""
        if not entry.is_file or bool(self.mode & stat.S_IXUSR) == (entry.kind == tree.EXECUTABLE):
            return self
        may_run = (self.mode & 0o444) >> 2 | stat.S_IXUSR if entry.kind == tree.EXECUTABLE else 0
        return self._replace(mode=self.mode & ~0o111 | may_run)


type AttributesByPath = Mapping[bytes, Attributes]  # by path, with no slash in front


def store_layer(objects: Objects, root: str, written: AttributesByPath) -> RootLayer:
    rows = (
        b"%o %d %d %d %s %s\0"
        % (a.mode, a.uid, a.gid, a.time_ns, urlencode(a.xattrs, encoding="latin-1").encode() or b"-", path)
        for path, a in sorted(written.items())
    )
    return {"root_tree": root, "entries_blob": objects.put(b"".join(rows))}


def written_by(objects: Objects, one: RootLayer) -> dict[bytes, Attributes]:
    written = {}
    for row in objects.get(one["entries_blob"]).split(b"\0")[:-1]:
        if not (match := _ROW.fullmatch(row)) or max(int(match[2]), int(match[3])) >= USERS:
            raise Damaged(f"object {one['entries_blob']} is not a list of owners and modes")
        xattrs = () if match[5] == b"-" else tuple(parse_qsl(match[5].decode(), True, encoding="latin-1"))
        written[match[6]] = Attributes(int(match[1], 8), int(match[2]), int(match[3]), int(match[4]), xattrs)
    return written


def attributes_in(objects: Objects, layers: Sequence[RootLayer]) -> dict[bytes, Attributes]:
    """Returns each path's latest attributes. Removed paths are included; the last tree says what exists."""
    return {path: each for one in layers for path, each in written_by(objects, one).items()}


def root_of(layers: Sequence[RootLayer]) -> str | None:
    return layers[-1]["root_tree"] if layers else None


def folder_in(objects: Objects, root: str | None, path: str) -> str | None:
    return tree.subtree(tree.find(objects, root, path.strip("/").encode()))


def layer_to(
    objects: Objects, layers: Sequence[RootLayer], root: str, given: AttributesByPath | None = None
) -> RootLayer:
    """Returns the layer that turns `layers` into the tree `root`. `given` has some paths' attributes.

    Any other entry that replaces one of its own kind keeps that one's owner and mode. The rest are root's.
    """
    given, earlier = given or {}, attributes_in(objects, layers)
    wanted = {above for path in given for above in _with_folders_above(path)}
    written: dict[bytes, Attributes] = {}

    def visit(path: bytes, before: tree.Entry | None, after: tree.Entry) -> None:
        kept = earlier.get(path) if before and before.kind == after.kind else None
        written[path] = given.get(path) or kept or Attributes.implied(after)
        old = tree.read(objects, tree.subtree(before))
        for name, entry in tree.read(objects, tree.subtree(after)).items():
            inner = path + b"/" + name if path else name
            if old.get(name) != entry or inner in wanted:
                visit(inner, old.get(name), entry)

    visit(b"", tree.root(objects, root_of(layers)), tree.root(objects, root))
    return store_layer(objects, root, written)


def _with_folders_above(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = path.rpartition(b"/")[0]


def resolved(objects: Objects, root: str | None, path: bytes) -> bytes:
    """Returns the path with every link on it followed, as a process inside that root would. It need not exist."""

    def read_link(names: list[bytes]) -> bytes | None:
        entry = tree.find(objects, root, b"/".join(names))
        return objects.get(entry.hash) if entry and entry.kind == tree.LINK else None

    return b"/".join(links.resolve(path, read_link))
