"""What a host has to spare, within the cgroups that the runner is in."""

import os

import pytest

from sandbox import capacity, cgroups
from tests.driver import agents, write


@pytest.mark.root
@pytest.mark.skipif(cgroups.parents().v2, reason="makes a cgroup of v1")
def test_the_default_jobs_are_within_a_quota_on_cpu(runner):
    (small := cgroups.parents().folders["cpu"] / f"one-core-{os.getpid()}").mkdir()
    try:
        (small / "cpu.cfs_quota_us").write_text((small / "cpu.cfs_period_us").read_text())
        runner.program = ["sh", "-c", f'echo $$ >{small}/tasks; exec "$@"', "sh", *runner.program]
        assert runner.json("episode", runner.bench(agents(a="true")), "--dry-run")["jobs"] == 1
    finally:
        small.rmdir()


def test_a_throttled_runner_has_no_idle_cores(tmp_path, monkeypatch):
    write(tmp_path, {"own/cpu.max": "max 100000", "cpu.max": "250000 100000", "cpu.stat": "nr_throttled 4"})
    ticks = iter((n, n) for n in range(0, 400, 100))
    monkeypatch.setattr(capacity, "_enclosing", lambda _: (tmp_path / "own", tmp_path))
    monkeypatch.setattr(capacity, "_ticks", lambda: next(ticks))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    idleness = capacity.IdleMeter()
    assert (capacity.cores(), idleness.share()) == (2, 1)
    write(tmp_path, {"cpu.stat": "nr_throttled 5"})
    assert (idleness.share(), idleness.share()) == (0, 1)
