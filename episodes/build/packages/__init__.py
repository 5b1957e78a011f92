"""Freezes the `pip` and `npm` packages of a `command` harness or an MCP server."""

from episodes.build.builder import Builder
from episodes.build.packages import local_npm, local_pip, runtime
from episodes.build.packages.jailed_build import BuiltPackage
from episodes.harnesses import places
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.options import FrozenPackages
from versions.model.recipes import PackagesRecipe


def build(
    builder: Builder, label: str, recipe: PackagesRecipe, files: str | None
) -> tuple[FrozenPackages, str | None]:
    """Returns the packages, and the tree `files` with a link by which its scripts import those of npm."""
    objects, at, pip, npm = (
        builder.store.objects,
        places.runtime_of(recipe["server"]),
        recipe["pip"],
        recipe["npm"],
    )
    wheels = [local_pip.build(builder, label, package, at) for package in pip["local"]]
    modules = [local_npm.build(builder, label, package, at) for package in npm["local"]]
    wanted = runtime.Wanted(
        pip["named"] if pip["named"] or wheels else None,
        npm["named"] if npm["named"] or modules else None,
        local_pip.dependencies(wheels),
        local_npm.dependencies(label, modules),
        [module["name"] for module in modules],
        at,
        sorted({line for module in modules for line in module.get("optional", ())}),
    )
    frozen = runtime.build(builder, wanted)
    if wanted.pip is not None:
        frozen["pip"] = [*wanted.pip, *(f"./{wheel['name']}" for wheel in wheels)]
    if wanted.npm is not None:
        frozen["npm"] = [*wanted.npm, *(f"./{module['name']}" for module in modules)]
        if tree.find(objects, files, b"node_modules"):
            raise InputError(
                f"{label} has `npm` packages, and a node_modules in its `path`", "keep one of them"
            )
        files = runtime.with_modules(objects, files, at)
    if local := [*wheels, *modules]:
        frozen |= _with_local(objects, frozen, local)
    return frozen, files


def _with_local(objects: Objects, frozen: FrozenPackages, local: list[BuiltPackage]) -> FrozenPackages:
    laid = tree.EMPTY
    for package in local:
        laid = tree.lay_over(objects, laid, package["local_tree"]).hash
    lines = "".join(f"local {package['name']} {package['version']}\n" for package in local)
    listed = objects.put(lines.encode() + objects.get(frozen["packages_blob"]))
    return {"local_tree": laid, "packages_blob": listed}
