"""Makes a task's shelf (its frozen pip, npm and apt packages) available to the installers in a jail."""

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
        """Calls `launch`, and serves the shelf on the jail's network before its command starts."""


class NoServer:
    def beside(self, launch: Launch, on_ready: OnReady) -> jail.JailResult:
        return launch(on_ready)


@contextmanager
def served(objects: Objects, place: Place) -> Iterator[Server]:
    """Yields the shelf's server, or a stand-in if there is no shelf or it is still being built."""
    if "npm" not in place.get("shelf", {}):
        yield NoServer()
        return
    from episodes.workspace.shelf.server import ShelfServer

    with ShelfServer(objects, place["shelf"]) as server:
        yield server
