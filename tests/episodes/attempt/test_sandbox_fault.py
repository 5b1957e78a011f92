"""A fault of the host is never scored against an agent. Here the host kills the attempt's nsjail."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.driver import agents, wait_for

WORKS = "echo so far; sleep 3; touch done"
CHECK = '[[checks]]\nrun = "test -f done"'


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def episode_whose_first_jail_is_killed(runner, retries, number=signal.SIGKILL):
    """Returns the exit code and the JSON of the episode."""
    bench = runner.bench(f"retries = {retries}\n" + agents(a=WORKS), CHECK)
    with runner.start("episode", bench, "--attempts", 1, "--jobs", 1, "--json") as process:
        wait_for(lambda: list(runner.store.glob("live/*/stdout")))
        # The worker also keeps a spare nsjail, which has no child yet.
        [nsjail] = [pid for worker in children(process.pid) for pid in children(worker) if children(pid)]
        assert Path(f"/proc/{nsjail}/cmdline").read_bytes().startswith(b"nsjail\0")
        os.kill(nsjail, number)
        stdout, _ = process.communicate(timeout=60)
    return process.returncode, json.loads(stdout)


def test_the_attempt_is_published_unscored_then_retried_and_linked(runner):
    code, result = episode_whose_first_jail_is_killed(runner, retries=1)
    failed, retry = result["runs"]
    assert code == 0
    assert (failed["ended"], failed["outcome"], failed["scored"]) == ("sandbox_fault", "error", False)
    assert (failed["answer"], failed["checks"], failed["wall_ms"]) == ("so far\n", [], None)
    assert "killed by signal 9" in failed["fault"]
    assert (retry["retry_of"], retry["outcome"], retry["scored"]) == (failed["id"], "pass", True)
    assert (retry["attempt"], retry["input_hash"]) == (failed["attempt"], failed["input_hash"])
    [arm] = runner.json("report", "latest")["arms"]
    assert (arm["passes"], arm["scored"]) == (1, 1)
    assert runner.json("verify")["ok"]


def test_with_no_retry_left_the_episode_exits_3_and_can_be_resumed(runner):
    code, _ = episode_whose_first_jail_is_killed(runner, retries=0)
    [failed] = runner.json("runs")
    assert (code, failed["ended"], failed["scored"]) == (3, "sandbox_fault", False)
    retry = runner.json("episode", "--resume", "latest")["runs"][-1]
    assert (retry["retry_of"], retry["outcome"]) == (failed["id"], "pass")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_any_signal_that_ends_nsjail_is_the_hosts_fault(runner, number):
    _, result = episode_whose_first_jail_is_killed(runner, retries=0, number=number)
    [run] = result["runs"]
    assert (run["ended"], run["scored"]) == ("sandbox_fault", False) and f"signal {int(number)}" in run[
        "fault"
    ]


def test_a_check_whose_nsjail_is_ended_gives_no_verdict_until_it_is_run_again(runner):
    bench = runner.bench(agents(a="true"), '[[checks]]\nrun = "echo begun; sleep 2"')
    with runner.start("episode", bench, "--attempts", 1, "--jobs", 1) as process:
        wait_for(lambda: runner.records("executed") and list(runner.store.glob("tmp/*")))
        [nsjail] = [pid for worker in children(process.pid) for pid in children(worker) if children(pid)]
        os.kill(nsjail, signal.SIGTERM)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, runner.records("graded")) == (3, []) and "signal 15" in stderr
    assert [run["outcome"] for run in runner.json("episode", "--resume", "latest")["runs"]] == ["pass"]


def test_an_agent_that_ends_as_nsjail_would_is_scored(runner):
    says = "echo '[I][2026] Server stops due to fatal signal (15) caught. Exiting.' | tee /proc/1/fd/2 >&2; exit 143"
    runs = runner.runs(runner.bench(agents(says=says, group="kill -TERM 0", init="kill -TERM 1 $$"), CHECK))
    assert {(run["ended"], run["exit_code"], run["scored"]) for run in runs.values()} == {
        ("exited", 143, True)
    }
