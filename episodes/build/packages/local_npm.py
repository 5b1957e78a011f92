"""Builds and packs a local npm package, and installs that without its dependencies."""

import io
import json
import os
import re
import tarfile
from pathlib import Path

from episodes.build.builder import Builder
from episodes.build.packages import jailed_build, runtime
from episodes.build.packages.jailed_build import OUT, TOOLS, BuiltPackage
from episodes.harnesses import places
from sandbox.gateway.dialects.shapes import string, table
from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import Json, Objects
from versions.model.recipes import LocalPackage

_NPM = "npm@10"  # the last that runs on every Node.js from 20 on
_NAME = re.compile(r"(@\w[\w.-]*/)?\w[\w.-]*")
_IS_A_PATH = ("file:", "link:", "workspace:", ".", "/", "~/")
_QUIET = {"NPM_CONFIG_OFFLINE": "true", "NPM_CONFIG_UPDATE_NOTIFIER": "false", "HUSKY": "0"}


def build(builder: Builder, label: str, package: LocalPackage, at: str) -> BuiltPackage:
    def make() -> BuiltPackage:
        named = f"{label}: the package {package['path']}"
        made = package["source_tree"] if package["archive"] else _packed(builder, named, package)
        return _installed(builder, named, made, at)

    return builder.once({"local_npm": package | {"tag": None}, "at": at}, make)


def dependencies(label: str, built: list[BuiltPackage]) -> list[str]:
    """Returns what some local packages need, apart from each other."""
    local = {package["name"] for package in built}
    needed = sorted(
        {line for package in built for line in package["requires"] if _split(line)[0] not in local}
    )
    if path := next((line for line in needed if _split(line)[1].startswith(_IS_A_PATH)), None):
        raise InputError(f"{label}: a package needs {path}", "list that folder in `npm` too")
    return needed


def _split(requirement: str) -> tuple[str, str]:
    at = requirement.index("@", 1)
    return requirement[:at], requirement[at + 1 :]


def _settings(label: str, data: bytes) -> Json:
    try:
        settings = table(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label}: its package.json can't be read: {error}") from None
    if not _NAME.fullmatch(string(settings.get("name"))):
        raise InputError(f"{label}: its package.json needs a `name`")
    return settings


def _requires(settings: Json, *keys: str) -> list[str]:
    listed = {name: wanted for key in keys for name, wanted in table(settings.get(key)).items()}
    for name, about in table(settings.get("peerDependenciesMeta")).items():
        if table(about).get("optional") and listed.get(name) == table(settings.get("peerDependencies")).get(
            name
        ):
            listed.pop(name, None)
    return sorted(f"{name}@{wanted or '*'}" for name, wanted in listed.items() if _NAME.fullmatch(name))


def _packed(builder: Builder, label: str, package: LocalPackage) -> str:
    """Returns a tree with the archive that `npm pack` makes. `build` is run first, unless npm runs a script itself."""
    objects, source = builder.store.objects, package["source_tree"]
    settings = _settings(label, _file(objects, source, b"package.json"))
    scripts = table(settings.get("scripts")).keys() & {"build", "prepack", "prepare"}
    needed = _requires(settings, "peerDependencies", "dependencies", "devDependencies") if scripts else []
    needed = [line for line in needed if not _split(line)[1].startswith(_IS_A_PATH)]
    tools = runtime.build(builder, runtime.Wanted(None, [_NPM], npm_dependencies=needed, at=TOOLS))
    has_own_build = "prepack" in scripts or "build" in string(table(settings.get("scripts")).get("prepare"))
    command = "npm run build && " if "build" in scripts and not has_own_build else ""
    command += f"npm pack --loglevel error --pack-destination {OUT}"
    if "version" not in settings:  # a private package needs none, except to be packed
        versioned = tree.file(objects, json.dumps(settings | {"version": "0.0.0"}).encode())
        source = tree.edit(objects, source, {b"package.json": versioned}).hash
    builder.say(f"Building {package['path']}")
    source = runtime.with_modules(objects, source, TOOLS)
    job = jailed_build.Job(
        f"{label}: its build", source, tools["runtime_tree"], ["/bin/sh", "-c", command], _QUIET
    )
    return jailed_build.run(builder, job)


def _file(objects: Objects, top: str, name: bytes) -> bytes:
    entry = tree.find(objects, top, name)
    return objects.get(entry.hash) if entry and entry.is_file else b""


def _installed(builder: Builder, label: str, made: str, at: str) -> BuiltPackage:
    objects = builder.store.objects
    with builder.folder() as scratch, builder.folder() as folder:
        archive = next((name for name in tree.read(objects, made) if name.endswith(b".tgz")), b"")
        try:
            with tarfile.open(fileobj=io.BytesIO(_file(objects, made, archive))) as packed:
                packed.extractall(scratch, [member for member in packed if member.isfile()], filter="data")
            unpacked = next(scratch.glob("*/package.json"))
        except (tarfile.TarError, EOFError, StopIteration):
            raise InputError(f"{label} is not an archive that `npm pack` made") from None
        settings = _settings(label, unpacked.read_bytes())
        (target := folder / "npm" / settings["name"]).parent.mkdir(parents=True)
        unpacked.parent.rename(target)
        runtime.write_launchers(_programs(label, settings, target, at), folder / "bin", at)
        return {
            "name": settings["name"],
            "version": string(settings.get("version")),
            "requires": _requires(settings, "peerDependencies", "dependencies"),
            "optional": _requires(settings, "optionalDependencies"),
            "local_tree": runtime.with_modules(objects, capture.store_folder(objects, folder).hash, at),
        }


def _programs(label: str, settings: Json, folder: Path, at: str) -> runtime.Programs:
    listed, programs = settings.get("bin") or {}, {}
    for name, path in (listed if isinstance(listed, dict) else {settings["name"]: listed}).items():
        script = (folder / string(path)).resolve()
        if not (script.is_relative_to(folder.resolve()) and script.is_file()):
            raise InputError(
                f"{label}: its program {path} is not among the packed files", "list it in `files`"
            )
        script.chmod(0o755)
        shown_at = f"{places.local_of(at)}/npm/{settings['name']}/{script.relative_to(folder.resolve())}"
        programs[os.path.basename(name)] = runtime.launch_command(
            script, shown_at, b"node", runtime.node_of(at)
        )
    return programs
