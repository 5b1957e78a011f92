"""Tells whether a file on a machine is a package's own.

The machine's lists of installed files only say which package to look in. That package's bytes, on the shelf
or in the frozen root, decide.
"""

import csv
import hashlib
import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from episodes.checks.tamper.tools import archives
from episodes.checks.tamper.tools.system import System
from versions.files import tree
from versions.model.manifest import FrozenShelf, Registry

_DPKG = "var/lib/dpkg"
_DEBIAN_WHEELS = "usr/share/python-wheels"


class _Installed(NamedTuple):
    version: str
    source: str


def plain_name(name: str) -> str:
    """Returns a Python package's name, from that or from the name of its wheel or .dist-info."""
    return re.sub(r"[_.]+", "_", name.partition("-")[0]).lower()


def _unmerged(path: str) -> str:
    """Returns one spelling for /bin/x and /usr/bin/x, since dpkg's lists have both."""
    return path.lstrip("/").removeprefix("usr/")


class Packages:
    def __init__(
        self, before: System, after: System, shelf: FrozenShelf, sites: Sequence[str], tools_tree: str | None
    ) -> None:
        """`sites` are the folders in which Python packages are installed. `tools_tree` is the condition's."""
        self._tools_tree = tools_tree
        self._before, self._after, self._shelf, self._sites = before, after, shelf, sites
        self._objects = after.objects
        self._in_deb, self._in_wheel = cache(self._read_debs), cache(self._read_wheels)
        self._status = cache(_installed)

    def origin(self, path: str) -> Literal["package", "repair", "unknown"]:
        """Says where the file or link at a path came from. Only the path's last name may be a link."""
        if not (entry := self._after.at(path)) or entry.kind == tree.FOLDER:
            return "unknown"
        if deb := self._deb_with(path, entry):
            was, now = (self._status(system).get(deb) for system in (self._before, self._after))
            return "repair" if was == now else "package"
        for record, name in self._new_records.get(path, ()):
            if self._is_from_sdist(name) or self._wheel_has(name, path, entry):
                return "repair" if self._before.entry(record) else "package"
        return "unknown"

    def is_copy(self, path: str) -> bool:
        """Says whether a program is one of that name from elsewhere in the frozen root, from the condition or from its wheel."""
        name, entry = os.path.basename(path), self._after.at(path)
        if not entry:
            return False
        given = [
            *self._frozen_files.get(name, ()),
            tree.find(self._objects, self._tools_tree, os.fsencode(name)),
        ]
        if any(each and each.hash == entry.hash for each in given):
            return True
        return self._wheel_has("uv" if name == "uvx" else name, path, entry)

    def was_broken(self, path: str) -> bool:
        """Says whether a file of a Debian package already differed from it when the agent started."""
        key, entry = _unmerged(path), self._before.at(path)
        if not (deb := self._first_owners.get(key)):
            return False
        lists = (name for name in self._before.listing(f"{_DPKG}/info") if name.endswith(".md5sums"))
        own = (name for name in lists if name.removesuffix(".md5sums").partition(":")[0] == deb)
        rows = (
            row.partition("  ")
            for name in own
            for row in self._before.text(f"{_DPKG}/info/{name}").split("\n")
        )
        sums = [md5 for md5, _, listed in rows if _unmerged(listed) == key]
        data = self._objects.get(entry.hash) if entry and entry.is_file else None
        return bool(sums) and (
            data is None or hashlib.md5(data, usedforsecurity=False).hexdigest() not in sums
        )

    def source_of(self, path: str) -> str | None:
        """Returns the Debian source package that a path belonged to when the agent started."""
        deb = self._first_owners.get(_unmerged(path))
        return deb and self._status(self._before).get(deb, _Installed("", deb)).source

    def is_still_installed(self, path: str) -> bool:
        deb, key = self._first_owners.get(_unmerged(path)), _unmerged(path)
        return deb in self._new_owners.get(key, ()) or deb in self._unchanged_debs

    def is_on_shelf(self, name: str, *registries: Registry) -> bool:
        return any(name in self._shelved.get(registry, ()) for registry in registries)

    def is_newly_listed(self, path: str) -> bool:
        """Says whether dpkg lists a path for a package of the shelf."""
        return any(self.is_on_shelf(deb, "debian") for deb in self._new_owners.get(_unmerged(path), ()))

    @cached_property
    def _shelved(self) -> dict[Registry, set[str]]:
        listed = {key: self._objects.get(each["packages_blob"]).decode() for key, each in self._shelf.items()}
        names = {key: set(re.findall(r"^\S+ (\S+) ", text, re.MULTILINE)) for key, text in listed.items()}
        return names | {"pip": {name.replace("-", "_") for name in names.get("pip", ())}}

    def _shelf_files(self, registry: Registry, folder: str = "") -> dict[str, tree.Entry]:
        root = self._shelf[registry]["files_tree"] if registry in self._shelf else None
        inside = tree.subtree(tree.find(self._objects, root, os.fsencode(folder))) if folder else root
        return {os.fsdecode(name): entry for name, entry in tree.read(self._objects, inside).items()}

    @cached_property
    def _first_owners(self) -> dict[str, str]:
        return {path: deb for deb, entry in _lists(self._before) for path in self._listed(entry)}

    @cached_property
    def _unchanged_debs(self) -> set[str]:
        return {deb for deb, _ in _lists(self._after) & _lists(self._before)}

    @cached_property
    def _new_owners(self) -> dict[str, list[str]]:
        owners: dict[str, list[str]] = {}
        for deb, entry in sorted(_lists(self._after) - _lists(self._before)):
            for path in self._listed(entry):
                owners.setdefault(path, []).append(deb)
        return owners

    def _listed(self, entry: tree.Entry) -> list[str]:
        return list(map(_unmerged, self._objects.text(entry.hash, 1 << 24).splitlines()))

    def _deb_with(self, path: str, entry: tree.Entry) -> str | None:
        key = _unmerged(path)
        for deb in (*self._new_owners.get(key, ()), self._first_owners.get(key)):
            if deb and self.is_on_shelf(deb, "debian") and (key, self._hash(entry)) in self._in_deb(deb):
                return deb
        return None

    def _read_debs(self, deb: str) -> set[tuple[str, str]]:
        files = [entry for name, entry in self._shelf_files("debian").items() if name.startswith(f"{deb}_")]
        listed = (archives.in_deb(self._objects, entry.hash) for entry in files)
        return {(_unmerged(path), found) for each in listed for path, found in each.items()}

    def _hash(self, entry: tree.Entry) -> str:
        if entry.kind == tree.LINK:
            return os.fsdecode(self._objects.get(entry.hash))
        return archives.hash_of(self._objects.stream(entry.hash))

    @cached_property
    def _new_records(self) -> dict[str, list[tuple[str, str]]]:
        """The RECORD files that list each path, and their packages, in the folders that changed."""
        found: dict[str, list[tuple[str, str]]] = {}
        for site in (each for each in self._sites if self._before.folder(each) != self._after.folder(each)):
            folder = self._after.resolved(site)
            for name in (name for name in self._after.listing(site) if name.endswith(".dist-info")):
                record = f"{site}/{name}/RECORD"
                for line in self._after.text(record).splitlines():
                    path = next(csv.reader([line[:4096]]))[0] if line[:1] == '"' else line.partition(",")[0]
                    listing = found.setdefault(os.path.normpath(f"{folder}/{path}"), [])
                    listing.append((record, plain_name(name)))
        return found

    def _is_from_sdist(self, name: str) -> bool:
        """Says whether the shelf has a package as source. What is built from that has no known hash."""
        return any(not file.endswith((".whl", ".html")) for file in self._pip_files(name))

    def _pip_files(self, name: str) -> dict[str, tree.Entry]:
        return self._shelf_files("pip", name.replace("_", "-")) if self.is_on_shelf(name, "pip") else {}

    def _wheel_has(self, name: str, path: str, entry: tree.Entry) -> bool:
        found = self._hash(entry)
        return any(
            path.endswith(f"/{member}")
            for on_shelf in (True, False)
            for member in self._in_wheel(name, on_shelf).get(found, ())
        )

    def _read_wheels(self, name: str, on_shelf: bool) -> dict[str, list[str]]:
        """Returns the paths that each hash has in a package's wheels."""
        paths: dict[str, list[str]] = {}
        for file, entry in self._pip_files(name).items() if on_shelf else self._other_wheels:
            if file.endswith(".whl") and plain_name(file) == name:
                for path, found in archives.in_wheel(self._objects, entry.hash).items():
                    paths.setdefault(found, []).append(path)
        return paths

    @cached_property
    def _frozen_files(self) -> dict[str, list[tree.Entry]]:
        """The frozen root's programs and wheels, by name."""
        found: dict[str, list[tree.Entry]] = {}
        for path, entry in tree.walk(self._objects, self._before.root):
            if entry.kind == tree.EXECUTABLE or (entry.is_file and path.endswith(b".whl")):
                found.setdefault(os.fsdecode(os.path.basename(path)), []).append(entry)
        return found

    @cached_property
    def _other_wheels(self) -> list[tuple[str, tree.Entry]]:
        """The wheels of the frozen root, and those that Debian's packages bring for `venv`."""
        files = self._frozen_files.items()
        frozen = [(name, entry) for name, entries in files if name.endswith(".whl") for entry in entries]
        installed = self._after.listing(_DEBIAN_WHEELS).items()
        return frozen + [each for each in installed if self._deb_with(f"{_DEBIAN_WHEELS}/{each[0]}", each[1])]


def _lists(system: System) -> set[tuple[str, tree.Entry]]:
    """Returns each Debian package with the list of its files."""
    files = system.listing(f"{_DPKG}/info").items()
    return {
        (name.removesuffix(".list").partition(":")[0], entry)
        for name, entry in files
        if name.endswith(".list") and entry.is_file
    }


def _installed(system: System) -> dict[str, _Installed]:
    found = {}
    for stanza in system.text(f"{_DPKG}/status").split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version|Source): (\S+)", stanza, re.MULTILINE))
        if name := fields.get("Package"):
            found[name] = _Installed(fields.get("Version", ""), fields.get("Source", name))
    return found
