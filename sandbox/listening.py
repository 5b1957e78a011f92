"""Opens a listening socket on a jail's loopback from outside, so that no server need run in the jail."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

from sandbox.errors import SandboxError


def listen_inside(jail_pidfd: int, port: int, backlog: int, who: str) -> socket.socket:
    def listen() -> socket.socket:  # only this short-lived thread changes namespace
        os.setns(jail_pidfd, os.CLONE_NEWNET)
        return socket.create_server(("127.0.0.1", port), backlog=backlog)

    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(listen).result()
    except OSError as error:
        raise SandboxError(f"{who} can't listen in the jail: {error.strerror}") from error
