"""Builds a toolchain: a root file system or the host's /usr, with pip and npm layers on top."""

import os
import shutil
from pathlib import Path

from episodes.build import jailed, registries, root_cleanup, rootfs
from episodes.build.builder import Builder
from episodes.workspace.jail import RUNNER, Jail
from sandbox import config
from sandbox.output import Tail
from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import Objects, hash_file
from versions.model.manifest import FrozenImage, FrozenToolchain, PackageLayer, Place, RootLayer
from versions.model.recipes import ToolchainRecipe

_PIP, _NPM = f"{RUNNER}/pip", "/node_modules"  # Node.js looks there from any folder, for ES modules too


def build(builder: Builder, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
    objects = builder.store.objects
    key: dict[str, object] = {**recipe, "machine": os.uname().machine}
    if "machine" in recipe:
        key["steps"] = True
    if source := recipe["rootfs"] and Path(recipe["rootfs"]):
        if not source.exists():
            raise InputError(f"{label}: `rootfs`: there is no {source}")
        if not source.is_dir():
            key["rootfs"] = hash_file(source)
        else:  # only a machine keeps owners and times, so only there do they call for a new build
            layers = rootfs.from_path(objects, source)
            tree_only = root_cleanup.without_leftovers(objects, layers[-1]["root_tree"])
            key["rootfs"] = layers if "machine" in recipe else tree_only
    elif "image" in recipe:
        key["image"] = _image(builder, label, recipe["image"])
    elif recipe["debian"] is None and recipe["pip"]:  # wheels fit one release of Python
        key["python"] = os.path.realpath(shutil.which("python3", path=config.PATH) or "")
    return builder.once({"toolchain": key}, lambda: _make(builder, label, recipe))


def _make(builder: Builder, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
    objects, made = builder.store.objects, _system(builder, label, recipe)
    root = made["root_tree"]
    packages, layers = root_cleanup.packages(objects, root) if root else [], []
    for registry, wanted, make in (("pip", recipe["pip"], _pip), ("npm", recipe["npm"], _npm)):
        if wanted:
            builder.say(f"Installing with {registry}: {' '.join(wanted)}")
            with builder.folder() as folder:
                layer, installed = make(
                    builder, label, wanted, recipe.get("without", []), _place(made), folder
                )
            layers.append(layer)
            packages += [f"{registry} {package}" for package in installed]
    return made | {
        "layers": layers,
        "packages_blob": objects.put("".join(f"{line}\n" for line in packages).encode()),
    }


def _image(builder: Builder, label: str, reference: str) -> tuple[list[RootLayer], FrozenImage]:
    from episodes.build import image

    return image.read(builder, label, reference)


def _with_image_settings(
    builder: Builder, label: str, recipe: ToolchainRecipe, layers: list[RootLayer]
) -> list[RootLayer]:
    from episodes.build import image

    objects, folder = builder.store.objects, recipe["image_settings"][1:]
    files = {
        f"{folder}/{name}".encode(): tree.file(objects, text.encode())
        for name, text in image.settings(builder, label, recipe["image"]).items()
    }
    root = rootfs.with_files(objects, layers[-1]["root_tree"], tree.edit(objects, None, files).hash)
    return rootfs.with_root(objects, layers, root)


def _system(builder: Builder, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
    """Builds the root file system. An ordinary jail has one user, so it gets no file owners."""
    objects, image = builder.store.objects, None
    runs_as_root = "machine" in recipe or bool(recipe["run"])
    if runs_as_root:
        rootfs.require_users(builder)
    if "image" in recipe:
        made, image = _image(builder, label, recipe["image"])
        if "image_settings" in recipe:
            made = _with_image_settings(builder, label, recipe, made)
    elif recipe["rootfs"]:
        made = rootfs.from_path(objects, Path(recipe["rootfs"]))
    elif recipe["debian"] is not None:
        made = rootfs.from_debian(builder, label, recipe["debian"], recipe["suite"], with_apt=runs_as_root)
    else:
        return {"root_tree": None, "layers": []}
    if not (
        runs_as_root or image
    ):  # nothing will run, so `files` can come after the clean-up and lose nothing
        root = root_cleanup.clean_for_jail(objects, made[-1]["root_tree"], label)
        return {"root_tree": rootfs.with_files(objects, root, recipe["files_tree"]), "layers": []}
    made = rootfs.fit_for_a_machine(objects, made, label)
    made = rootfs.with_root(
        objects, made, rootfs.with_files(objects, made[-1]["root_tree"], recipe["files_tree"])
    )
    if recipe["run"]:
        builder.say(f"Running the commands of {label}")
        made = jailed.in_worker(builder, rootfs.with_commands, made, recipe["run"], label, image)
    root = made[-1]["root_tree"]
    toolchain: FrozenToolchain = (
        {"root_tree": root, "layers": [], "steps": made}
        if "machine" in recipe
        else {"root_tree": root_cleanup.clean_for_jail(objects, root, label), "layers": []}
    )
    return toolchain | {"image": image} if image else toolchain


def _place(made: FrozenToolchain) -> Place:
    """Returns a jail's settings for installing packages. An image's variables say where its Python is."""
    return {
        "toolchain": {"root_tree": made["root_tree"], "layers": []},
        "workdir": "/workspace",
        "writable": [],
        "env": made["image"]["env"] if "image" in made else [],
    }


def _pip(
    builder: Builder, label: str, wanted: list[str], without: list[str], place: Place, folder: Path
) -> tuple[PackageLayer, list[str]]:
    installed = registries.pip_install(
        wanted, folder, jailed.in_worker(builder, _python_version, place, label), without
    )
    files = jailed.in_worker(
        builder, _compiled, place, capture.store_folder(builder.store.objects, folder).hash, label
    )
    return {"files_tree": files, "at": _PIP, "bin": f"{_PIP}/bin", "env": [["PYTHONPATH", _PIP]]}, installed


def _python_version(objects: Objects, place: Place, label: str) -> str:
    with Jail(objects, place) as jail:
        asked = jail.run(
            ["python3", "-Ic", "import sys; print(*sys.version_info[:2], sep='.')"],
            jailed.LIMITS,
            output := Tail(),
        )
    if asked.exit_code != 0:
        raise InputError(
            f"{label} has `pip` packages and no python3",
            'add "python3" to `debian`, or install it on this host',
        )
    return output.text.split()[-1]


def _compiled(objects: Objects, place: Place, files: str, label: str) -> str:
    with Jail(objects, place) as jail:
        jail.load_workspace(files)
        compiling = ["python3", "-I", "-m", "compileall", "-qq", "-d", _PIP, "."]
        # A file that doesn't compile is left for Python to report when it is used.
        jail.run(compiling, jailed.LIMITS, Tail())
        return jailed.keep_workspace(jail, label)


def _npm(
    builder: Builder, label: str, wanted: list[str], without: list[str], place: Place, folder: Path
) -> tuple[PackageLayer, list[str]]:
    installed = registries.npm_install(wanted, folder, without)
    files = capture.store_folder(builder.store.objects, folder / "node_modules").hash
    return {"files_tree": files, "at": _NPM, "bin": f"{_NPM}/.bin", "env": [["NODE_PATH", _NPM]]}, installed
