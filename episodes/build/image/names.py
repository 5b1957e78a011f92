"""Reads the name of an image as Docker does: `[HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]`."""

import ipaddress
import re
from typing import NamedTuple

from versions.errors import InputError

DOCKER_HUB = "docker.io"
DIGEST = r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?")
_REST = re.compile(rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST}))?", re.ASCII)
_FILE_LIKE = re.compile(r"^[/.~]|^[^:]*(/|\.(tar|tgz|txz|tzst|oci|gz|xz|bz2|zst|zip))$", re.IGNORECASE)


class Name(NamedTuple):
    host: str  # with its port
    repository: str
    version: str  # `:TAG` or `@DIGEST`

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}{self.version}"

    @property
    def on_loopback(self) -> bool:
        host = re.sub(r":[0-9]+$", "", self.host).strip("[]")
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def is_path(reference: str) -> bool:
    """Says whether a reference means a file or folder, even one that is missing."""
    return bool(_FILE_LIKE.search(reference))


def parse(reference: str) -> Name:
    first, slash, rest = reference.partition("/")
    has_host = slash and (first == "localhost" or re.search(r"[.:A-Z]", first))
    host, rest = (first, rest) if has_host else (DOCKER_HUB, reference)
    if not _HOST.fullmatch(host) or not (match := _REST.fullmatch(rest)) or len(match[1]) > 255:
        shown = "this" if "@" in reference else repr(reference[:200])  # it may hold a password
        raise InputError(
            f"{shown} is neither a file beside the benchmark nor the name of an image",
            "write [HOST/]NAME[:TAG][@sha256:DIGEST], with NAME in lower case, and no scheme or password",
        )
    host = canonical_host(host)
    repository = f"library/{match[1]}" if host == DOCKER_HUB and "/" not in match[1] else match[1]
    return Name(host, repository, f"@{match[3]}" if match[3] else f":{match[2] or 'latest'}")


def canonical_host(host: str) -> str:
    return DOCKER_HUB if host in ("index.docker.io", "registry-1.docker.io") else host
