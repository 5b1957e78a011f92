"""Downloads Debian packages into a flat apt repository for offline use. The toolchain's apt picks them."""

import contextlib
import hashlib
import re
from collections.abc import Sequence

from episodes.build import jailed
from episodes.build.shelf import groups
from episodes.build.shelf.fetch_jail import FETCHED, FetchedPackages, FetchJail, Unresolved, sha256_of
from episodes.workspace.jail import RUNNER
from versions.files import tree
from versions.files.objects import Objects

_DATE = "Sat, 01 Jan 2000 00:00:00 UTC"


def fetch_packages(fetcher: FetchJail, entries: list[str]) -> FetchedPackages:
    fetcher.require("apt-get", 'use a toolchain that has apt: add "apt" to its `debian`')
    script = ["/bin/sh", fetcher.inject("apt.sh"), FETCHED, f"{RUNNER}/{jailed.CERTIFICATES}"]

    def download(group: Sequence[str]) -> str:
        return fetcher.ask([*script, "download", *group], f"install {' '.join(group)}")

    fetcher.ask([*script, "update"], "read the toolchain's apt sources")
    together = groups.resolved(entries, download)
    for entry in entries:  # by itself, an entry may choose another of a dependency's alternatives
        if (entry,) not in together:
            with contextlib.suppress(Unresolved):  # an old version may need other entries pinned too
                download([entry])
    controls = fetcher.ask([*script, "describe"], "read the packages")
    return _repository(fetcher.jail.objects, fetcher.fetched(), controls)


def empty(objects: Objects) -> FetchedPackages:
    return _repository(objects, {}, "")


def install(fetcher: FetchJail, entries: list[str]) -> None:
    """Installs, from the machine's shelf, as many entries as go together."""
    for entry in entries:
        with contextlib.suppress(Unresolved):
            command = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "--no-remove"]
            fetcher.ask([*command, entry], f"install {entry}")


def _repository(objects: Objects, fetched: dict[str, tree.Entry], controls: str) -> FetchedPackages:
    """Builds the repository. `controls` has, for each file, a line with its name, its fields and a NUL."""
    files, stanzas, packages = {}, [], set()
    for described in sorted(controls.split("\0")[:-1]):
        name, _, control = described.partition("\n")
        fields = dict(re.findall(r"^(Package|Version): *(\S+)", control, re.MULTILINE))
        packages.add(f"{fields['Package']} {fields['Version']}")
        plain = name.replace("%", "_")  # apt writes an epoch's colon as %3a, which an address can't hold
        files[plain.encode()] = entry = fetched[name]
        digest = sha256_of(objects, entry.hash)
        stanzas.append(f"{control.strip()}\nFilename: ./{plain}\nSize: {entry.size}\nSHA256: {digest}\n\n")
    index = "".join(stanzas).encode()
    release = (
        f"Label: shelf\nDate: {_DATE}\nSHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )
    files |= {b"Packages": tree.file(objects, index), b"Release": tree.file(objects, release.encode())}
    return FetchedPackages(tree.write(objects, files).hash, packages)
