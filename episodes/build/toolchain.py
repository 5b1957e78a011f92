"""Builds a toolchain: a root file system or the host's /usr, with pip and npm layers on top."""

import os
import shutil
from pathlib import Path

from episodes.build import jailed, registries, rootfs
from episodes.build.builder import Builder
from episodes.workspace.room import RUNNER, Room
from sandbox import config
from sandbox.output import Tail
from versions import capture, tree
from versions.errors import InputError
from versions.manifest import FrozenToolchain, Layer, Place
from versions.objects import Objects, hash_file
from versions.recipes import ToolchainRecipe

_PIP, _NPM = f"{RUNNER}/pip", "/node_modules"  # Node.js looks there from any folder, for ES modules too


def build(builder: Builder, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
    objects = builder.store.objects
    key: dict[str, object] = {**recipe, "machine": os.uname().machine}
    if source := recipe["rootfs"] and Path(recipe["rootfs"]):
        if not source.exists():
            raise InputError(f"{label}: `rootfs`: there is no {source}")
        key["rootfs"] = rootfs.given(objects, source) if source.is_dir() else hash_file(source)
    elif recipe["debian"] is None and recipe["pip"]:  # wheels fit one release of Python
        key["python"] = os.path.realpath(shutil.which("python3", path=config.PATH) or "")
    return builder.once({"toolchain": key}, lambda: _make(builder, label, recipe))


def _make(builder: Builder, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
    objects, root = builder.store.objects, _root(builder, label, recipe)
    packages, layers = rootfs.packages(objects, root) if root else [], []
    for registry, wanted, make in (("pip", recipe["pip"], _pip), ("npm", recipe["npm"], _npm)):
        if wanted:
            builder.say(f"Installing with {registry}: {' '.join(wanted)}")
            with builder.folder() as folder:
                layer, installed = make(builder, label, wanted, recipe.get("without", []), root, folder)
            layers.append(layer)
            packages += [f"{registry} {package}" for package in installed]
    return {
        "root_tree": root,
        "layers": layers,
        "packages_blob": objects.put("".join(f"{line}\n" for line in packages).encode()),
    }


def _root(builder: Builder, label: str, recipe: ToolchainRecipe) -> str | None:
    objects = builder.store.objects
    if recipe["rootfs"]:
        root = rootfs.tidied(objects, rootfs.given(objects, Path(recipe["rootfs"])), label)
    elif recipe["debian"] is not None:  # recorded apart, as many tasks may share it and differ in the rest
        base = recipe["debian"], recipe["suite"], bool(recipe["run"])
        root = builder.once(
            {"debian": base, "machine": os.uname().machine}, lambda: _debian(builder, label, *base)
        )["root_tree"]
    else:
        return None
    root = tree.lay_over(objects, root, recipe["files_tree"]).hash
    if recipe["run"]:
        builder.say(f"Running the commands of {label}")
        with builder.folder() as folder:
            root = rootfs.tidied(
                objects,
                jailed.in_worker(builder, rootfs.changed_by, root, recipe["run"], label, folder),
                label,
            )
    return root


def _debian(builder: Builder, label: str, packages: list[str], suite: str, with_apt: bool) -> dict[str, str]:
    return {
        "root_tree": rootfs.tidied(
            builder.store.objects, rootfs.debian(builder, label, packages, suite, with_apt), label
        )
    }


def _place(root: str | None) -> Place:
    return {
        "toolchain": {"root_tree": root, "layers": []},
        "workdir": "/workspace",
        "writable": [],
        "env": [],
    }


def _pip(
    builder: Builder, label: str, wanted: list[str], without: list[str], root: str | None, folder: Path
) -> tuple[Layer, list[str]]:
    installed = registries.pip_install(
        wanted, folder, jailed.in_worker(builder, _python_version, root, label), without
    )
    files = jailed.in_worker(
        builder, _compiled, root, capture.whole(builder.store.objects, folder).hash, label
    )
    return {"files_tree": files, "at": _PIP, "bin": f"{_PIP}/bin", "env": [["PYTHONPATH", _PIP]]}, installed


def _python_version(objects: Objects, root: str | None, label: str) -> str:
    with Room(objects, _place(root)) as room:
        asked = room.run(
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


def _compiled(objects: Objects, root: str | None, files: str, label: str) -> str:
    with Room(objects, _place(root)) as room:
        room.lay(files)
        compiling = ["python3", "-I", "-m", "compileall", "-qq", "-d", _PIP, "."]
        room.run(
            compiling, jailed.LIMITS, Tail()
        )  # a file that doesn't compile is for Python to report when it is used
        return jailed.keep_workspace(room, label)


def _npm(
    builder: Builder, label: str, wanted: list[str], without: list[str], root: str | None, folder: Path
) -> tuple[Layer, list[str]]:
    installed = registries.npm_install(wanted, folder, without)
    files = capture.whole(builder.store.objects, folder / "node_modules").hash
    return {"files_tree": files, "at": _NPM, "bin": f"{_NPM}/.bin", "env": [["NODE_PATH", _NPM]]}, installed
