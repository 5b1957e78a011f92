"""Follows symbolic links in a path as the kernel would, inside a root that need not be on disk."""

from collections import deque
from collections.abc import Callable, Iterator

MAX_LINKS = 40  # as in Linux

type ReadLink = Callable[[list[bytes]], bytes | None]
"""Given the names on a path from the root, returns the target of the link there, or None if it is no link."""


def resolve(path: bytes, read_link: ReadLink) -> list[bytes]:
    """Returns the names from the root to where a path leads. It need not exist."""
    return deque(trace(path, read_link), maxlen=1)[0][0]


def trace(path: bytes, read_link: ReadLink) -> Iterator[tuple[list[bytes], bytes | None]]:
    """Yields each folder on the way with the name looked up in it, and lastly the destination with None.

    `..` never leaves the root. Past MAX_LINKS, as in a loop, links are no longer followed.
    """
    here: list[bytes] = []
    ahead, followed = path.split(b"/")[::-1], 0
    while ahead:
        if (name := ahead.pop()) in (b"", b"."):
            continue
        yield here, name
        if name == b"..":
            here = here[:-1]
        elif followed < MAX_LINKS and (target := read_link([*here, name])):
            here, followed = [] if target.startswith(b"/") else here, followed + 1
            ahead += target.split(b"/")[::-1]
        else:
            here = [*here, name]
    yield here, None
