import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest

from episodes.store.ledger.verify import verify
from tests.driver import agents, processes_with, wait_for


def assert_scored_once(runner, planned):
    runs = runner.json("runs", "--unfinished")
    assert Counter(run["attempt"] for run in runs if run["scored"]) == dict.fromkeys(range(1, planned + 1), 1)
    cut = {run["id"] for run in runs if not run["scored"]}
    assert {run["retry_of"] for run in runs} - {None} == cut
    assert all(
        run["ended"] == "interrupted" if run["id"] in cut else run["outcome"] == "pass" for run in runs
    )
    runner("verify")
    return runs


@pytest.mark.slow
def test_a_runner_killed_at_random_moments_loses_and_repeats_nothing(runner):
    chance = random.Random(2)
    bench = runner.bench(agents(a="head -c 9 /dev/urandom >f; sleep 0.01"), '[[checks]]\nrun = "test -s f"')
    call = ["episode", bench, "--attempts", 150]
    for _ in range(20):
        started = len(runner.records("started"))
        with runner.start(*call, "--jobs", 2, start_new_session=True) as process:
            wait_for(lambda: len(runner.records("started")) > started or process.poll() is not None)  # noqa: B023
            time.sleep(chance.random() * 0.06)
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            assert "Traceback" not in process.communicate()[1]
        assert not verify(runner.store).problems
        call = ["episode", "--resume", "latest"]
    runner(*call)
    assert len(assert_scored_once(runner, 150)) > 150
    before = runner.records()
    runner(*call)
    assert runner.records() == before


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["runner", "worker", "both"])
def test_nothing_in_the_jail_survives(runner, victim):
    mark = f"8{os.getpid()}.{len(victim)}{ord(victim[0])}"
    script = f"echo so far; trap '' TERM; setsid sleep {mark[:3]}''{mark[3:]} & wait"
    with runner.start(
        "episode", runner.bench("retries = 0\n" + agents(a=script)), "--attempts", 1
    ) as process:
        wait_for(lambda: processes_with(mark) and list(runner.store.glob("live/*/stdout")))
        assert "already being run" in runner.error("episode", "--resume", "latest")
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            worker = int(children.read())
        for pid in {"runner": [process.pid], "worker": [worker], "both": [worker, process.pid]}[victim]:
            os.kill(pid, signal.SIGKILL)
        process.communicate()
    wait_for(lambda: not processes_with(mark), 5)
    assert runner.json("episodes")[0]["status"] in ("abandoned", "stopped")


def test_stored_work_is_graded_without_running_the_agent_again(runner):
    bench = runner.bench(agents(a="true"), '[[checks]]\nrun = "sleep 1"')
    with runner.start("episode", bench, "--attempts", 1) as process:
        wait_for(lambda: runner.records("executed"))
        process.kill()
    assert not runner.records("graded")
    runner("episode", "--resume", "latest")
    assert len(assert_scored_once(runner, 1)) == 1


def test_ctrl_c_publishes_what_was_printed_and_says_how_to_resume(runner):
    with runner.start("episode", runner.bench(agents(a="echo so far; sleep 60")), "--attempts", 1) as process:
        wait_for(lambda: list(runner.store.glob("live/*/stdout")))
        process.send_signal(signal.SIGINT)
        assert "episode --resume" in process.communicate()[1] and process.returncode == 130
    [run] = runner.json("runs")
    assert (run["ended"], run["scored"], run["answer"], run["wall_ms"]) == (
        "interrupted",
        False,
        "so far\n",
        None,
    )


@pytest.mark.slow
def test_output_survives_a_kill_during_the_snapshot(runner):
    bench = runner.bench(agents(a="seq 20000 | split -l 1 -a 4; echo all written"))
    with runner.start("episode", bench, "--attempts", 1) as process:
        wait_for(lambda: len(list(runner.store.glob("tmp/*"))) > 10)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert [run["answer"] for run in runner.json("runs")] == ["all written\n"]


@pytest.mark.slow
def test_two_runners_share_a_store(runner):
    bench = runner.bench(agents(a="true"))
    for process in [runner.start("episode", bench, "--attempts", 20) for _ in range(2)]:
        assert process.communicate() and process.returncode == 0
    assert (len(runner.json("runs")), len(runner.json("versions"))) == (40, 1)
    runner("verify")


@pytest.mark.root
@pytest.mark.parametrize("kilobytes", [300, 452, 700])
def test_a_full_disk_stops_the_episode_resumably(runner, kilobytes):
    runner.store.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "none", runner.store], check=True)
    try:
        bench = runner.bench(agents(a="head -c 9000 /dev/urandom | tee f"))
        assert "No space left" in runner.error("episode", bench, "--attempts", 40, code=3)
        runner("verify")
        runner("runs")
        subprocess.run(["mount", "-o", "remount,size=50m", runner.store], check=True)
        runner("episode", "--resume", "latest")
        assert_scored_once(runner, 40)
    finally:
        subprocess.run(["umount", "--lazy", runner.store], check=True)
