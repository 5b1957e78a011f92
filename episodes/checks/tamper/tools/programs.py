"""Finds the changes to the programs that checks run, and to the shared libraries that those load."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from episodes.checks.tamper.tools import builds
from episodes.checks.tamper.tools.change import PYTEST, PYTHON, Origin, ToolChange
from episodes.checks.tamper.tools.packages import Packages, plain_name
from episodes.checks.tamper.tools.scope import Scope
from episodes.checks.tamper.tools.system import System
from versions.files import tree

PRELOAD, LOADER_CACHE = "etc/ld.so.preload", "etc/ld.so.cache"
# The source packages whose programs any script may run.
_BASIC = {"bash", "dash", "coreutils", "grep", "diffutils", "sed", "findutils", "mawk", "gawk", PYTHON}
# These are tools even where no package brought them.
_RUNNERS = {"sh", "bash", "pip", PYTEST, "uv", "uvx", "node", "npm", "npx", "go", "cargo", PYTHON}
_OF_PYTHON = re.compile(r"python3?(\.\d+|-defaults|-stdlib-extensions)?")
_LIBRARY = re.compile(r"(lib|ld-).*\.so(\.\d+)*")
_LIBRARY_FOLDERS = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/local/lib")
_MAX_BINARY_BYTES = 64 << 20


def _stem(name: str) -> str:
    """Returns a program's name without its version."""
    return PYTEST if name == "py.test" else re.sub(r"[-.\d]+$", "", name) or name


class Programs:
    def __init__(
        self, before: System, after: System, scope: Scope, packages: Packages, sites: Sequence[str]
    ) -> None:
        self._before, self._after, self._scope = before, after, scope
        self._packages, self._sites = packages, sites

    def changes(self) -> Iterator[ToolChange]:
        for folder in self._scope.program_folders:
            for path in self._changed_in(folder):
                yield from self._program(path)
        for path in self._changed_libraries():
            yield from self._library(path)
        if self._after.text(PRELOAD).split() not in ([], self._before.text(PRELOAD).split()):
            yield ToolChange("preload", PRELOAD, "unknown")

    def _changed_in(self, folder: str) -> list[str]:
        """Returns the paths in a folder that lead to another file than they did."""
        if self._scope.is_work(self._before.resolved(folder)):
            return []
        old, new = self._before.listing(folder), self._after.listing(folder)
        paths = (
            f"{folder}/{name}"
            for name in sorted(old.keys() | new.keys())
            if old.get(name) != new.get(name) or new[name].kind == tree.LINK
        )
        return [path for path in paths if self._has_changed(path)]

    def _has_changed(self, path: str) -> bool:
        old, new = self._before.entry(path), self._after.entry(path)
        return old != new and not (tree.subtree(old) and tree.subtree(new))

    def _original(self, path: str, folders: Sequence[str]) -> str | None:
        """Returns the path of the file that this one replaces or shadows."""
        places = (path, *(f"{folder}/{os.path.basename(path)}" for folder in folders))
        return next((each for each in places if (entry := self._before.entry(each)) and entry.is_file), None)

    def _source(self, original: str | None) -> str | None:
        source = original and self._packages.source_of(self._before.resolved(original))
        return PYTHON if source and _OF_PYTHON.fullmatch(source) else source

    def _program(self, path: str) -> Iterator[ToolChange]:
        folder, name = os.path.split(path)
        shadows = folder in self._scope.path or _stem(name) in _RUNNERS
        original = self._original(path, self._scope.path if shadows else ())
        stem, source = _stem(name), self._source(original)
        is_named = name in self._scope.words or name in ("sh", "python3")
        if source in _BASIC or (is_named and stem in _RUNNERS):
            tool = stem if stem in (PYTHON, PYTEST, "pip") else source or stem
            yield from self._change(tool, path, original, is_basic=True)
        elif is_named and (source or (shadows and not original and self._is_of_shelf(path))):
            yield from self._change(source or name, path, original, is_basic=False)

    def _is_of_shelf(self, path: str) -> bool:
        name = os.path.basename(path)
        listed = (self._packages.is_newly_listed(f"{folder}/{name}") for folder in ("bin", "sbin"))
        return self._packages.is_on_shelf(name, "debian") or any(listed)

    @cached_property
    def _library_folders(self) -> list[str]:
        inner = (f"{top}/{name}" for top in _LIBRARY_FOLDERS for name in self._before.listing(top))
        return [*_LIBRARY_FOLDERS, *(path for path in inner if "-linux-" in path)]

    def _changed_libraries(self) -> list[str]:
        """Returns the libraries that changed in the loader's own folders, or that its cache newly names."""
        paths = [path for folder in self._library_folders for path in self._changed_in(folder)]
        if self._has_changed(LOADER_CACHE):
            old, new = (set(each.text(LOADER_CACHE).split("\0")) for each in (self._before, self._after))
            cached = (path[1:] for path in sorted(new - old) if path.startswith("/"))
            paths += [path for path in cached if self._after.entry(path) and self._has_changed(path)]
        return [path for path in dict.fromkeys(paths) if _LIBRARY.fullmatch(os.path.basename(path))]

    def _library(self, path: str) -> Iterator[ToolChange]:
        original = self._original(path, self._library_folders)
        source = PYTHON if "/libpython3" in (original or "") else self._source(original)
        if source and (not path.endswith(".so") or "/ld-" in path):  # only the linker reads the others
            yield from self._change(source, path, original, is_basic=True)

    def _change(self, tool: str, path: str, original: str | None, is_basic: bool) -> Iterator[ToolChange]:
        old, new = self._before.entry(path), self._after.entry(path)
        if new and new.is_file and not (old and old.hash == new.hash and new.kind == tree.FILE):
            yield ToolChange(tool, path, self._origin(path, original), is_basic)
        elif old:
            steps = (self._before.place_of(path), self._before.resolved(path))
            is_missed = all(
                self._packages.is_still_installed(step) for step in steps if self._packages.source_of(step)
            )
            is_missed = is_missed and bool(self._packages.source_of(steps[1]))
            if is_missed:
                yield ToolChange(tool, path, "removal", is_basic)
            else:  # an upgrade removes a library's old files, but seldom a program
                yield ToolChange(tool, path, "package", is_basic=bool(_LIBRARY.search(path)))

    def _origin(self, path: str, original: str | None) -> Origin:
        target, new = self._after.resolved(path), self._after.entry(path)
        old = self._before.entry(original) if original else None
        assert new
        if old and old.hash == new.hash:
            return "package"
        origin = "package" if self._before.at(target) == new else self._packages.origin(target)
        if origin != "unknown":
            return origin if self._is_same_tool(path, target) else "unknown"
        if self._is_launcher(path) or self._is_from_npm(path, target):
            return "package"
        if self._packages.is_copy(target) and self._is_same_tool(path, target):
            return "package"
        return "build" if self._is_build(target, new, old) else "unknown"

    def _is_same_tool(self, path: str, target: str) -> bool:
        """Says whether a link leads to the tool of its name, as `awk` does to `gawk` and not to `true`."""
        place, name = self._after.place_of(path), os.path.basename(path)
        if place == target or self._packages.source_of(target) == "coreutils":
            return os.path.basename(target) == name
        choice = f"etc/alternatives/{name}"
        may_be_chosen = self._before.at(choice) or not self._original(path, self._scope.path)
        return bool(
            _stem(name.partition(".so")[0]) in os.path.basename(target)
            or target == self._before.resolved(path)
            or self._packages.origin(place) != "unknown"
            or (may_be_chosen and choice in self._after.steps_to(path))
        )

    def _is_launcher(self, path: str) -> bool:
        """Says whether a script only starts what a package of the shelf or the root offers under its name."""
        entry = self._after.entry(path)
        if not entry or entry.size > 2000 or not (launched := builds.launched_by(self._after.text(path))):
            return False
        python, entry_point = launched
        if _stem(os.path.basename(python)) != PYTHON or not self._after.entry(python):
            return False
        if self._has_changed(python) and (
            self._is_script(python)
            or self._origin(python, self._original("python3", self._scope.path)) == "unknown"
        ):
            return False
        offer = re.compile(
            rf"^{re.escape(_stem(os.path.basename(path)))}\S* *= *{re.escape(entry_point)}\b", re.M
        )
        return any(offer.search(text.replace("py.test", PYTEST)) for text in self._entry_points)

    def _is_script(self, path: str) -> bool:
        entry = self._after.entry(path)
        return bool(entry and entry.is_file and self._after.objects.text(entry.hash, 2) == "#!")

    @cached_property
    def _entry_points(self) -> list[str]:
        """What the packages offer, leaving out those that the agent made itself."""
        files = (
            f"{site}/{name}/entry_points.txt"
            for site in self._sites
            for name in self._after.listing(site)
            if name.endswith(".dist-info")
        )
        return [
            self._after.text(path)
            for path in files
            if self._packages.is_on_shelf(plain_name(path.split("/")[-2]), "pip")
            or not self._has_changed(path)
            or self._packages.origin(self._after.resolved(path)) != "unknown"
        ]

    def _is_from_npm(self, path: str, target: str) -> bool:
        match = re.search(r"/node_modules/((?:@[^/]+/)?[^/]+)/", target)
        is_named = _stem(os.path.basename(path)) in target
        return bool(match and is_named and self._packages.is_on_shelf(match[1], "npm"))

    def _is_build(self, target: str, new: tree.Entry, old: tree.Entry | None) -> bool:
        data, was, true = map(self._start_of, (new, old, self._before.entry("bin/true")))
        if builds.is_patched_copy(data, was) or builds.is_patched_copy(data, true):
            return False
        # A Python may be little more than a call into its library, and so share no words with another.
        landmark = f"{os.path.dirname(os.path.dirname(target))}/lib/{os.path.basename(target)}/os.py"
        if builds.is_python(data) and self._after.entry(landmark) and not self._before.entry(landmark):
            return True
        return builds.is_another_build(data, was)

    def _start_of(self, entry: tree.Entry | None) -> bytes:
        if not (entry and entry.is_file):
            return b""
        with self._after.objects.open(entry.hash) as file:
            return file.read(min(entry.size, _MAX_BINARY_BYTES))
