"""Measures the host's usable cores, free memory and idle CPU, to decide how many attempts can run at once."""

import contextlib
import functools
import os
from pathlib import Path

from sandbox import cgroups

_LIMIT_AND_USE = (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes"))
_QUOTA_AND_PERIOD = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def cores() -> int:
    """Returns how many cores the runner can keep busy, also within the quotas of the cgroups that it is in."""
    return max(1, min([len(os.sched_getaffinity(0)), *_quotas().values()]))


@functools.cache
def _enclosing(controller: str) -> tuple[Path, ...]:
    """Returns the runner's cgroup and its ancestors, whose limits apply even if it can't write to them."""
    cgroups.parents()  # which may move the runner
    folders = cgroups.own_folders()
    own = folders.get(controller) or folders.get("")
    return (own, *own.parents) if own else ()


def _quotas() -> dict[Path, int]:
    """Returns the whole cores that each cgroup with a quota allows."""
    found = {}
    for folder in _enclosing("cpu"):
        for files in _QUOTA_AND_PERIOD:
            with contextlib.suppress(OSError, ValueError):  # for no quota, v2 writes `max` and v1 writes -1
                quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
                if quota > 0:
                    found[folder] = quota // period
    return found


def _times_throttled() -> int:
    return sum(_read_counters(folder / "cpu.stat").get("nr_throttled", 0) for folder in _quotas())


def available_memory() -> int:
    """Returns the bytes that can be had without swapping, also within the cgroups that the runner is in."""
    available = _read_counters(Path("/proc/meminfo"))["MemAvailable:"] << 10
    for folder in _enclosing("memory"):
        for limit_file, use_file in _LIMIT_AND_USE:
            with contextlib.suppress(OSError, ValueError):  # v2 writes `max` for no limit
                left = int((folder / limit_file).read_text()) - int((folder / use_file).read_text())
                if left < available:
                    available = min(available, left + _page_cache_bytes(folder))
    return available


def _page_cache_bytes(cgroup: Path) -> int:
    counts = _read_counters(cgroup / "memory.stat")
    return sum(counts.get(f"total_{name}", counts[name]) for name in ("active_file", "inactive_file"))


def _read_counters(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}


class IdleMeter:
    def __init__(self) -> None:
        self._before, self._throttled = _ticks(), _times_throttled()

    def share(self) -> float:
        """Returns the share of this process's cores that has been idle since the last call.

        A runner that has used up its quota has none to spare, however idle they are.
        """
        (idle_before, all_before), self._before = self._before, _ticks()
        idle, everything = self._before
        throttled_before, self._throttled = self._throttled, _times_throttled()
        if self._throttled > throttled_before:
            return 0
        return (idle - idle_before) / max(everything - all_before, 1)


def _ticks() -> tuple[int, int]:
    """Returns the idle ticks and all ticks. Waiting for the disk is not idle."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [
        words for words in map(str.split, Path("/proc/stat").read_text().splitlines()) if words[0] in ours
    ]
    return sum(int(row[4]) for row in rows), sum(int(ticks) for row in rows for ticks in row[1:9])
