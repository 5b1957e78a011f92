"""Talks to skopeo's image proxy, which asks a registry for a manifest once and then fetches blobs on demand.

The protocol is in skopeo's docs-experimental/skopeo-experimental-image-proxy.1.md.
"""

import contextlib
import json
import os
import select
import socket
import subprocess
from collections.abc import Iterator
from typing import IO, Any

_MAX_REPLY = 1 << 16
_PATIENCE_S = 300  # for any sign of progress


class Failed(Exception):
    """Holds skopeo's own words, which may include a secret."""


class Proxy:
    def __init__(self, channel: socket.socket, log: IO[bytes]) -> None:
        self._channel, self._log = channel, log

    def call(self, method: str, *args: object, into: IO[bytes] | None = None) -> Any:
        """Returns a method's value, and writes the data that comes with it to `into`."""
        self._send(method, *args)
        reply, pipes = self._receive()
        for pipe in pipes:
            with open(pipe, "rb", buffering=0) as data:
                self._send("FinishPipe", reply["pipeid"])  # skopeo closes its end only after this
                while chunk := _when_ready(data).read(1 << 20):
                    if into:
                        into.write(chunk)
            self._receive()
        return reply["value"]

    def _send(self, method: str, *args: object) -> None:
        with contextlib.suppress(ConnectionError):  # the missing reply tells of it
            self._channel.send(json.dumps({"method": method, "args": args}).encode())

    def _receive(self) -> tuple[dict[str, Any], list[int]]:
        try:
            message, pipes, _, _ = socket.recv_fds(_when_ready(self._channel), _MAX_REPLY, 1)
        except ConnectionError:
            message = b""
        if not message:
            self._log.seek(0)
            raise Failed(self._log.read().decode(errors="replace"))
        reply = json.loads(message)
        if not reply["success"]:
            raise Failed(reply["error"])
        return reply, pipes


def _when_ready[T: (IO[bytes], socket.socket)](source: T) -> T:
    poller = select.poll()
    poller.register(source, select.POLLIN)
    if not poller.poll(_PATIENCE_S * 1000):
        raise TimeoutError
    return source


@contextlib.contextmanager
def started(login: bytes | None, verify_tls: bool) -> Iterator[Proxy]:
    """Runs the proxy. `login` is the content of an auth file, which goes on no disk and in no command line."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with (
        ours,
        theirs,
        open(os.memfd_create("login"), "wb", 0) as auth,
        open(os.memfd_create("log"), "rb") as log,
    ):
        auth.write(login or b"")
        # Said either way, so that an `insecure` in registries.conf can't allow plain http.
        flags = [f"--tls-verify={json.dumps(verify_tls)}"]
        flags += [f"--authfile=/proc/self/fd/{auth.fileno()}"] if login else []
        command = ["skopeo", "experimental-image-proxy", *flags]
        with subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=log, stderr=log, pass_fds=[auth.fileno()]
        ) as process:
            theirs.close()
            try:
                yield Proxy(ours, log)
            finally:
                process.kill()
