"""What this host has to spare: memory, and idle processors."""

import contextlib
import os
from pathlib import Path

from sandbox import cgroups

_LIMIT_AND_USE = (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes"))


def cores() -> int:
    return len(os.sched_getaffinity(0))


def available_memory() -> int:
    """Returns the bytes that can be had without swapping, also within the cgroups that the runner is in."""
    available = _table(Path("/proc/meminfo"))["MemAvailable:"] << 10
    own = cgroups.parents().folders.get("memory")
    for folder in (own, *own.parents) if own else ():
        for limit_file, use_file in _LIMIT_AND_USE:
            with contextlib.suppress(OSError, ValueError):  # v2 writes `max` for no limit
                left = int((folder / limit_file).read_text()) - int((folder / use_file).read_text())
                if left < available:
                    available = min(available, left + _page_cache(folder))
    return available


def _page_cache(cgroup: Path) -> int:
    counts = _table(cgroup / "memory.stat")
    return sum(counts.get(f"total_{name}", counts[name]) for name in ("active_file", "inactive_file"))


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}


class Idleness:
    def __init__(self) -> None:
        self._before = _ticks()

    def share(self) -> float:
        """Returns the share of this process's cores that has been idle since the last call."""
        (idle_before, all_before), self._before = self._before, _ticks()
        idle, everything = self._before
        return (idle - idle_before) / max(everything - all_before, 1)


def _ticks() -> tuple[int, int]:
    """Returns the idle ticks and all ticks. Waiting for the disk is not idle."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [
        words for words in map(str.split, Path("/proc/stat").read_text().splitlines()) if words[0] in ours
    ]
    return sum(int(row[4]) for row in rows), sum(int(ticks) for row in rows for ticks in row[1:9])
