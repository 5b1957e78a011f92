"""What programs in a jail can learn of their limits, and the limit on CPUs."""

import os

import pytest

from sandbox import cgroups, cores
from tests.driver import agents

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
MEMORY = 320 << 20
LIMITS = '[limits]\nmemory = "320MiB"\ncpus = 1\n'
# As the JVM does it: the mount whose root is this process's cgroup holds the limit.
LOOK = """
import os
own = {c: line.split(":")[2].strip() for line in open("/proc/self/cgroup") for c in line.split(":")[1].split(",")}
for row in map(str.split, open("/proc/self/mountinfo")):
    if row[-3] == "cgroup2" or (row[-3] == "cgroup" and "memory" in row[-1].split(",")):
        v1 = row[-3] == "cgroup"
        assert row[3] == own["memory" if v1 else ""]
        limit = row[4] + ("/memory.limit_in_bytes" if v1 else "/memory.max")
        assert not os.access(limit, os.W_OK) and not next(os.walk(row[4]))[1]
        print(int(open(limit).read()))
print(int(open("/proc/meminfo").read().split()[1]) << 10, os.cpu_count(), len(os.sched_getaffinity(0)))
"""


def looks(runner, settings=LIMITS):
    task = f'[[checks]]\nrun = "python3 look.py | grep -qx {MEMORY}"'
    bench = runner.bench(settings + agents(a="python3 look.py; nproc"), task, {"tasks/t/files/look.py": LOOK})
    stderr = runner("episode", bench, "--attempts", 1).stderr
    return runner.json("runs")[-1], stderr


def test_the_agent_and_the_checks_see_their_limits(runner):
    run, _ = looks(runner)
    assert (run["answer"], run["outcome"]) == (f"{MEMORY}\n{MEMORY} 1 1\n1\n", "pass")


@two_cores
def test_an_ordinary_user_sees_them_too_and_is_told_that_cpus_is_not_enforced(ordinary):
    run, stderr = looks(ordinary)
    assert (run["answer"], run["outcome"]) == (f"{MEMORY}\n{MEMORY} 1 1\n1\n", "pass")
    assert "cpus_unenforced" in run["flags"] and "can't enforce the cpus limit" in stderr
    run, stderr = looks(ordinary, LIMITS.replace("cpus = 1\n", ""))
    assert (run["outcome"], run["flags"]) == ("pass", []) and "cpus" not in stderr


@pytest.mark.slow
def test_node_finds_the_memory_limit(runner):
    run = runner.attempt("node -p 'process.constrainedMemory()'", limits='memory = "320MiB"')
    assert run["answer"] == f"{MEMORY}\n"


@two_cores
@pytest.mark.skipif(not cgroups.can_limit_cpus(1), reason="no cpu cgroup is delegated")
def test_a_program_that_leaves_its_core_gets_no_more_time(runner):
    every = ",".join(map(str, os.sched_getaffinity(0)))
    burn = f"taskset -c {every} timeout 1.5 sh -c 'while :; do :; done'"
    run = runner.attempt(
        f"cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/*quota_us; {burn} & {burn}; wait", limits="cpus = 1"
    )
    assert run["answer"].split()[0] == "100000" and run["flags"] == []
    assert 100 < run["cpu_ms"] < run["wall_ms"] + 250


@two_cores
def test_jails_at_the_same_time_get_different_cores(runner):
    bench = runner.bench(LIMITS + agents(a="grep Cpus_allowed_list /proc/self/status; sleep 1"))
    first, second = runner.json("episode", bench, "--attempts", 2, "--jobs", 2)["runs"]
    assert first["answer"] != second["answer"]


def test_a_limit_above_the_hosts_cores_gives_them_all_and_one_job(runner):
    with cores.claimed(4096) as given:
        assert set(given) == os.sched_getaffinity(0)
    assert runner.attempt("nproc", limits="cpus = 4096")["answer"] == f"{len(given)}\n"
    assert runner.records("episode")[0]["jobs"] == 1
