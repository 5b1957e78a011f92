"""Parses and validates a container image's JSON index, manifest and configuration (OCI or Docker)."""

import hashlib
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from episodes.build.image.names import DIGEST
from versions.errors import InputError
from versions.model.manifest import FrozenImage

MAX_BYTES = 16 << 20  # of one document
_MAX_NESTING = 8
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_NAME_KEYS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_CONFIGURATION_TYPES = ("oci.image.config.v1+json", "docker.container.image.v1+json")
# containerd, BuildKit and OCI each mark an attestation or a signature with the image that it is about.
_SUBJECT_KEYS = {
    "io.containerd.manifest.subject",
    "vnd.docker.reference.digest",
    "org.opencontainers.image.referrer.subject",
}

type Digest = Annotated[str, Field(pattern=f"^({DIGEST})$")]


@dataclass(frozen=True)
class Image:
    """An image for this host, whose layers may not have been fetched yet."""

    name: str  # for messages
    frozen: FrozenImage
    layers: list[str]  # the digest of each one's uncompressed tar, lowest first
    layer_file: Callable[[int], Path]  # a call may replace the last one's file
    settings: dict[str, str]  # the files of `toolchain.image_settings`, by name


class Platform(BaseModel):
    os: str = ""
    architecture: str = ""
    variant: str | None = None

    @property
    def shown(self) -> str:
        return f"{self.os or 'unknown'}/{self.architecture or 'unknown'}"


class Descriptor(BaseModel):
    digest: Digest
    size: int = Field(0, ge=0, lt=1 << 40)
    platform: Platform | None = None
    annotations: dict[str, str] | None = None
    artifactType: str | None = None

    @property
    def is_attachment(self) -> bool:
        """Says whether this is a document about an image, such as an attestation."""
        is_artifact = self.artifactType and not self.artifactType.endswith(_CONFIGURATION_TYPES)
        return bool(is_artifact or _SUBJECT_KEYS.intersection(self.annotations or ()))

    @property
    def shown(self) -> str:
        notes = self.annotations or {}
        return next((notes[key] for key in _NAME_KEYS if key in notes), self.digest[:19])


class Manifest(BaseModel):
    """An index has `manifests`, and the manifest of one image has the other two."""

    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None


class _Settings(BaseModel):
    Env: list[str] | None = None
    WorkingDir: str | None = None
    User: str | None = None
    Entrypoint: list[str] | str | None = None
    Cmd: list[str] | str | None = None

    def as_files(self) -> dict[str, str]:
        """Returns a line of text for each setting. A list's words are quoted for a shell."""
        lists = {"entrypoint": self.Entrypoint, "cmd": self.Cmd, "env": self.Env}
        lines = {name: shlex.join([v] if isinstance(v, str) else v or []) for name, v in lists.items()}
        lines |= {"user": self.User or "root", "workdir": self.WorkingDir or "/"}
        return {name: f"{line}\n" for name, line in lines.items()}


class _RootFileSystem(BaseModel):
    diff_ids: list[Digest] | None = None


class _Configuration(Platform):
    config: _Settings | None = None
    rootfs: _RootFileSystem


def parse[T: BaseModel](model: type[T], data: bytes, name: str) -> T:
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "a document"
        raise InputError(f"{name} is not a well-formed image: {where}: {first['msg']}") from None


def digest_of(data: bytes, algorithm: str = "sha256") -> str:
    return f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"


def verified(data: bytes, digest: str, name: str) -> bytes:
    if digest_of(data, digest.partition(":")[0]) != digest:
        raise InputError(f"{name} holds a document that doesn't match its digest, {digest}")
    return data


def host_platform() -> str:
    machine = os.uname().machine
    return f"linux/{_ARCHITECTURES.get(machine, machine)}"


def for_this_host(listed: list[Descriptor], name: str) -> list[Descriptor]:
    """Returns the entries of an index that suit this host best, each once and in order."""
    listed = [one for one in listed if not one.is_attachment]
    fitting = [one for one in listed if not one.platform or one.platform.shown == host_platform()]
    if not fitting:
        others = {one.platform.shown for one in listed if one.platform} - {"unknown/unknown"}
        raise _not_for_this_host(name, ", ".join(sorted(others)) or "no platform")
    best = min(map(_preference, fitting))
    return list({one.digest: one for one in fitting if _preference(one) == best}.values())


def _preference(entry: Descriptor) -> tuple[bool, str]:
    """Orders entries: those that name this platform first, and of those the one for the oldest processors."""
    return entry.platform is None, (entry.platform.variant or "") if entry.platform else ""


def _not_for_this_host(name: str, platforms: str) -> InputError:
    return InputError(
        f"{name} is for {platforms}, and this host is {host_platform()}",
        f"use an image for {host_platform()}: nothing is emulated",
    )


def resolve(data: bytes, fetch: Callable[[str], bytes], name: str) -> tuple[str, str, list[Descriptor]]:
    """Follows indexes to this host's manifest. Returns its digest, its configuration's digest, and its layers."""
    digest = digest_of(data)
    for _ in range(_MAX_NESTING):
        manifest = parse(Manifest, data, name)
        if manifest.config:
            return digest, manifest.config.digest, manifest.layers or []
        if manifest.manifests is None:
            break
        digest = for_this_host(manifest.manifests, name)[0].digest
        data = verified(fetch(digest), digest, name)
    raise InputError(f"{name} has no manifest in OCI's format or in Docker's schema 2")


def image(
    name: str, digest: str, configuration: bytes, count: int, layer_file: Callable[[int], Path]
) -> Image:
    """Returns the image that a configuration describes, if it is for this host and has `count` layers."""
    found = parse(_Configuration, configuration, name)
    if found.shown != host_platform():
        raise _not_for_this_host(name, found.shown)
    layers, settings = found.rootfs.diff_ids or [], found.config or _Settings()
    if not count:
        raise InputError(f"{name} has no layers")
    if len(layers) != count:
        raise InputError(f"{name} has {count} layers, and its configuration lists {len(layers)}")
    if any("\0" in text for text in (*(settings.Env or ()), settings.WorkingDir or "")):
        raise InputError(f"{name} has a NUL in its ENV or WORKDIR")
    pairs = (line.partition("=") for line in settings.Env or ())
    env = {key: value for key, equals, value in pairs if key and equals}
    frozen = FrozenImage(
        digest=digest, workdir=settings.WorkingDir or None, env=[[*pair] for pair in env.items()]
    )
    return Image(name, frozen, layers, layer_file, settings.as_files())
