"""Picks a stand-in for a Dockerfile's base image: a similar Debian suite and packages that need no pull."""

import re
from dataclasses import dataclass, field, replace

from versions.errors import InputError

_REFERENCE = re.compile(r"\w[\w.:-]*(/\w[\w.:-]*)*(@sha256:\w+)?", re.ASCII)
_SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie"}
_PYTHONS = {"bullseye": "3.9", "bookworm": "3.11", "trixie": "3.13"}
_NODES = {"18": "bookworm", "20": "trixie"}
_UBUNTUS = {"focal": "20.04", "jammy": "22.04", "noble": "24.04", "latest": "24.04", "": "24.04"}
# Every list is built once for all the tasks that have it, so there are few.
_MINIMAL = ("ca-certificates", "mount", "passwd", "tzdata")
_PYTHON = ("netbase", "python3", "python3-dev", "python3-venv")
_FULL = ("build-essential", "curl", "git", "pkg-config", "procps", "unzip", "wget", "xz-utils")
_TERMINAL_BENCH = ("asciinema", "python3", "python3-pip-whl", "tmux")
# Ubuntu's names for what Debian calls otherwise, and releases that a suite doesn't have.
_RENAMED = {
    r"python3\.\d+(-dev|-venv|-full|-tk)?": r"python3\1",
    r"python3\.\d+-distutils": "python3-setuptools",
    r"chromium-browser": "chromium",
    r"chromium-chromedriver": "chromium-driver",
    r"firefox": "firefox-esr",
    r"mysql-(server|client)": r"default-mysql-\1",
    r"libmysqlclient-dev": "default-libmysqlclient-dev",
    r"libjpeg(-turbo)?8-dev": "libjpeg-dev",
    r"language-pack-.*": "locales-all",
    r"linux-tools-(generic|common)": "linux-perf",
    r"mkisofs": "genisoimage",
    r"pip": "python3-pip",
}
_RENAMED_IN = {
    "bullseye": {r"openjdk-(8|21)-(.*)": r"openjdk-11-\2"},
    "bookworm": {
        r"openjdk-(8|11|21)-(.*)": r"openjdk-17-\2",
        r"(lib.*)t64": r"\1",
        r"(gcc|g\+\+|gfortran)-(9|10|13|14)": r"\1-12",
        r"postgresql(-client|-server-dev)?-1[0-46-9]": r"postgresql\1-15",
    },
    "trixie": {
        r"openjdk-(8|11|17)-(.*)": r"openjdk-21-\2",
        r"libgl1-mesa-glx": "libgl1",
        r"libatlas-base-dev": "libopenblas-dev",
        r"gnucobol3": "gnucobol",
        r"postgresql(-client|-server-dev)?-1[0-6]": r"postgresql\1-17",
    },
}


@dataclass(frozen=True)
class Base:
    image: str
    suite: str = ""  # empty when the real image is used
    packages: tuple[str, ...] = ()
    imitates: tuple[str, ...] = ()  # what injected/stand-in.sh makes the suite resemble
    workdir: str = ""  # empty if only the real image knows it
    env: dict[str, str] = field(default_factory=dict)

    @property
    def is_stand_in(self) -> bool:
        return bool(self.suite)

    @property
    def has_python(self) -> bool:
        return "python3" in self.packages

    @property
    def python(self) -> str:
        """The suite's release of Python, if it is a stand-in."""
        return _PYTHONS.get(self.suite, "")

    def package(self, wanted: str) -> str:
        """Returns what to ask apt for. A version that another system had is dropped."""
        if not self.is_stand_in:
            return wanted
        name = wanted.partition("=")[0]
        for pattern, renamed in (_RENAMED | _RENAMED_IN[self.suite]).items():
            if match := re.fullmatch(pattern, name):
                return match.expand(renamed)
        return name

    def __str__(self) -> str:
        python = f" with Python {self.python}" if self.has_python else ""
        return f"Debian {self.suite}{python}" if self.is_stand_in else self.image


def base(image: str, is_real: bool) -> Base:
    """Returns the image's stand-in, unless it has none or the real one is wanted."""
    if not _REFERENCE.fullmatch(image):  # `toolchain.image` would take a path for an archive on this host
        raise InputError(f"{image[:100]!r} is no image's name")
    name, _, tag = re.sub(r"^(docker\.io/)?(library/)?|@sha256:\w+$", "", image).partition(":")
    if bench := re.fullmatch(r"ghcr\.io/laude-institute/t-bench/(python|ubuntu)-(\d+)-(\d+)", name):
        found = _official(image, bench[1], f"{bench[2]}.{bench[3]}-slim")
        found = found and replace(found, packages=(*found.packages, *_TERMINAL_BENCH), workdir="/app")
    else:
        found = _official(image, name, tag)
    if found is None:
        return Base(image)
    if is_real:
        return Base(image, workdir=found.workdir)
    return replace(found, packages=tuple(sorted({*_MINIMAL, *found.packages})))


def _official(image: str, name: str, tag: str) -> Base | None:
    version, full = tag.partition("-")[0], () if "slim" in tag else _FULL
    if re.search("alpine|windows|nanoserver", tag):
        return None
    if name == "ubuntu":
        return _ubuntu(image, _UBUNTUS.get(version, version))
    if name == "debian":
        suite = "trixie" if version in ("", "latest", "stable") else version
        suite = _SUITES.get(suite.partition(".")[0], suite)
        return Base(image, suite, workdir="/") if suite in _PYTHONS else None
    if name == "python" and not re.match(r"2|3\.[0-7]\b", version):
        suite = "bookworm" if re.match(r"3\.1[01]\b", version) else "trixie"
        suite = "bullseye" if re.match(r"3\.[89]\b", version) else suite
        return Base(image, suite, (*_PYTHON, *full), ("python",), "/")
    if name == "node" and (major := version.partition(".")[0]) in _NODES:
        return Base(image, _NODES[major], ("nodejs", "npm", *full), ("node",), "/")
    return None


def _ubuntu(image: str, version: str) -> Base | None:
    """Picks the next older Debian, where packages pinned for this Ubuntu have wheels and still compile."""
    if version in ("20.04", "22.04"):  # their pip installs into the system
        return Base(image, "bookworm", ("procps",), ("ubuntu",), "/", {"PIP_BREAK_SYSTEM_PACKAGES": "1"})
    if re.fullmatch(r"2[3-9]\.\d\d", version):
        return Base(image, "bookworm" if version < "25" else "trixie", ("procps",), ("ubuntu", "user"), "/")
    return None
