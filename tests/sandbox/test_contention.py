"""What a jail loses to a crowded host, and what is done about it."""

import os

import pytest

from episodes.running.scheduling.concurrency import ceiling
from sandbox import cgroups
from sandbox.config import Limits
from sandbox.contention import Contention
from tests.driver import agents, write

BURN = "python3 -c 'import time\nwhile time.process_time() < 0.8: pass'"


@pytest.mark.parametrize(
    ("threads", "share", "state", "cpus", "limit_s", "flags"),
    [
        (1, 1, "R", None, 10, ()),
        (8, 0.25, "R", None, 10, ()),  # it has two cores, and crowds itself
        (1, 0.25, "S", None, 10, ()),
        (1, 0.95, "R", None, 10, ()),
        (1, 0.5, "R", None, 15, ("cpu_starved",)),
        (2, 0.5, "R", 2, 15, ("cpu_starved",)),
    ],
)
def test_only_what_others_took_is_made_up(tmp_path, threads, share, state, cpus, limit_s, flags):
    contention = Contention(str(tmp_path), Limits(10_000, 1, 1, 1, 1, cpus))
    for second in range(1, 11):
        counts = f"{round(second * share * 1e9)} {round(second * (1 - share) * 1e9)} 1\n"
        for thread in range(threads):
            write(tmp_path / f"1/task/{thread}", {"schedstat": counts, "stat": f"1 (a) R (b) {state} 0"})
        contention.sample(second * 1000)
    assert (contention.time_limit_ms, contention.shortages(10_000)) == (limit_s * 1000, flags)


@pytest.mark.parametrize(("jails", "ends_in_time"), [(ceiling(1, cores=1), True), (20, False)])
def test_the_largest_crowd_that_the_runner_makes_by_itself_is_made_up_for(tmp_path, jails, ends_in_time):
    contention = Contention(str(tmp_path), Limits(10_000, 1, 1, 1, 1, None))
    needs_s = 9
    for second in range(1, needs_s * jails + 1):
        counts = f"{round(second / jails * 1e9)} {round(second * (1 - 1 / jails) * 1e9)} 1\n"
        write(tmp_path / "1/task/1", {"schedstat": counts, "stat": "1 (a) R 0"})
        contention.sample(second * 1000)
    assert (contention.time_limit_ms > needs_s * jails * 1000) == ends_in_time


@pytest.mark.slow
def test_a_crowded_core_turns_no_pass_into_a_time_out(runner):
    runner.program = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *runner.program]
    bench = runner.bench(f'limits.time = "2.5s"\n{agents(a=BURN)}')
    runs = runner.json("episode", bench, "--attempts", 5, "--jobs", 5)["runs"]
    assert [(run["outcome"], run["flags"]) for run in runs] == [("pass", ["cpu_starved"])] * 5


@pytest.mark.root
@pytest.mark.skipif(cgroups.parents().v2, reason="makes a cgroup of v1")
def test_a_process_that_the_host_killed_for_memory_is_not_the_agents_fault(runner):
    (small := cgroups.parents().folders["memory"] / f"small-host-{os.getpid()}").mkdir()
    try:
        (small / "memory.limit_in_bytes").write_text("300M")
        runner.program = ["sh", "-c", f'echo $$ >{small}/tasks; exec "$@"', "sh", *runner.program]
        hold = "python3 -c 'import time; held = b\"x\" * ({} << 20); time.sleep(0.4)'; true"
        settings = 'retries = 0\nlimits.time = "10s"\n' + agents(
            killed=hold.format(600), tight=hold.format(190)
        )
        runs = runner.json("episode", runner.bench(settings), "--attempts", 1, "--jobs", 1, code=3)["runs"]
    finally:
        small.rmdir()
    killed, tight = sorted(runs, key=lambda run: run["agent"])
    assert not killed["scored"] and "the host ran out of memory" in killed["fault"]
    assert (tight["outcome"], tight["flags"]) == ("pass", ["memory_starved"])
