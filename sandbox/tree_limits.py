"""Holds a jail to its memory and process limits where it has no cgroup, by watching its processes.

As the kernel would, it kills the largest process when memory runs out. It counts the processes' own memory and
the files that they have written, but not what the kernel holds for them.
"""

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from typing import NamedTuple

from sandbox.config import Limits
from sandbox.contention import list_folder

_BYTES_PER_MS = 4 << 20  # faster than a few cores can fill new pages
_LEAST_MS, _MOST_MS = 5, 100
_FIELD = re.compile(rb"(?m)^(\w+):\s+(\d+)")


class _Process(NamedTuple):
    id: int
    private_bytes: int
    shared_bytes: int
    threads: int


class TreeLimits:
    def __init__(self, proc: str, init: int, limits: Limits) -> None:
        """`proc` is the jail's own /proc. What a machine's earlier commands hold by now doesn't count."""
        self._proc = proc
        self._files = os.open(
            f"/proc/{init}/root/dev/shm", os.O_PATH
        )  # on the one tmpfs that it can write to
        self._files_at_start = self._file_bytes()
        earlier = list(self._processes("status"))
        self._most_bytes = limits.memory_bytes + self._memory(earlier)
        self._most_threads = limits.processes + sum(each.threads for each in earlier)
        self.next_sample_ms = self._interval_ms(limits.memory_bytes)
        self.oom_kills = self.extra_processes = 0

    def close(self) -> None:
        os.close(self._files)

    def sample(self, now_ms: int) -> None:
        processes = list(self._processes("status"))
        extra = sum(each.threads for each in processes) - self._most_threads
        for newest in sorted(processes, reverse=True):
            if extra > 0:
                extra -= newest.threads
                self.extra_processes += self._kill(newest)
        left = self._most_bytes - self._memory(processes)
        if left < 0:  # that counted pages once for each process that shares them; this takes longer
            processes = list(self._processes("smaps_rollup"))
            left = self._most_bytes - self._memory(processes)
        if left < 0 and (others := [each for each in processes if each.id != 1]):
            self.oom_kills += self._kill(max(others, key=lambda each: each.private_bytes + each.shared_bytes))
        self.next_sample_ms = now_ms + self._interval_ms(left)

    def _interval_ms(self, bytes_left: int) -> int:
        return min(max(bytes_left // _BYTES_PER_MS, _LEAST_MS), _MOST_MS)

    def _memory(self, processes: list[_Process]) -> int:
        written = max(self._file_bytes() - self._files_at_start, 0)
        shared = sum(each.shared_bytes for each in processes)  # it may be those same files
        return sum(each.private_bytes for each in processes) + max(written, shared)

    def _file_bytes(self) -> int:
        usage = os.fstatvfs(self._files)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize

    def _processes(self, source: str) -> Iterator[_Process]:
        for name in filter(str.isdecimal, list_folder(self._proc)):
            if fields := self._fields(name, source) or self._fields(name, "status"):
                private = sum(fields.get(key, 0) for key in (b"RssAnon", b"VmSwap", b"Pss_Anon", b"SwapPss"))
                shared = fields.get(b"RssShmem", 0) + fields.get(b"Pss_Shmem", 0)
                yield _Process(int(name), private << 10, shared << 10, fields.get(b"Threads", 0))

    def _fields(self, process: str, source: str) -> dict[bytes, int]:
        """Reads a process's counts from any thread that has them, as its first may have ended."""
        found = _read_fields(f"{self._proc}/{process}/{source}")
        if b"RssAnon" not in found and b"Pss_Anon" not in found:
            for thread in list_folder(f"{self._proc}/{process}/task")[1:2]:
                found = _read_fields(f"{self._proc}/{process}/task/{thread}/{source}")
        return found

    def _kill(self, process: _Process) -> bool:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, fd := os.open(f"{self._proc}/{process.id}", os.O_RDONLY))
            signal.pidfd_send_signal(fd, signal.SIGKILL)
            return True
        return False


def _read_fields(path: str) -> dict[bytes, int]:
    try:
        with open(path, "rb", buffering=0) as file:
            return {name: int(value) for name, value in _FIELD.findall(file.read(4096))}
    except OSError:
        return {}
