"""Puts a task's shelf in a jail, and points the stock installers at it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from episodes.workspace.shelf import settings
from episodes.workspace.shelf.registry import Registry
from sandbox import HOME
from versions.manifest import FrozenShelf, Place
from versions.objects import Objects


class Furnishable(Protocol):
    """What a shelf needs of a room."""

    objects: Objects
    env: dict[str, str]
    on_every_jail: list[Callable[[int], None]]

    def show(self, name: str | None, target: str) -> None: ...
    def give(self, name: str, content: bytes | str, executable: bool = False) -> str: ...
    def put_on_path(self, folder: str) -> None: ...
    def furnish_home(self, files: Mapping[str, str]) -> None: ...
    def furnish_system(self, files: Mapping[str, str]) -> None: ...


@contextmanager
def furnished(room: Furnishable, place: Place, shelf: FrozenShelf) -> Iterator[None]:
    for registry in shelf.keys() - {"npm"}:
        room.show(shelf[registry]["files_tree"], f"{settings.AT}/{registry}")
    if "debian" in shelf:
        room.give(f"shelf/{settings.APT_HOOK}", settings.apt_hook())
    if place.get("machine"):
        root = place["toolchain"] and place["toolchain"]["root_tree"]
        room.furnish_system(settings.system_files(room.objects, shelf, root))
    else:
        room.furnish_home(settings.home_files(shelf))
        room.put_on_path(f"{HOME}/.local/bin")
    room.env |= settings.variables(shelf, place.get("machine", False))
    if "npm" not in shelf:
        yield
        return
    with Registry(room.objects, shelf["npm"]["files_tree"]) as served:
        room.on_every_jail.append(served.open)
        yield
    served.raise_if_failed()
