"""Finds the image in an OCI layout or in what `docker save` writes, as a folder or an archive."""

import os
from pathlib import Path

from pydantic import BaseModel, RootModel

from episodes.build.image import documents
from episodes.build.image.documents import Image
from versions.errors import InputError
from versions.rootfs import tarball


class _Saved(BaseModel):
    Config: str
    RepoTags: list[str] | None = None
    Layers: list[str] | None = None


class _DockerList(RootModel[list[_Saved]]):
    """The `manifest.json` of `docker save`."""


def unpack(archive: Path, folder: Path) -> None:
    """Writes an archive's files into an empty folder. A link becomes a hard link, so none can lead out."""
    links = {}
    try:
        for name, header, content in tarball.headers(archive):
            path = folder / os.fsdecode(name)
            if content:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "wb") as file:
                    file.writelines(content)
            elif header.issym() or header.islnk():  # `docker save` writes one for a layer that comes twice
                start = path.parent if header.issym() else folder
                links[path] = Path(os.path.normpath(start / header.linkname))
        for path, target in links.items():
            if target.is_relative_to(folder) and os.path.isfile(target):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.hardlink_to(target)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InputError(f"{archive} holds two different things under one name") from None


def image(folder: Path, name: str) -> Image:
    """Returns the image in a folder. Docker 25 writes both lists; the index wins, as it has the digest."""
    if (folder / "index.json").exists():
        index = documents.parse(documents.Manifest, _document(folder, "index.json", name), name)
        if index.manifests:
            return _in_layout(folder, index.manifests, name)
    if (folder / "manifest.json").exists():
        listed = documents.parse(_DockerList, _document(folder, "manifest.json", name), name)
        if listed.root:
            return _saved_by_docker(folder, listed.root, name)
    raise InputError(
        f"{name} holds no image: it is neither an OCI layout nor what `docker save` writes",
        "for a plain root file system, such as `docker export` writes, use `rootfs`",
    )


def _in_layout(folder: Path, listed: list[documents.Descriptor], name: str) -> Image:
    def document(digest: str) -> bytes:
        return documents.verified(_document(folder, _blob(digest), name), digest, name)

    def layer_file(number: int) -> Path:
        return _file(folder, _blob(layers[number].digest), name)

    fitting = documents.for_this_host(listed, name)
    _require_one([entry.shown for entry in fitting], name)
    digest, configuration, layers = documents.resolve(document(fitting[0].digest), document, name)
    return documents.image(name, digest, document(configuration), len(layers), layer_file)


def _saved_by_docker(folder: Path, listed: list[_Saved], name: str) -> Image:
    """Reads the older `docker save` format. It has no manifest, so the configuration's digest is used."""
    _require_one([(one.RepoTags or [one.Config])[0] for one in listed], name)
    configuration, layers = _document(folder, listed[0].Config, name), listed[0].Layers or []
    digest = documents.digest_of(configuration)
    return documents.image(name, digest, configuration, len(layers), lambda n: _file(folder, layers[n], name))


def _require_one(images: list[str], name: str) -> None:
    if len(images) > 1:
        raise InputError(
            f"{name} holds {len(images)} images: {', '.join(images[:10])}",
            "save the one that you mean on its own, with `docker save` or `skopeo copy`",
        )


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _file(folder: Path, inner: str, name: str) -> Path:
    path = folder / inner
    if not os.path.isfile(path) or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{name} lacks {inner[:200]!r}, which its image needs")
    return path


def _document(folder: Path, inner: str, name: str) -> bytes:
    path = _file(folder, inner, name)
    if path.stat().st_size > documents.MAX_BYTES:
        raise InputError(f"{inner[:200]!r} in {name} is too large to be a document of an image")
    return path.read_bytes()
