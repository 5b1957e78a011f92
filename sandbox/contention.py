"""Measures how much CPU time a jail loses to other work on the host, and extends its time limit to match.

It samples how long each thread has run, and how long it has waited for a core. A jail loses time only while
it gets less than one core, or less than its `cpus`, so competition among its own threads doesn't count.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from sandbox import capacity
from sandbox.config import Limits

SHORTAGES = CPU_STARVED, MEMORY_STARVED = "cpu_starved", "memory_starved"
MAX_JAILS_PER_CORE = 8  # a time limit is extended by at most this factor
_MIN_LOSS_MS, _MIN_SHARE_OF_LIMIT = 1000, 0.1
_MIN_MEMORY = 128 << 20


class _Thread(NamedTuple):
    ran_ns: int
    waited_ns: int
    is_runnable: bool


class Contention:
    def __init__(self, proc: str, limits: Limits) -> None:
        """`proc` is the jail's own /proc, as this process can reach it."""
        self._proc, self._limits = proc, limits
        self._interval_ms = min(max(limits.time_ms // 100, 100), 1000)
        self._threads: dict[str, _Thread] = {}
        self._sampled_at_ms = 0
        self._lost_ms = 0.0
        self._lacked_memory = False

    @property
    def next_sample_ms(self) -> int:
        return self._sampled_at_ms + self._interval_ms

    @property
    def time_limit_ms(self) -> int:
        """The time limit, extended by the lost time if that is enough to matter."""
        limit = self._limits.time_ms
        matters = self._lost_ms >= max(_MIN_LOSS_MS, limit * _MIN_SHARE_OF_LIMIT)
        if not matters:
            return limit
        return min(limit + round(self._lost_ms), limit * MAX_JAILS_PER_CORE)

    def sample(self, now_ms: int) -> None:
        before, self._threads = self._threads, dict(_threads_in(self._proc))
        ran = waited = 0
        for name, thread in self._threads.items():
            earlier = before.get(name, _Thread(0, 0, False))
            ran += max(thread.ran_ns - earlier.ran_ns, 0)
            waited += max(thread.waited_ns - earlier.waited_ns, 0)
        runnable = sum(thread.is_runnable for thread in self._threads.values())
        if runnable and waited:
            cores_got = runnable * ran / (ran + waited)
            cores_due = min(runnable, self._limits.cpus or 1)
            self._lost_ms += (now_ms - self._sampled_at_ms) * max(1 - cores_got / cores_due, 0)
        self._sampled_at_ms = now_ms
        self._lacked_memory = self._lacked_memory or capacity.available_memory() < _MIN_MEMORY

    def shortages(self, wall_ms: int) -> tuple[str, ...]:
        """Returns the starvation flags. CPU counts if the jail lost half its time, or ran over the limit."""
        limit = self._limits.time_ms
        needed_it = wall_ms >= limit and self._lost_ms >= max(_MIN_LOSS_MS, limit * _MIN_SHARE_OF_LIMIT)
        lacked_cpu = needed_it or self._lost_ms >= max(2 * _MIN_LOSS_MS, wall_ms / 2)
        return (CPU_STARVED,) * lacked_cpu + (MEMORY_STARVED,) * self._lacked_memory


def _threads_in(proc: str) -> Iterator[tuple[str, _Thread]]:
    for process in filter(str.isdecimal, list_folder(proc)):
        for thread in list_folder(f"{proc}/{process}/task"):
            with contextlib.suppress(OSError, ValueError):  # it has ended, or the kernel keeps no such counts
                ran, waited, _ = map(int, _read(f"{proc}/{process}/task/{thread}/schedstat").split())
                state = _read(f"{proc}/{process}/task/{thread}/stat").rpartition(b") ")[2][:1]
                yield thread, _Thread(ran, waited, state == b"R")


def list_folder(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(256)
