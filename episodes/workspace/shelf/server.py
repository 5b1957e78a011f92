"""Serves frozen packages over HTTP inside a jail.
npm can't read a registry from files, and uv needs a server to tell it what is missing."""

import contextlib
import socket
import threading
from collections.abc import Callable
from errno import EADDRINUSE
from http.server import BaseHTTPRequestHandler
from typing import Self
from urllib.parse import unquote

import orjson

from episodes.workspace.shelf.settings import MISSING_INDEX, PORT, URL
from sandbox import jail
from sandbox.errors import SandboxError
from sandbox.listening import listen_inside
from versions.errors import Damaged
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenShelf, Registry

DOCUMENT = "index.json"  # in each package's folder
_THREADS = 16  # npm opens 15 connections; any more wait their turn
_IDLE_S = 10  # for a request to come


def tarball_path(name: str, version: str) -> str:
    return f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"


def _not_there(name: str) -> str:
    return f"{name[:200]} is not on the shelf, and this jail has no network"


class ShelfServer:
    """Serves the shelf on the latest jail's network, from threads, until its `with` block ends."""

    def __init__(self, objects: Objects, shelf: FrozenShelf) -> None:
        self._objects, self._shelf = objects, shelf
        self._sockets: set[socket.socket] = set()
        self._threads: list[threading.Thread] = []
        self._closing = False
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def beside(
        self,
        launch: Callable[[Callable[[int], None]], jail.JailResult],
        on_ready: Callable[[int], None] | None,
    ) -> jail.JailResult:
        """Launches a jail and serves it. Raises SandboxError if the store failed, so it isn't scored."""

        def ready(jail_pidfd: int) -> None:
            self._open(jail_pidfd)
            if on_ready:
                on_ready(jail_pidfd)

        result = launch(ready)
        if self._failure:
            raise SandboxError(f"the shelf can't be read: {self._failure}", "runner verify")
        return result

    def _open(self, jail_pidfd: int) -> None:
        try:
            listener = listen_inside(jail_pidfd, PORT, 1024, "the shelf")
        except SandboxError as error:
            if self._threads and isinstance(error.__cause__, OSError) and error.__cause__.errno == EADDRINUSE:
                return  # a machine's jails share a network; if the port were let go, the agent could take it
            raise
        self._close()
        self._sockets, self._closing = {listener}, False
        self._threads = [
            threading.Thread(target=self._serve, args=[listener], daemon=True) for _ in range(_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    def _close(self) -> None:
        self._closing, sockets = True, [*self._sockets]
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        for each in sockets:
            each.close()
        self._sockets, self._threads = set(), []

    def _serve(self, listener: socket.socket) -> None:
        while not self._closing:
            with contextlib.suppress(OSError, ValueError), listener.accept()[0] as connection:
                self._sockets.add(connection)
                try:
                    if not self._closing:
                        _Handler(connection, self)
                finally:
                    self._sockets.discard(connection)

    def read(self, registry: Registry, path: str) -> bytes | None:
        try:
            entry = tree.find(self._objects, self._shelf[registry]["files_tree"], path.encode())
            return self._objects.get(entry.hash) if entry and entry.is_file else None
        except (Damaged, OSError) as error:
            self._failure = error
            return None

    def for_npm(self, path: str) -> bytes | None:
        """Returns a package's document or tarball, if it is on the shelf."""
        is_tarball = "/-/" in path
        data = self.read("npm", path if is_tarball else f"{path}/{DOCUMENT}")
        if data is None or is_tarball:
            return data
        document = orjson.loads(data)
        for version, described in document["versions"].items():
            described["dist"]["tarball"] = URL + tarball_path(path, version)
        return orjson.dumps(document)


class _Handler(BaseHTTPRequestHandler):
    timeout = _IDLE_S

    def __init__(self, connection: socket.socket, shelf: ShelfServer) -> None:
        self._shelf = shelf
        self.request, self.client_address = connection, ("127.0.0.1", 0)
        self.setup()
        try:
            self.handle()
        finally:
            self.finish()

    def do_GET(self) -> None:
        path = unquote(self.path.partition("?")[0]).strip("/")
        if path.startswith(MISSING_INDEX):
            self._answer_uv(path.removeprefix(MISSING_INDEX))
        elif (content := self._shelf.for_npm(path)) is None:
            self._refuse(_not_there(path))
        else:
            self._send(200, "application/octet-stream" if "/-/" in path else "application/json", content)

    def _answer_uv(self, name: str) -> None:
        """Answers 410 for a missing package: uv ignores a 404, but stops at a 410 and shows its reason."""
        if self._shelf.read("pip", f"{name}/index.html"):
            self._refuse("it is in the other index")  # asked only by an `--index-strategy` that reads all
        else:
            self._send(410, "application/problem+json", orjson.dumps({"detail": _not_there(name)}))

    def do_POST(self) -> None:
        self._refuse("the shelf only hands out packages, and this jail has no network")

    do_PUT = do_POST

    def _refuse(self, why: str) -> None:
        self._send(404, "application/json", orjson.dumps({"error": why}))

    def _send(self, status: int, kind: str, content: bytes) -> None:
        # A timeout would cover the whole answer, and npm reads a tarball only as fast as it can unpack it.
        self.connection.settimeout(None)
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing, since what an agent sends must not reach the terminal."""
