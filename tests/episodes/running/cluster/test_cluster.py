import contextlib
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tests import registries
from tests.driver import PROJECT, Runner, agents, check, wait_for
from tests.machines import lend_the_root
from tests.models import client_bench

ADDRESS = "127.0.0.1:6379"
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "a-token-for-this-test-only",
}
SMALL = [
    "--block",
    "--node-ip-address=127.0.0.1",
    "--num-cpus=1",
    "--object-store-memory=80000000",
    "--disable-usage-stats",
]


@pytest.fixture
def cluster(runner):
    """Two Ray nodes in a network namespace with only loopback. Each has a PID namespace, so one kill ends all of it."""
    with contextlib.ExitStack() as stack:

        def started(command, **popen):
            process = stack.enter_context(subprocess.Popen(command, **popen))
            stack.callback(process.kill)
            return process

        network = started(
            ["unshare", "--net", sys.executable, "-m", "tests.loopback", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert network.stdout.readline() == b"\n"
        inside, scratch = (
            ["nsenter", f"--net=/proc/{network.pid}/ns/net"],
            stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
        )

        def node(name, *role):
            log = runner.folder / f"{name}.log"
            env = (
                os.environ
                | QUIET
                | {"PYTHONPATH": str(PROJECT)}
                | {"RUNNER_STORE": str(runner.folder / name), "RUNNER_HOST": name, "PYTHONUNBUFFERED": "1"}
            )
            ray = [Path(sys.executable).with_name("ray"), "start", *SMALL, *role]
            process = started(
                [*inside, "unshare", "--pid", "--mount-proc", "--kill-child", *ray],
                env=env,
                stdout=stack.enter_context(open(log, "w")),
                stderr=subprocess.STDOUT,
            )
            wait_for(lambda: "--block" in log.read_text() or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            return process

        node("head", "--head", "--include-dashboard=false", f"--temp-dir={scratch}")
        runner.program, runner.env = [*inside, *runner.program], QUIET
        yield node("other", f"--address={ADDRESS}")


def test_every_attempt_is_scored_once_though_the_coordinator_and_a_node_die(runner, cluster):
    script = "echo $B$(cat ~/note) > options; cat seed >f; head -c 9 /dev/urandom >>f; sleep 0.5"
    bench = runner.bench(
        agents(a=script, b=script) + 'env.A = "a"\n[conditions.c]\nenv.B = "b"\nhome = "home"\n',
        '[[checks]]\nrun = "cmp -n 4 f /hidden/seed && grep -x bhome options"',
        {"tasks/t/files/seed": "seed", "tasks/t/hidden/seed": "seed", "home/note": "home"},
    )
    with runner.start("episode", bench, "--attempts", 15, "--cluster", ADDRESS, "--jobs", 2) as process:
        wait_for(lambda: len(runner.records("graded")) >= 8 or process.poll() is not None, 180)
        process.kill()
        assert process.wait() == -9, process.stderr.read()
    first = runner.records("started")
    spread = Counter((run["agent"], run["host"]) for run in first)
    assert all(
        abs(spread[agent, "head"] - spread[agent, "other"]) <= 2 and spread[agent, "other"] for agent in "ab"
    )
    with runner.start("episode", "--resume", "latest", "--cluster", ADDRESS, "--jobs", 2) as process:
        wait_for(
            lambda: (
                sum(run["host"] == "other" for run in runner.records("started")[len(first) :]) >= 3
                or process.poll() is not None
            ),
            180,
        )
        cluster.kill()
        assert "error" not in (stderr := process.communicate(timeout=240)[1]) and process.returncode == 0, (
            stderr
        )
    runs = runner.json("runs", "--unfinished")
    assert Counter((run["agent"], run["attempt"], run["outcome"]) for run in runs if run["scored"]) == {
        (a, n, "pass"): 1 for a in "ab" for n in range(1, 16)
    }
    lost = {run["id"] for run in runs if run["ended"] == "interrupted"}
    assert lost - {run["run"] for run in first} and {run["retry_of"] for run in runs} - {None} == lost
    assert {run["host"] for run in runs} == {"head", "other"} and not list(
        runner.folder.glob("other/**/ledger.jsonl")
    )
    runner("verify")


@contextlib.contextmanager
def provider_that_fails_twice(runner):
    """Yields the address of a scripted provider in the cluster's network."""
    code = """if True:
        from tests.models import MESSAGE, plain_server
        with plain_server(lambda number: (503, {}) if number <= 2 else (200, MESSAGE)) as (url, _):
            input(url + "\\n")
    """
    command = [*runner.program[: runner.program.index(sys.executable) + 1], "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=PROJECT, text=True, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def test_machines_run_on_both_nodes_through_an_outage_of_the_scripted_provider(runner, cluster, debian_store):
    lend_the_root(debian_store, runner.store)
    code = "assert ask()[0] == 200; open('/etc/made', 'w'); os.system('sleep 99 &')"
    with provider_that_fails_twice(runner) as url:
        task = 'machine = true\n[[checks]]\nrun = "test -e /etc/made && pgrep sleep"'
        settings = (bench := client_bench(runner, url, code, task=task)) / "benchmark.toml"
        settings.write_text(settings.read_text().replace('key_env = "TEST_KEY"', ""))
        done = runner("episode", bench, "--attempts", 4, "--cluster", ADDRESS, "--jobs", 1)
    assert "is failing" in done.stderr and "is answering again" in done.stderr
    runs = runner.json("runs")
    assert Counter((run["ended"], run["outcome"]) for run in runs) == {
        ("provider_error", "error"): 2,
        ("exited", "pass"): 4,
    }
    assert {run["host"] for run in runs if run["scored"]} == {"head", "other"}
    shown = runner.json("show", runs[-1]["id"])["machine_changes"]
    assert "/etc/made" in [change["path"] for change in shown] and runner.json("verify")["ok"]


def test_what_a_cut_off_attempt_cost_still_counts_on_resuming(runner, cluster):
    with provider_that_fails_twice(runner) as url:
        prices = "[prices.m]\ninput = 1000\noutput = 10000\n"  # so that one reply costs $0.15
        bench = client_bench(runner, url, "[ask() for _ in 'abc']; os.system('sleep 99')", settings=prices)
        settings = bench / "benchmark.toml"
        settings.write_text(settings.read_text().replace('key_env = "TEST_KEY"', ""))
        pace = ["--cluster", ADDRESS, "--jobs", 1, "--max-cost", 0.1]
        first = runner.json("episode", bench, "--attempts", 1, *pace)
        again = runner.json("episode", "--resume", "latest", *pace)
    assert [(done["ending"], done["cost_usd"]) for done in (first, again)] == [("max_cost", 0.15)] * 2
    [run] = runner.json("runs", "--unfinished")
    assert (run["usage"]["requests"], run["usage"]["input_tokens"]) == (1, None)
    assert "$0.15" in runner("show", run["id"]).stdout and runner.json("verify")["ok"]
    runner("export", "site")
    assert runner.json("audit", "site")["ok"]


def test_a_shelf_reaches_both_nodes_and_their_runs_are_reused(runner, cluster):
    settings = '[shelf]\npip = ["leaf"]\n' + agents(a="pip install -q --target here leaf")
    bench = runner.bench(settings, check("test -d here/leaf-1.0.dist-info", "command"))
    with registries.serving() as server:
        server.add_wheel("leaf", "1.0")
        (outside := Runner(runner.folder)).env = server.env
        outside("freeze", bench)
    pace = ["--cluster", ADDRESS, "--jobs", 1]
    runner("episode", "bench@1", "--attempts", 2, *pace)
    first = runner.json("runs")
    assert {(run["host"], run["outcome"]) for run in first} == {("head", "pass"), ("other", "pass")}
    runner("episode", "bench@1", "--attempts", 3, "--reuse", *pace)
    assert len(runner.records("started")) == 3
    assert set(runner.records("episode")[-1]["reused"]) == {run["id"] for run in first}
    assert runner.json("verify")["ok"]
