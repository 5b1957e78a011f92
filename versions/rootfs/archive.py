"""Turns a tarball, such as an OCI image layer, into a stored root layer, without extracting it to disk."""

from collections.abc import Sequence
from pathlib import Path

from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import RootLayer
from versions.rootfs import tar_attributes, tarball
from versions.rootfs.draft_layer import DraftLayer, Unreachable
from versions.rootfs.tarball import Member

_WHITEOUT, _OPAQUE = b".wh.", b".wh..wh..opq"


def read_layer(objects: Objects, layers: Sequence[RootLayer], path: Path) -> RootLayer:
    """Returns the layer that applies a tarball on top of `layers`, following OCI's rules for whiteouts.

    Devices are left out, and a hard link becomes a second file. The root keeps its owner and mode.
    """
    members = [] if tarball.is_empty(path) else list(tarball.members(objects, path))
    draft = DraftLayer(objects, layers)
    for member in members:  # first, as a whiteout hides only what is in lower layers, wherever it stands
        folder, _, name = member.path.rpartition(b"/")
        if name.startswith(_WHITEOUT):
            draft.remove(folder, None if name == _OPAQUE else name.removeprefix(_WHITEOUT))
    devices: set[bytes] = set()
    for member in members:
        if b"/" + _WHITEOUT not in b"/" + member.path:
            try:
                _write(objects, draft, member, devices, path)
            except Unreachable:
                raise InputError(
                    f"{path} holds {tree.path_text(member.path)!r}, which would be written through a file, "
                    "through a loop of links, or too deep"
                ) from None
    made = draft.finish()
    root = tree.root(objects, made["root_tree"])
    tarball.require_within_limits(path, root.count, root.size)
    return made


def _write(objects: Objects, draft: DraftLayer, member: Member, devices: set[bytes], origin: Path) -> None:
    path, header, entry = member
    target = tarball.inner_path(header.linkname, origin) if header.islnk() else None
    if header.isfifo():
        entry = tree.file(objects, b"")
    if entry:
        draft.put(path, entry, tar_attributes.attributes(header))
        devices.discard(path)
    elif target is None or target in devices:
        folder, _, name = path.rpartition(b"/")
        draft.remove(folder, name)
        devices.add(path)
    elif (linked := draft.find(target)) and linked[0].kind != tree.FOLDER:
        draft.put(path, *linked)
    else:
        raise InputError(
            f"{origin} holds a hard link to {header.linkname!r}, which is no file in it or below it"
        )
