"""One cgroup per jail, below the runner's own, to limit and measure a whole process tree. v1 and v2."""

import contextlib
import functools
import itertools
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sandbox.config import Limits

_numbers = itertools.count()


@dataclass(frozen=True)
class Parents:
    """Where this process may make cgroups, for each of `memory`, `pids` and `cpuacct`."""

    folders: dict[str, Path] = field(default_factory=dict)
    v2: bool = False


@dataclass(frozen=True)
class Usage:
    cpu_ms: int | None
    peak_memory_bytes: int | None
    oom_kills: int
    refused_forks: int


def _own_folders() -> dict[str, Path]:
    """This process's cgroup in each hierarchy. The key of the v2 hierarchy is the empty string."""
    own: dict[str, Path] = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), Path(path))
    folders = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        kind, options = fields[-3], fields[-1].split(",")
        for name in [""] if kind == "cgroup2" else options if kind == "cgroup" else []:
            if name in own and own[name].is_relative_to(fields[3]):
                folders[name] = Path(fields[4]) / own[name].relative_to(fields[3])
    return {name: folder for name, folder in folders.items() if os.access(folder, os.W_OK)}


@functools.cache
def parents() -> Parents:
    """Finds where this process may make cgroups.

    Call it before forking workers: on v2 it may have to move this process, which must then be alone.
    """
    own = _own_folders()
    found = Parents({name: own[name] for name in ("memory", "pids", "cpuacct") if name in own})
    if "memory" not in own and "" in own:
        found = _unified(own[""])
    for folder in set(found.folders.values()):
        _sweep(folder)
    return found


def _unified(own: Path) -> Parents:
    if own.name == "coldbench.runner":  # started by a runner that has moved already
        own = own.parent
    kind = own / "cgroup.type"  # the root has none
    if kind.exists() and kind.read_text().strip() != "domain":  # threaded: no process can join a new child
        return Parents()
    wanted = {"memory", "pids"} & set((own / "cgroup.controllers").read_text().split())
    control = own / "cgroup.subtree_control"
    # v2 gives controllers only to the children of a cgroup with no process in it. Another's is left alone.
    if wanted - set(control.read_text().split()) and (own / "cgroup.procs").read_text().split() == [
        str(os.getpid())
    ]:
        with contextlib.suppress(OSError):
            (own / "coldbench.runner").mkdir(exist_ok=True)
            (own / "coldbench.runner/cgroup.procs").write_text("0")
            control.write_text(" ".join(f"+{name}" for name in wanted))
    return Parents(dict.fromkeys(["cpuacct", *wanted & set(control.read_text().split())], own), v2=True)


@functools.cache
def _prefix() -> str:
    return f"coldbench-{os.stat('/proc/self/ns/pid').st_ino}"


def _sweep(parent: Path) -> None:
    """Removes the empty cgroups of workers that were killed before they could."""
    for folder in parent.glob(f"{_prefix()}-*"):
        if not Path("/proc", folder.name.split("-")[2]).exists():
            with contextlib.suppress(OSError):
                folder.rmdir()


def rlimit_counts_per_jail() -> bool:
    """Says whether RLIMIT_NPROC counts within a user namespace, as it has since Linux 5.14."""
    return [int(n) for n in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]


def unenforced() -> list[str]:
    """Returns the limits that this host can't hold a process tree to."""
    folders = parents().folders
    held = {"memory": "memory" in folders, "processes": "pids" in folders or rlimit_counts_per_jail()}
    return [limit for limit, holds in held.items() if not holds]


class Cgroup:
    def __init__(self) -> None:
        self._v2 = parents().v2
        name = f"{_prefix()}-{os.getpid()}-{next(_numbers)}"
        self.folders = {controller: f"{parent}/{name}" for controller, parent in parents().folders.items()}

    def __enter__(self) -> Self:
        try:
            for folder in set(self.folders.values()):
                os.mkdir(folder)
        except BaseException:
            self.__exit__()
            raise
        return self

    def limit(self, limits: Limits) -> None:
        memory = limits.memory_bytes
        self._write("memory", "memory.max" if self._v2 else "memory.limit_in_bytes", memory)
        with contextlib.suppress(FileNotFoundError):  # a kernel that doesn't account for swap
            swap = ("memory.swap.max", 0) if self._v2 else ("memory.memsw.limit_in_bytes", memory)
            self._write("memory", *swap)
        self._write("pids", "pids.max", limits.processes + 1)  # and the jail's init

    def __exit__(self, *_: object) -> None:
        for folder in set(self.folders.values()):
            for _try in range(200):  # the kernel may still be taking the last process apart
                try:
                    os.rmdir(folder)
                    break
                except OSError:
                    if not os.path.exists(folder):
                        break
                    time.sleep(0.005)

    def self_join_fds(self) -> list[int]:
        """On v1, opens the files that init writes `0` to.

        A thread that moves itself skips a wait of many milliseconds.
        """
        return [] if self._v2 else [os.open(f"{f}/tasks", os.O_WRONLY) for f in set(self.folders.values())]

    def adopt(self, pid: int) -> None:
        """On v2, moves init into the cgroup.

        The worker does it, as older kernels judge the move by the writer's rights.
        """
        if self._v2:
            self._write("cpuacct", "cgroup.procs", pid)

    def usage(self) -> Usage:
        if self._v2:
            cpu, per_ms = self._read("cpuacct", "cpu.stat", "usage_usec"), 1000
        else:
            cpu, per_ms = self._read("cpuacct", "cpuacct.usage"), 1_000_000
        return Usage(
            cpu_ms=None if cpu is None else round(cpu / per_ms),
            peak_memory_bytes=self._read(
                "memory", "memory.peak" if self._v2 else "memory.max_usage_in_bytes"
            ),
            oom_kills=self._read("memory", "memory.events" if self._v2 else "memory.oom_control", "oom_kill")
            or 0,
            refused_forks=self._read("pids", "pids.events", "max") or 0,
        )

    def _write(self, controller: str, file: str, value: int) -> None:
        if controller in self.folders:
            fd = os.open(f"{self.folders[controller]}/{file}", os.O_WRONLY)
            try:
                os.write(fd, b"%d" % value)
            finally:
                os.close(fd)

    def _read(self, controller: str, file: str, key: str | None = None) -> int | None:
        try:
            with open(f"{self.folders[controller]}/{file}", "rb", buffering=0) as source:
                words = source.read(4096).split()
            return int(words[words.index(key.encode()) + 1 if key else 0])
        except (KeyError, FileNotFoundError, ValueError):
            return None
