"""Makes a jail's limits visible where programs look for them: /sys/fs/cgroup, /proc/meminfo, the CPU list.

Runtimes find a cgroup through /proc/self/mountinfo, which can't be imitated. So a real one is always mounted: the
jail's own where it has one, and otherwise the runner's, wholly covered by plain files that state the limits.
"""

import functools
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sandbox import cgroups, mount_namespace
from sandbox.config import Limits, Mount

_CGROUP = "sys/fs/cgroup"
_CPU = "sys/devices/system/cpu"
_V1 = ("cpu", "cpuacct", "cpuset", "memory")  # without any one of these, the JVM ignores them all
_KEPT_IN_MEMINFO = ("Hugepagesize", "VmallocTotal")


def mounts(limits: Limits, cores: tuple[int, ...], own: Mapping[str, str]) -> list[Mount]:
    """Returns the read-only mounts that show a jail its limits. `own` has its cgroup for each controller."""
    files = _write_limit_files(limits.memory_bytes, cores)
    shown = [Mount(files / "sys", "/sys"), Mount(files / "meminfo", "/proc/meminfo")]
    for place, (controllers, runners) in _hierarchies().items():
        if jails := next((own[name] for name in controllers if name in own), None):
            shown.append(Mount(Path(jails), f"/{place}", optional=True))
        else:
            # On v2 a jail may have a cgroup that has no memory controller.
            covered = Path(own["cpuacct"]) if place == _CGROUP and own else runners
            shown += [Mount(covered, f"/{place}", optional=True), Mount(files / place, f"/{place}")]
    return shown


@functools.cache
def _hierarchies() -> dict[str, tuple[list[str], Path]]:
    """Returns each hierarchy's controllers and the runner's cgroup in it, by its path in the jail."""
    runners = cgroups.own_folders()
    if "memory" not in runners:
        return {_CGROUP: (["memory"], runners[""])} if "" in runners else {}
    together: dict[Path, list[str]] = {}
    for name in _V1:
        if name in runners:
            together.setdefault(runners[name], []).append(name)
    return {f"{_CGROUP}/{','.join(names)}": (names, folder) for folder, names in together.items()}


@functools.cache
def _limits_tmpfs() -> Path:
    (folder := mount_namespace.WORKER_DIR / "limits").mkdir()
    mount_namespace.mount("none", folder, "tmpfs", mount_namespace.NOSUID | mount_namespace.NODEV, "mode=755")
    return folder


@functools.cache
def _write_limit_files(memory_bytes: int, cores: tuple[int, ...]) -> Path:
    """Writes the plain files that state these limits, and returns their folder."""
    (folder := Path(tempfile.mkdtemp(dir=_limits_tmpfs()))).chmod(0o755)
    files = {"meminfo": _meminfo(memory_bytes)} | _cgroup_files(memory_bytes, cores) | _cpu_files(cores)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    for place, (controllers, _) in _hierarchies().items():
        for name in controllers if len(controllers) > 1 else ():
            (folder / _CGROUP / name).symlink_to(os.path.basename(place))
    return folder


def _cgroup_files(memory_bytes: int, cores: tuple[int, ...]) -> dict[str, object]:
    period = cgroups.CPU_PERIOD_US
    quota, usable = len(cores) * period, _cpu_list(cores or tuple(sorted(os.sched_getaffinity(0))))
    if _CGROUP in _hierarchies() or not _hierarchies():
        v2: dict[str, object] = {
            "cgroup.controllers": "cpuset cpu memory",
            "cpu.max": f"{quota or 'max'} {period}",
            "cpu.weight": 100,
            "cpuset.cpus.effective": usable,
            "memory.current": 0,
            "memory.high": "max",
            "memory.max": memory_bytes,
            "memory.swap.max": 0,
        }
        return {f"{_CGROUP}/{name}": value for name, value in v2.items()}
    v1: dict[str, dict[str, object]] = {
        "cpu": {"cfs_period_us": period, "cfs_quota_us": quota or -1, "shares": 1024},
        "cpuacct": {"usage": 0},
        "cpuset": {"cpus": usable, "effective_cpus": usable},
        "memory": {
            "limit_in_bytes": memory_bytes,
            "memsw.limit_in_bytes": memory_bytes,
            "soft_limit_in_bytes": memory_bytes,
            "stat": f"hierarchical_memory_limit {memory_bytes}",
            "usage_in_bytes": 0,
            "use_hierarchy": 1,
        },
    }
    return {
        f"{place}/{controller}.{name}": value
        for place, (controllers, _) in _hierarchies().items()
        for controller in controllers
        for name, value in v1[controller].items()
    }


def _cpu_files(cores: tuple[int, ...]) -> dict[str, object]:
    """Lists only the jail's cores as online. All stay possible, as programs size tables by the highest number."""
    if not cores:
        return {}
    every = range(max(os.sysconf("SC_NPROCESSORS_CONF"), cores[-1] + 1))
    files: dict[str, object] = {f"{_CPU}/cpu{core}/online": int(core in cores) for core in every}
    return files | {
        f"{_CPU}/online": _cpu_list(cores),
        f"{_CPU}/possible": f"0-{every[-1]}",
        f"{_CPU}/present": f"0-{every[-1]}",
    }


def _cpu_list(cores: tuple[int, ...]) -> str:
    return ",".join(map(str, cores))


def _meminfo(memory_bytes: int) -> str:
    """Returns the host's /proc/meminfo as an idle machine of this size would have it."""
    rows = [line.replace(":", " ").split() for line in Path("/proc/meminfo").read_text().splitlines()]
    hosts = {name: int(value) for name, value, *_ in rows}
    total = min(memory_bytes >> 10, hosts["MemTotal"])
    values = dict.fromkeys(("MemTotal", "MemFree", "MemAvailable", "CommitLimit"), total)
    values |= {name: hosts[name] for name in _KEPT_IN_MEMINFO if name in hosts}
    return "\n".join(
        " ".join([f"{name + ':':<15} {values.get(name, 0):>8}", *unit]) for name, _, *unit in rows
    )
