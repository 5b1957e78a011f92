"""Makes a built root file system fit for an ordinary jail, and lists its packages."""

import re

from sandbox import config
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.files.unpack import FROZEN_AT

# What the jail supplies, and what differs from one build to the next.
_DROPPED = b"dev proc sys tmp run home/agent etc/hostname etc/machine-id root/.cache root/.npm var/cache/apt var/cache/ldconfig var/lib/apt/lists var/log/apt var/log/dpkg.log".split()
_MOUNTED_OVER = (*config.GENERATED, "resolv.conf")


def clean_for_jail(objects: Objects, root: str, label: str) -> str:
    top = tree.read(objects, root)
    if not any(tree.find(objects, root, path) for path in (b"bin/sh", b"usr/bin/sh")) or b"bin" not in top:
        raise InputError(f"{label} has no /bin/sh, which the jail needs")
    blank = {f"etc/{name}".encode(): tree.file(objects, b"") for name in _MOUNTED_OVER}
    kept = {
        path: entry
        for path in (b"etc/passwd", b"etc/group")
        if (entry := tree.find(objects, root, path)) and entry.is_file
    }
    return redate_bytecode(objects, tree.edit(objects, without_leftovers(objects, root), blank | kept).hash)


def without_leftovers(objects: Objects, root: str) -> str:
    return tree.edit(objects, root, dict.fromkeys(_DROPPED)).hash


def redate_bytecode(objects: Objects, root: str) -> str:
    """Returns the tree with its .pyc files dated to match their unpacked sources.
    A tree keeps no times, and stale bytecode would slow every start."""
    edits = {}
    for path, entry in tree.walk(objects, root):
        if (
            path.endswith(b".pyc")
            and entry.is_file
            and (data := objects.get(entry.hash))[2:8] == b"\r\n\0\0\0\0"
        ):
            edits[path] = tree.file(objects, data[:8] + FROZEN_AT.to_bytes(4, "little") + data[12:])
    return tree.edit(objects, root, edits).hash


def packages(objects: Objects, root: str) -> list[str]:
    status = tree.find(objects, root, b"var/lib/dpkg/status")
    text = objects.get(status.hash).decode(errors="replace") if status and status.is_file else ""
    found = [
        f"debian {name} {version}"
        for name, version in re.findall(r"^Package: (\S+)\n(?:.+\n)*?Version: (\S+)", text, re.MULTILINE)
    ]
    wheels = (
        tree.path_text(path).rpartition("/")[2]
        for path, _ in tree.walk(objects, root)
        if path.endswith(b".dist-info")
    )
    return sorted(found) + sorted(
        f"python {name.removesuffix('.dist-info').replace('-', ' ', 1)}" for name in wheels
    )
