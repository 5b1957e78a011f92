"""A pytest plugin for the virtual machine: after each test, it notes what the kernel holds outside any jail."""

import re
from pathlib import Path

samples = {}


def count(path, key):
    return int(re.search(rf"(?m)^{key}:? +(\d+)", Path(path).read_text())[1])


def sample():
    Path("/proc/sys/vm/drop_caches").write_text("3")
    programs = [path for path in Path("/proc").glob("[0-9]*") if (path / "exe").exists()]
    return {
        "mounts": len(Path("/proc/self/mountinfo").read_text().splitlines()),
        "processes": len(programs),
        "cgroups": count("/sys/fs/cgroup/cgroup.stat", "nr_descendants"),
        "dying cgroups": count("/sys/fs/cgroup/cgroup.stat", "nr_dying_descendants"),
        **{
            f"{key} KiB": count("/proc/meminfo", key)
            for key in ("Shmem", "SUnreclaim", "Percpu", "KernelStack")
        },
    }


def pytest_sessionstart(session):
    """Gives `debian_store` the root that was built beforehand."""
    (session.config._tmp_path_factory.getbasetemp() / "machines").symlink_to("/opt/machines")
    samples["at the start"] = sample()


def pytest_runtest_logfinish(nodeid):
    samples[nodeid.rpartition("::")[2][:50]] = sample()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("held outside the jails, after each test")
    terminalreporter.line(" | ".join(samples["at the start"]))
    for name, counts in samples.items():
        terminalreporter.line("".join(f"{value:>8}" for value in counts.values()) + f"  {name}")
