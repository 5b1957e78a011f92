"""Creates a cgroup (v1 or v2) for each jail, to limit and measure its memory, CPU and processes."""

import contextlib
import errno
import functools
import itertools
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sandbox import systemd
from sandbox.config import Limits

CPU_PERIOD_US = 100_000
_numbers = itertools.count()


@dataclass(frozen=True)
class Parents:
    """Where this process may make cgroups, for each of `memory`, `pids`, `cpuacct` and `cpu`."""

    folders: dict[str, Path] = field(default_factory=dict)
    v2: bool = False


@dataclass(frozen=True)
class Usage:
    cpu_ms: int | None
    peak_memory_bytes: int | None
    oom_kills: int
    refused_forks: int


def own_folders() -> dict[str, Path]:
    """Returns this process's cgroup in each hierarchy, by controller. The key for v2 is the empty string."""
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
    return folders


@functools.cache
def parents() -> Parents:
    """Finds where this process may make cgroups.

    Call it before forking workers: on v2 it may move this process, also to a new scope of systemd's.
    """
    own = {name: folder for name, folder in own_folders().items() if os.access(folder, os.W_OK)}
    found = Parents({name: own[name] for name in ("memory", "pids", "cpuacct", "cpu") if name in own})
    if "cpu" in own and not (own["cpu"] / "cpu.cfs_quota_us").exists():  # a kernel built without quotas
        del found.folders["cpu"]
    if "memory" not in own_folders() and "" in own_folders():
        found = _v2_parents()
        if "memory" not in found.folders and systemd.is_running() and systemd.enter_scope(own_folders()[""]):
            found = _v2_parents()
    for folder in set(found.folders.values()):
        _remove_stale(folder)
    return found


def _v2_parents() -> Parents:
    own = own_folders()[""]
    if own.name == "coldbench.runner":  # started by a runner that has moved already
        own = own.parent
    if not os.access(own, os.W_OK) or (systemd.is_running() and not systemd.is_delegated(own)):
        return Parents()
    kind = own / "cgroup.type"  # the root has none
    if kind.exists() and kind.read_text().strip() != "domain":  # threaded: no process can join a new child
        return Parents()
    wanted = {"memory", "pids", "cpu"} & set((own / "cgroup.controllers").read_text().split())
    control = own / "cgroup.subtree_control"
    # v2 delegates controllers only from a cgroup with no process in it. Move out, unless others share it.
    is_alone = (own / "cgroup.procs").read_text().split() == [str(os.getpid())]
    if wanted - set(control.read_text().split()) and is_alone:
        with contextlib.suppress(OSError):
            (own / "coldbench.runner").mkdir(exist_ok=True)
            (own / "coldbench.runner/cgroup.procs").write_text("0")
            for name in sorted(wanted, reverse=True):  # `cpu` is last, as a real-time process can block it
                control.write_text(f"+{name}")
    return Parents(dict.fromkeys(["cpuacct", *wanted & set(control.read_text().split())], own), v2=True)


@functools.cache
def _prefix() -> str:
    return f"coldbench-{os.stat('/proc/self/ns/pid').st_ino}"


def _remove_stale(parent: Path) -> None:
    """Removes the empty cgroups that killed workers left behind."""
    for folder in parent.glob(f"{_prefix()}-*"):
        if not Path("/proc", folder.name.split("-")[2]).exists():
            with contextlib.suppress(OSError):
                folder.rmdir()


def can_limit_cpus(cpus: int | None) -> bool:
    """Says whether a quota can hold a jail to this many cores, if it needs one."""
    return not cpus or "cpu" in parents().folders or cpus >= os.sysconf("SC_NPROCESSORS_ONLN")


@functools.cache
def _runners_cgroup() -> Path:
    return own_folders()[""]


class Cgroup:
    def __init__(self) -> None:
        self._v2 = parents().v2
        name = f"{_prefix()}-{os.getpid()}-{next(_numbers)}"
        self.folders = {controller: f"{parent}/{name}" for controller, parent in parents().folders.items()}
        # A `cpu` cgroup changes how the host shares its time, so only a jail with a limit on CPUs gets one.
        self._for_cpu = self.folders.pop("cpu", None)
        self._joins_late = False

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
        if limits.cpus and "cpu" in self.folders:
            self._limit_cpus(limits.cpus)

    def _limit_cpus(self, cpus: int) -> None:
        if self._v2:
            self._write("cpu", "cpu.max", f"{cpus * CPU_PERIOD_US} {CPU_PERIOD_US}")
            return
        self._write("cpu", "cpu.cfs_period_us", CPU_PERIOD_US)
        try:
            self._write("cpu", "cpu.cfs_quota_us", cpus * CPU_PERIOD_US)
        except OSError as error:
            if error.errno != errno.EINVAL:  # EINVAL means that the runner's own quota is lower
                raise

    def add_cpu(self) -> None:
        """Adds the `cpu` controller, where the host has it. Call it before `limit` and `move_init_in`."""
        if self._for_cpu:
            self._joins_late = self._for_cpu not in self.folders.values()
            self.folders["cpu"] = self._for_cpu
            if self._joins_late:
                os.mkdir(self._for_cpu)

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
        """On v1, opens the `tasks` files through which the jail's init joins the cgroup, by writing `0`.

        A thread that moves itself avoids a kernel wait of many milliseconds.
        """
        return [] if self._v2 else [os.open(f"{f}/tasks", os.O_WRONLY) for f in set(self.folders.values())]

    def join(self) -> None:
        """Moves this process, which must be single-threaded, into the cgroup."""
        for controller in self.folders:
            self._write(controller, "cgroup.procs" if self._v2 else "tasks", 0)

    def move_init_in(self, pid: int) -> None:
        """Moves init into the cgroups that it didn't join by itself.

        On v2 the worker does all of it, as older kernels judge the move by the writer's rights.
        """
        if self._v2:
            self._write("cpuacct", "cgroup.procs", pid)
        elif self._joins_late:
            self._write("cpu", "tasks", pid)

    def move_nsjail_in(self, nsjail: int) -> bool:
        """On v2, moves nsjail in, to make this cgroup the root of its namespace. Returns whether it did.

        Node looks for its limit at /sys/fs/cgroup plus the path in /proc/self/cgroup, which must then be `/`.
        """
        if self._v2:
            self._write("cpuacct", "cgroup.procs", nsjail)
        return self._v2

    def move_nsjail_out(self, nsjail: int) -> None:
        """Undoes `move_nsjail_in`. Call it before `limit`, or an agent could get nsjail killed for memory."""
        (_runners_cgroup() / "cgroup.procs").write_text(str(nsjail))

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

    def _write(self, controller: str, file: str, value: int | str) -> None:
        if controller in self.folders:
            fd = os.open(f"{self.folders[controller]}/{file}", os.O_WRONLY)
            try:
                os.write(fd, str(value).encode())
            finally:
                os.close(fd)

    def _read(self, controller: str, file: str, key: str | None = None) -> int | None:
        try:
            with open(f"{self.folders[controller]}/{file}", "rb", buffering=0) as source:
                words = source.read(4096).split()
            return int(words[words.index(key.encode()) + 1 if key else 0])
        except (KeyError, FileNotFoundError, ValueError):
            return None
