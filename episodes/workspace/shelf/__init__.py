"""A task's shelf in a jail: what points the stock installers at it, and a server for what needs one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from sandbox import jail
from versions.files.objects import Objects
from versions.model.manifest import Place

type OnReady = Callable[[int], None] | None
type Launch = Callable[[OnReady], jail.JailResult]


class Server(Protocol):
    def beside(self, launch: Launch, on_ready: OnReady) -> jail.JailResult:
        """Starts a jail, and serves its network from before its command starts."""


class NoServer:
    def beside(self, launch: Launch, on_ready: OnReady) -> jail.JailResult:
        return launch(on_ready)


@contextmanager
def served(objects: Objects, place: Place) -> Iterator[Server]:
    """Few tasks have a shelf, so the server's code is loaded late. One that is still being filled has no server."""
    if "npm" not in place.get("shelf", {}):
        yield NoServer()
        return
    from episodes.workspace.shelf.server import ShelfServer

    with ShelfServer(objects, place["shelf"]) as server:
        yield server
