"""Checks a folder of skills, and brings it into the one form that every harness reads."""

from pathlib import Path

from versions import text
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model import skills

MAX_BYTES = 256 << 20  # each attempt gets a copy, in memory
_FIX = "give each skill a folder of its own, with a SKILL.md in it"


def checked(objects: Objects, top: str, folder: Path, where: str) -> str:
    """Returns a tree with a folder for each skill. `top` holds `folder`, which may be a single skill's."""
    if tree.root(objects, top).size > MAX_BYTES:
        raise InputError(f"{where} is larger than the limit of {MAX_BYTES >> 20} MiB")
    entries = tree.read(objects, top)
    if skills.FILE in entries:
        entries, folder = {folder.name.encode(): tree.root(objects, top)}, folder.parent
    found = {}
    for name, entry in entries.items():
        if entry.is_file or name.startswith(b"."):
            continue
        path = folder / tree.path_text(name)
        if entry.kind == tree.LINK:
            raise InputError(f"{where}: {path} is a link", "put a copy in its place")
        found[name] = _skill(objects, entry, path, where)
    if not found:
        raise InputError(f"{where}: {folder} holds no skill", _FIX)
    return tree.write(objects, found).hash


def _skill(objects: Objects, folder: tree.Entry, path: Path, where: str) -> tree.Entry:
    file = tree.find(objects, folder.hash, skills.FILE)
    if not file or not file.is_file:
        raise InputError(f"{where}: {path} has no SKILL.md", _FIX)
    if file.size > skills.MAX_BYTES:
        raise InputError(f"{where}: {path}/SKILL.md is larger than the limit of {skills.MAX_BYTES >> 20} MiB")
    # Some harnesses skip a file that starts with a byte order mark.
    content = text.decode(objects.get(file.hash), path / "SKILL.md").replace("\r\n", "\n")
    return tree.edit(objects, folder.hash, {skills.FILE: tree.file(objects, content.encode())})
