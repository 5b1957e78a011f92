import os
import pty
from collections import Counter

import pytest

from tests.driver import agents


def test_a_terminal_gets_a_bar_with_the_time_left(runner):
    ours, theirs = pty.openpty()
    runner.env["TERM"] = "xterm"
    with runner.start("episode", runner.bench(agents(a="sleep 0.2")), stderr=theirs) as process:
        assert "100%" in process.communicate()[0]
    drawn = os.read(ours, 1 << 16).decode()
    assert "━" in drawn and "left" in drawn


@pytest.mark.slow
def test_the_demo_shows_every_kind_of_ending(runner):
    outcomes = Counter(run["outcome"] for run in runner.json("demo")["runs"])
    assert outcomes.keys() >= {"pass", "fail", "error", "timeout"}


def test_init_writes_a_benchmark_that_runs(runner):
    runner("init", "my bench")
    assert [run["outcome"] for run in runner.json("episode", "my bench")["runs"]] == ["pass"] * 3
    runner("validate", "my bench")


@pytest.mark.parametrize(
    "call",
    [
        "show nope",
        "episode",
        "episode nowhere",
        "runs --episode 12",
        "diff a b",
        "episode x --jobs 0",
        "frezee",
        "verify --head x",
    ],
)
def test_a_wrong_call_exits_2_with_an_error_line(runner, call):
    assert runner.error(*call.split()).startswith("error: ")
