"""The Debian suite and packages that stand in for a Docker image."""

import re
from dataclasses import dataclass

from versions.errors import InputError

_SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie"}
_PYTHONS = {"bullseye": "3.9", "bookworm": "3.11", "trixie": "3.13"}
_NODES = {"18": "bookworm", "20": "trixie"}
_PYTHON = ("python-is-python3", "python3", "python3-pip", "python3-venv")
_FULL = ("build-essential", "curl", "git", "wget")  # what an image without `slim` adds


@dataclass(frozen=True)
class Base:
    suite: str
    packages: tuple[str, ...] = ()

    def __str__(self) -> str:
        python = f" with Python {_PYTHONS[self.suite]}" if "python3" in self.packages else ""
        return f"Debian {self.suite}{python}"


def base(image: str) -> Base:
    name, _, tag = re.sub(r"^(docker\.io/)?(library/)?|@sha256:\w+$", "", image).partition(":")
    if bench := re.fullmatch(r"ghcr\.io/laude-institute/t-bench/(python|ubuntu)-(\d+)-(\d+)", name):
        name, tag = bench[1], f"{bench[2]}.{bench[3]}-slim"
    version, full = tag.partition("-")[0], () if "slim" in tag else _FULL
    if not re.search("alpine|windows|nanoserver", tag):
        if name == "ubuntu":
            return Base("bookworm" if version in ("20.04", "22.04", "focal", "jammy") else "trixie")
        if name == "debian":
            suite = _SUITES.get(version.partition(".")[0], version)
            if suite in (*_PYTHONS, "", "latest", "stable"):
                return Base(suite if suite in _PYTHONS else "trixie")
        if name == "python" and not re.match(r"2|3\.[0-8]\b", version):
            suite = "bookworm" if re.match(r"3\.(9|10|11)\b", version) else "trixie"
            return Base(suite, (*_PYTHON, *full, "python3-dev") if full else _PYTHON)
        if name == "node" and (major := version.partition(".")[0]) in _NODES:
            return Base(_NODES[major], ("nodejs", "npm", *full))
    raise InputError(f"no Debian suite stands in for the image {image}")
