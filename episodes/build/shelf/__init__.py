"""Freezes a shelf: packages with their dependencies, which an agent can then install with no network."""

import os
from collections.abc import Callable

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.build.shelf import debian, npm, pip
from episodes.build.shelf.fetch_jail import FetchedPackages, FetchJail, Unresolved, opened
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenShelf, Place, Registry, Shelved
from versions.model.recipes import ShelfRecipe

_FETCHERS: dict[Registry, Callable[[FetchJail, list[str]], FetchedPackages]] = {
    "debian": debian.fetch_packages,
    "pip": pip.fetch_packages,
    "npm": npm.fetch_packages,
}


def build(builder: Builder, label: str, recipe: ShelfRecipe) -> FrozenShelf:
    """Builds a shelf. Each registry is cached apart, so a change to one list leaves the others alone."""
    stocked = {registry: _once(builder, label, recipe, registry) for registry in recipe["entries"]}
    return _empty(builder.store.objects, recipe["place"]) | stocked


def _empty(objects: Objects, place: Place) -> FrozenShelf:
    """Returns an empty shelf, so that an installer with no entries also fails at once and says why."""
    nothing = FetchedPackages(tree.write(objects, {}).hash, set())
    stocks: dict[Registry, FetchedPackages] = {"debian": debian.empty(objects)} if "machine" in place else {}
    stocks |= {"pip": nothing, "npm": nothing}
    return {registry: _listed(objects, registry, stock) for registry, stock in stocks.items()}


def _listed(objects: Objects, registry: Registry, stock: FetchedPackages) -> Shelved:
    lines = "".join(f"{registry} {package}\n" for package in sorted(stock.packages))
    return {"files_tree": stock.files_tree, "packages_blob": objects.put(lines.encode())}


def _once(builder: Builder, label: str, recipe: ShelfRecipe, registry: Registry) -> Shelved:
    place, entries = _without_a_task(recipe["place"]), recipe["entries"][registry]
    system = recipe["entries"].get("debian", []) if registry != "debian" else []

    def make() -> Shelved:
        builder.say(f"Shelving from {registry}: {' '.join(entries)}")
        try:
            return jailed.in_worker(builder, _fetch_packages, label, place, registry, entries, [])
        except Unresolved:
            if not system:
                raise
        # The installer itself, or what a package needs in order to build, may be on the shelf too.
        builder.say(f"Trying again after installing {' '.join(system)}")
        stocked: Place = {**place, "shelf": {"debian": _once(builder, label, recipe, "debian")}}
        return jailed.in_worker(builder, _fetch_packages, label, stocked, registry, entries, system)

    key = {"registry": registry, "entries": entries, "place": place, "machine": os.uname().machine}
    return builder.once({"shelf": key | _host_python(place)}, make)


def _without_a_task(place: Place) -> Place:
    """Returns the place with none of a task's own folders, so that tasks with one toolchain share their shelves."""
    return {**place, "workdir": "/" if "machine" in place else "/workspace", "writable": []}


def _host_python(place: Place) -> dict[str, str]:
    """Returns the host's Python if the jail borrows it, since wheels fit one release."""
    if place["toolchain"] and place["toolchain"]["root_tree"]:
        return {}
    return {"python": os.path.realpath("/usr/bin/python3")}


def _fetch_packages(
    objects: Objects, label: str, place: Place, registry: Registry, entries: list[str], system: list[str]
) -> Shelved:
    with opened(objects, place, f"{label}: `shelf.{registry}`") as fetcher:
        debian.install(fetcher, system)
        try:
            shelved = _listed(objects, registry, _FETCHERS[registry](fetcher, entries))
        except InputError:
            objects.discard()
            raise
    objects.commit()
    return shelved
