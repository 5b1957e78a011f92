"""Reads an OCI (Docker) image, from a registry or a file, into stored root file system layers."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path
from typing import NotRequired, TypedDict

from episodes.build.builder import Builder
from episodes.build.image import names, registry, saved
from episodes.build.image.documents import Image
from versions.errors import HostError, InputError
from versions.files.objects import hash_file
from versions.model.manifest import FrozenImage, RootLayer
from versions.rootfs import archive, tarball


class _StoredImage(TypedDict):
    steps: list[RootLayer]
    image: FrozenImage
    settings: NotRequired[dict[str, str]]  # earlier releases didn't keep them


def read(builder: Builder, label: str, reference: str) -> tuple[list[RootLayer], FrozenImage]:
    """Returns an image's layers and settings. `reference` is its name or a saved one's absolute path."""
    result = _read(builder, label, reference)
    return result["steps"], result["image"]


def settings(builder: Builder, label: str, reference: str) -> dict[str, str]:
    """Returns the files of `toolchain.image_settings`, by name."""
    if "settings" not in (result := _read(builder, label, reference)):
        raise InputError(
            f"{label}: an earlier release stored {reference} without its USER and ENTRYPOINT",
            "read it again with `runner freeze --refresh`",
        )
    return result["settings"]


def _read(builder: Builder, label: str, reference: str) -> _StoredImage:
    try:
        if names.is_path(reference):
            result = _from_path(builder, Path(reference))
        else:
            result = _from_registry(builder, names.parse(reference))
    except (InputError, HostError) as problem:
        if type(problem) not in (InputError, HostError):  # the store's own trouble
            raise
        raise type(problem)(f"{label}: `image`: {problem.message}", problem.fix) from None
    return result


def _from_registry(builder: Builder, name: names.Name) -> _StoredImage:
    def pull() -> _StoredImage:
        builder.say(f"Pulling {name}")
        with builder.folder() as folder, registry.image(name, folder) as image:
            return _stored(builder, image)

    return builder.once({"image": str(name), "machine": os.uname().machine}, pull)


def _from_path(builder: Builder, path: Path) -> _StoredImage:
    def unpack() -> _StoredImage:
        builder.say(f"Reading {path}")
        with builder.folder() as folder:
            saved.unpack(path, folder)
            return _stored(builder, saved.image(folder, str(path)))

    if not path.is_absolute() or not (os.path.isdir(path) or os.path.isfile(path)):
        raise InputError(f"there is no file or folder {path}")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} can't be read")
    if path.is_dir():  # not cached, since it is as quick to read as to hash
        return _stored(builder, saved.image(path, str(path)))
    return builder.once({"image_archive": hash_file(path), "machine": os.uname().machine}, unpack)


def _stored(builder: Builder, image: Image) -> _StoredImage:
    """Stores an image's layers. They are keyed by content, so `refresh` doesn't apply to them."""
    no_refresh, layers = dataclasses.replace(builder, refresh=False), list[RootLayer]()
    for count in range(1, len(image.layers) + 1):
        make = functools.partial(_next_layer, builder, image, layers)
        layers.append(no_refresh.once({"image_layers": image.layers[:count]}, make))
    return {"steps": layers, "image": image.frozen, "settings": image.settings}


def _next_layer(builder: Builder, image: Image, layers: list[RootLayer]) -> RootLayer:
    what = f"layer {len(layers) + 1} of {len(image.layers)} of {image.name}"
    path = image.layer_file(len(layers))
    builder.say(f"Storing {what}")
    algorithm, _, expected = image.layers[len(layers)].partition(":")
    hasher = hashlib.new(algorithm)
    try:
        for chunk in tarball.plain_chunks(path):
            hasher.update(chunk)
        if hasher.hexdigest() != expected:  # unchecked, one image could plant files in every later one
            raise InputError(f"{what} doesn't match its digest")
        return archive.read_layer(builder.store.objects, layers, path)
    except InputError as problem:  # the file's own name would tell nobody anything
        raise InputError(problem.message.replace(str(path), what)) from None
