"""Downloads npm packages, with their registry metadata, for offline use. The toolchain's npm picks them."""

import re
from collections import defaultdict
from collections.abc import Sequence

import orjson

from episodes.build.shelf import groups
from episodes.build.shelf.fetch_jail import FETCHED, FetchedPackages, FetchJail, Unresolved
from episodes.workspace.shelf.server import DOCUMENT, tarball_path
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Json, canonical

# What a lock file repeats of a registry's document, which is all that npm reads to install.
_FIELDS = [
    "dependencies",
    "optionalDependencies",
    "peerDependencies",
    "peerDependenciesMeta",
    "bundleDependencies",
    "acceptDependencies",
    "bin",
    "engines",
    "os",
    "cpu",
    "libc",
    "hasInstallScript",
    "license",
    "funding",
    "deprecated",
]
_BATCH_SIZE = 100

type Release = tuple[str, str]  # a name and a version


def fetch_packages(fetcher: FetchJail, entries: list[str]) -> FetchedPackages:
    fetcher.require("npm", 'add "npm" to the toolchain\'s `debian`, or on a machine to `shelf.debian`')
    script = ["/bin/sh", fetcher.inject("npm.sh")]
    locked: dict[Release, Json] = {}
    tags: dict[str, dict[str, str]] = defaultdict(dict)
    for group, lock in groups.resolved(entries, lambda group: _resolve(fetcher, script, group)).items():
        locked |= _releases(fetcher.label, lock)
        for name, wanted in map(_split, group):
            if re.fullmatch(r"(?!v\d|x$)[a-z][\w-]*", wanted):
                tags[name][wanted] = lock[f"node_modules/{name}"]["version"]
    system = fetcher.ask(["node", "-p", "process.platform + ' ' + process.arch"], "start node").split()
    here = sorted(release for release, fields in locked.items() if _runs_on(fields, *system))
    files = {
        tarball_path(*release).encode(): entry for release, entry in _fetch(fetcher, script, here).items()
    }
    for name, document in _documents(locked, tags).items():
        files[f"{name}/{DOCUMENT}".encode()] = tree.file(fetcher.jail.objects, canonical(document))
    return FetchedPackages(
        tree.edit(fetcher.jail.objects, None, files).hash, {" ".join(release) for release in here}
    )


def _split(entry: str) -> tuple[str, str]:
    """Returns the name, and the version, range or tag."""
    name, _, wanted = entry[1:].partition("@")
    return entry[0] + name, wanted or "latest"


def _resolve(fetcher: FetchJail, script: list[str], group: Sequence[str]) -> Json:
    """Returns a lock file's packages, by their folders."""
    if len({_split(entry)[0] for entry in group}) < len(group):
        raise Unresolved("two versions of one package")  # npm would take the last, in silence
    lock = orjson.loads(fetcher.ask([*script, "resolve", *group], f"install {' '.join(group)}"))
    if "packages" not in lock:
        raise InputError(f"{fetcher.label} needs npm 7 or later in the toolchain")
    packages: Json = lock["packages"]
    return packages


def _releases(label: str, lock: Json) -> dict[Release, Json]:
    releases = {}
    for folder, fields in lock.items():
        if folder and not fields.get("inBundle") and "version" in fields:
            name = fields.get("name") or folder.rpartition("node_modules/")[2]
            if not re.search(r"^$|^https?://.*/-/.*\.tgz$", fields.get("resolved", "")):
                raise InputError(
                    f"{label} needs {name}, which comes from no registry, so it can't be shelved"
                )
            releases[name, fields["version"]] = fields
    return releases


def _runs_on(fields: Json, platform: str, processor: str) -> bool:
    """Says whether a package suits this platform. Others are listed, for lock files, but not fetched."""

    def allows(listed: str | list[str], own: str) -> bool:
        words = [listed] if isinstance(listed, str) else listed
        wanted = [word for word in words if not word.startswith("!")]
        return f"!{own}" not in words and (not wanted or own in wanted or "any" in wanted)

    return allows(fields.get("os", []), platform) and allows(fields.get("cpu", []), processor)


def _fetch(fetcher: FetchJail, script: list[str], releases: list[Release]) -> dict[Release, tree.Entry]:
    names: dict[Release, str] = {}
    for start in range(0, len(releases), _BATCH_SIZE):
        some = releases[start : start + _BATCH_SIZE]
        fetcher.ask([*script, "fetch", FETCHED, *map("@".join, some)], "download the packages")
        names |= {
            (name, version): f"{name.lstrip('@').replace('/', '-')}-{version}.tgz" for name, version in some
        }
    fetched = fetcher.fetched()
    for release, name in names.items():
        if name not in fetched or list(names.values()).count(name) > 1:
            raise InputError(f"{fetcher.label}: npm gave no tarball of its own for {'@'.join(release)}")
    return {release: fetched[name] for release, name in names.items()}


def _documents(locked: dict[Release, Json], tags: dict[str, dict[str, str]]) -> dict[str, Json]:
    """Returns what a registry says of each package, but for the tarballs' addresses, which the server adds."""
    versions: dict[str, Json] = defaultdict(dict)
    for (name, version), fields in locked.items():
        described = {key: fields[key] for key in _FIELDS if key in fields}
        described["dist"] = {"integrity": fields["integrity"]} if "integrity" in fields else {}
        if fields.get("hasShrinkwrap"):
            described["_hasShrinkwrap"] = True
        versions[name][version] = {"name": name, "version": version, **described}
    return {
        name: {
            "name": name,
            "versions": each,
            "dist-tags": {"latest": max(each, key=_version_order), **tags[name]},
        }
        for name, each in versions.items()
    }


def _version_order(version: str) -> tuple[bool, list[int]]:
    return "-" not in version.partition("+")[0], [int(number) for number in re.findall(r"\d+", version)]
