"""Picks the least used CPU cores to pin a jail to, when it has a `cpus` limit.

A claim on a core is a bound abstract socket name. Every user's runner sees it, no jail does, and the kernel
releases it when the process dies.
"""

import errno
import itertools
import os
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_NAME = "coldbench-core"


@contextmanager
def claimed(count: int | None) -> Iterator[tuple[int, ...]]:
    """Yields `count` cores, or all that this process may use if those are fewer. With no count, yields none."""
    if not count:
        yield ()
        return
    allowed = os.sched_getaffinity(0)
    taken, mine = _claims(), set[int]()
    with ExitStack() as stack:
        while len(mine) < min(count, len(allowed)):
            load = Counter(core for core, _ in taken)
            _, core = min((load[core], core) for core in allowed - mine)
            slot = next(slot for slot in itertools.count() if (core, slot) not in taken)
            taken.add((core, slot))
            if _claim(stack, core, slot):  # or else another worker was quicker
                mine.add(core)
        yield tuple(sorted(mine))


def _claims() -> set[tuple[int, int]]:
    names = re.findall(rf" @{_NAME}-(\d+)-(\d+)\n".encode(), Path("/proc/net/unix").read_bytes())
    return {(int(core), int(slot)) for core, slot in names}


def _claim(stack: ExitStack, core: int, slot: int) -> bool:
    try:
        stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{_NAME}-{core}-{slot}")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
