"""Downloads PyPI packages into a static index for offline use. uv picks them for the toolchain's Python."""

import contextlib
import html
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import orjson
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from episodes.build import registries
from episodes.build.shelf import groups
from episodes.build.shelf.fetch_jail import FETCHED, FetchedPackages, FetchJail, Unresolved, sha256_of
from versions.files import tree
from versions.files.objects import Json, Objects, digest


class _File(NamedTuple):
    package: str
    version: str
    name: str
    address: str
    sha256: str | None


def fetch_packages(fetcher: FetchJail, entries: list[str]) -> FetchedPackages:
    fetcher.require("python3", 'add "python3" to the toolchain, or on a machine to `shelf.debian`')
    resolver = _Resolver(fetcher)
    named = Counter(map(_name, entries))
    together = groups.resolved(entries, resolver.resolve)
    # Beside `numpy==1.26.4`, a plain `numpy` still means the newest.
    for group in {*together, *((entry,) for entry in entries if named[_name(entry)] > 1)}:
        resolver.shelve(group)
        resolver.shelve_for_locking(group)
    return _index(fetcher.jail.objects, resolver.shelved, fetcher.fetched())


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


class _Resolver:
    def __init__(self, fetcher: FetchJail) -> None:
        self.shelved: set[_File] = set()
        self._fetcher = fetcher
        self._uv = fetcher.jail.add_file("uv", Path(registries.uv()).read_bytes(), executable=True)
        try:
            fetcher.ask([self._uv, "--version"], "start uv")
        except Unresolved:  # such as on a root that has musl
            fetcher.require("uv", "install uv in the toolchain, since Coldbench's own needs glibc")
            self._uv = "uv"
        env = fetcher.jail.env
        env |= {"UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never", "UV_CACHE_DIR": "/tmp/shelf-uv"}
        env["UV_LEGACY_TAR_BACKEND"] = "1"  # the newer one refuses sdists that pip takes, such as for a colon
        if "PIP_INDEX_URL" in env:
            env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
        asked = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
        self._release, self._python = (
            fetcher.ask(["python3", "-Ic", asked], "start python3").strip().split(" ", 1)
        )

    def resolve(self, requirements: Sequence[str], *options: str) -> list[Json]:
        """Returns the packages of a pylock.toml. Asked again for the same requirements, uv prefers the same versions."""
        listed = "".join(f"{requirement}\n" for requirement in requirements).encode()
        command = [self._uv, "pip", "compile", "--python", self._python, "--no-header", *options]
        command += ["--output-file", f"/tmp/pylock.{digest(listed)}.toml"]
        command.append(self._fetcher.jail.add_file("requirements.in", listed))
        lock = tomllib.loads(self._fetcher.ask(command, f"install {' '.join(requirements)}"))
        packages: list[Json] = lock.get("packages", [])
        return packages

    def shelve(self, requirements: Sequence[str]) -> None:
        """Fetches all that it takes to install these, with what their sdists need in order to build."""
        new = self._fetch({_file_of(package) for package in self.resolve(requirements)})
        for sdist in sorted(file.name for file in new if not file.name.endswith(".whl")):
            command = [self._uv, "run", "--quiet", "--no-project", "--isolated", "--python", self._python]
            command += ["--with", "build", "python", self._fetcher.inject("build_requirements.py"), self._uv]
            needs = self._fetcher.ask([*command, f"{FETCHED}/{sdist}"], f"prepare to build {sdist}")
            self.shelve(orjson.loads(needs.splitlines()[-1]))

    def shelve_for_locking(self, requirements: Sequence[str]) -> None:
        """Fetches what only other systems need, such as colorama: `uv add` and `uv run` resolve for all at once."""
        try:
            everywhere = self.resolve(
                requirements, "--universal", "--fork-strategy", "fewest", "--python-version", self._release
            )
        except Unresolved:
            return  # then they would fail with a network too
        have = {(file.package, file.version) for file in self.shelved}
        for package in everywhere:
            if (package["name"], package["version"]) not in have:
                with contextlib.suppress(Unresolved):  # a wheel that works here is better than any other
                    [package] = self.resolve(
                        [f"{package['name']}=={package['version']}"], "--no-deps", "--only-binary", ":all:"
                    )
                self._fetch({_file_of(package)})

    def _fetch(self, files: set[_File]) -> set[_File]:
        """Downloads the files that are not yet on the shelf, and returns those."""
        if new := files - self.shelved:
            listed = orjson.dumps([[file.name, file.address, file.sha256] for file in new])
            program, given = (
                self._fetcher.inject("fetch.py"),
                self._fetcher.jail.add_file("fetch.json", listed),
            )
            self._fetcher.ask([self._python, "-I", program, FETCHED, given], "download the packages")
            self.shelved |= new
        return new


def _file_of(package: Json) -> _File:
    """Chooses a compiled wheel, or else any wheel, or else the sdist."""
    files = []
    for each in package.get("wheels") or [package.get("sdist", {})]:
        if "url" not in each:
            raise Unresolved(f"{package['name']} comes from no index, so it can't be put on a shelf")
        name = unquote(urlsplit(each["url"]).path).rpartition("/")[2]
        sha256 = each.get("hashes", {}).get("sha256")
        files.append(_File(package["name"], package["version"], name, each["url"], sha256))
    return max(files, key=lambda file: (not file.name.endswith("-any.whl"), file.name))


def _index(objects: Objects, files: set[_File], fetched: dict[str, tree.Entry]) -> FetchedPackages:
    """Lays the files out as PEP 503 says, with relative links."""
    entries, links = {}, defaultdict(list)
    for file in sorted(files):
        entry = fetched.get(file.name)
        sha256 = entry and sha256_of(objects, entry.hash)
        if not entry or file.sha256 not in (None, sha256) or not re.fullmatch(r"[a-z0-9-]+", file.package):
            raise Unresolved(f"{file.name} was changed by a package's build, so it can't be put on a shelf")
        entries[f"{file.package}/{file.name}".encode()] = entry
        links[file.package].append(
            f'<a href="{quote(file.name)}#sha256={sha256}">{html.escape(file.name)}</a>'
        )
    for package, anchors in links.items():
        page = "\n".join(["<!DOCTYPE html>", "<html><body>", *anchors, "</body></html>\n"])
        entries[f"{package}/index.html".encode()] = tree.file(objects, page.encode())
    return FetchedPackages(
        tree.edit(objects, None, entries).hash, {f"{file.package} {file.version}" for file in files}
    )
