"""Freezes the files and packages of a harness or an MCP server."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from versions.config.harness_spec import Program, is_local
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.files.stat_cache import StatCache
from versions.freeze import checkout, git, provenance
from versions.model.options import FrozenPackages
from versions.model.recipes import Builds, LocalPackage, PackagesRecipe, WantedPackages
from versions.model.roster import Checkout

_MAX_NAMED = 10
_EXTRAS = re.compile(r"(.*?)(?:\[([\w\s,.-]*)\])?")
_PROJECT_FILES = {"pip": ("pyproject.toml", "setup.py"), "npm": ("package.json",)}
_ARCHIVES = {"pip": ".whl", "npm": ".tgz"}


@dataclass
class ProgramReader:
    objects: Objects
    folder: Path  # the benchmark's
    builds: Builds
    check_visible: Callable[[Path, str], None]  # refuses a folder that agents may not see, given its key
    say: Callable[[str], None]
    stat_cache: StatCache

    def read(
        self, key: str, keys: Program, base: Path, server: str | None = None
    ) -> tuple[FrozenPackages, str | None]:
        """Returns a program's packages, and the tree of its `path`. Its paths start from `base`."""
        files = self._files(key, base / keys.path, keys.include) if keys.path else None
        if not (keys.pip or keys.npm):
            return {}, files
        recipe: PackagesRecipe = {
            "server": server,
            "pip": self._wanted(key, "pip", keys.pip, base),
            "npm": self._wanted(key, "npm", keys.npm, base),
        }
        return self.builds.packages(self._where(key), recipe, files)

    def checkout_of(self, keys: Program) -> Checkout | None:
        """Returns the commit of the first of a harness's folders that git tracks. It is dirty if any of them is."""
        local = (_split(package)[0] for package in (*keys.pip, *keys.npm) if is_local(package))
        folders = [(self.folder / path).resolve() for path in (keys.path, *local) if path]
        states = (provenance.state(each, self._not_source(each)) for each in folders if each.is_dir())
        if not (found := [state for state in states if state]):
            return None
        return {"commit": found[0]["commit"], "dirty": any(state["dirty"] for state in found)}

    def _where(self, key: str) -> str:
        return f"{self.folder / 'benchmark.toml'}: `{key}`"

    def _files(self, key: str, path: Path, include: list[str]) -> str:
        self.check_visible(path, f"{key}.path")
        for name in include:
            if not (path / name).exists(follow_symlinks=False):
                raise InputError(f"{self._where(f'{key}.include')}: there is no {path / name}")
        if self.objects.store.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{path} contains the store", "choose a --store outside the benchmark")
        left_out: list[str] = []
        with checkout.leaving_out(
            path.resolve(), include, git.scrubber(self.objects, path), left_out
        ) as chosen:
            files = self.stat_cache.store_folder(path, chosen).hash
        if left_out:
            more = f" and {len(left_out) - _MAX_NAMED:,} more" if len(left_out) > _MAX_NAMED else ""
            listed = ", ".join(left_out[:_MAX_NAMED]) + more
            self.say(f"note: `{key}.path` is frozen without {listed}; name what it needs in `include`")
        return files

    def _wanted(self, key: str, registry: str, packages: Iterable[str], base: Path) -> WantedPackages:
        listed = sorted(set(packages))
        return {
            "named": [package for package in listed if not is_local(package)],
            "local": [self._local(key, registry, package, base) for package in listed if is_local(package)],
        }

    def _local(self, key: str, registry: str, package: str, base: Path) -> LocalPackage:
        written, extras = _split(package)
        path, where = (base / written).resolve(), self._where(f"{key}.{registry}")
        if path.is_file() and path.suffix == _ARCHIVES[registry]:
            source = tree.write(
                self.objects, {path.name.encode(): tree.file(self.objects, path.read_bytes())}
            )
            return {
                "path": written,
                "source_tree": source.hash,
                "archive": path.name,
                "extras": extras,
                "tag": None,
            }
        if not path.is_dir():
            raise InputError(
                f"{where}: {base / written} is neither a folder nor a {_ARCHIVES[registry]} file"
            )
        if not any((path / name).is_file() for name in _PROJECT_FILES[registry]):
            raise InputError(
                f"{where}: {base / written} has no {' or '.join(_PROJECT_FILES[registry])}",
                "give plain scripts as `path`",
            )
        if path.is_relative_to(self.folder.resolve() / "tasks"):
            self.check_visible(path, f"{key}.{registry}")
        return {
            "path": written,
            "source_tree": self._source(path),
            "archive": None,
            "extras": extras,
            "tag": provenance.last_tag(path),
        }

    def _not_source(self, path: Path) -> list[Path]:
        """Returns the benchmark and the store, if a package's folder holds them. A build must not see the tasks."""
        folder = self.folder.resolve()
        own = [folder / "tasks", folder / "benchmark.toml"] if folder == path else [folder]
        return [each for each in (*own, self.objects.store.resolve()) if each.is_relative_to(path)]

    def _source(self, path: Path) -> str:
        """Stores a package's source, without what earlier builds and installs left: a build may prefer that."""
        private = self._not_source(path)

        def substitute(prefix: bytes, names: list[bytes]) -> dict[bytes, tree.Entry | None]:
            folder = path / tree.path_text(prefix)
            gone = (
                name
                for name in names
                if (each := folder / tree.path_text(name)) in private or _is_left_over(each)
            )
            return dict.fromkeys(gone)

        with checkout.leaving_out(path, [], substitute, []) as chosen:
            return self.stat_cache.store_folder(path, chosen).hash


def _split(package: str) -> tuple[str, list[str]]:
    """Returns the path and the extras of a local package, as in ../acme[cli]."""
    found = _EXTRAS.fullmatch(package)
    return (found[1], sorted(re.findall(r"[\w.-]+", found[2] or ""))) if found else (package, [])


def _is_left_over(path: Path) -> bool:
    if path.name in ("__pycache__", "node_modules") or path.suffix == ".egg-info":
        return True
    if path.name == "build" and any(path.glob("bdist.*")):  # setuptools makes that folder
        return True
    return (path / "pyvenv.cfg").is_file()
