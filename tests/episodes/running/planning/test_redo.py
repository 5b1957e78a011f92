"""Voided runs that are attempted again."""

import urllib.request

import pytest

from tests.driver import Runner, agents, check, write
from tests.models import MESSAGE, client_bench, plain_server

REDO = ("episode", "--resume", "latest", "--redo-voided")


def void(runner, run):
    runner("correct", run["id"], "--void", "--reason", "The host was swapping")


def progress(runner):
    [state] = runner.json("episodes")
    return state["status"], state["filled"]


@pytest.mark.slow
def test_each_place_counts_once_however_the_new_attempts_go(runner):
    def respond(number):  # the first two attempts fail their check
        return 200, MESSAGE | {"content": [{"type": "text", "text": "good" if number > 2 else "bad"}]}

    settings = '[prices.m]\ninput = 1000\noutput = 10000\n[[red_lines]]\nmetric = "tokens"\nat_most = 999\n'
    with plain_server(respond) as (url, _):
        code = "open('reply', 'w').write(ask()[1])"
        bench = client_bench(runner, url, code, settings=settings, task=check("grep good reply", "command"))
        first = runner.json("episode", bench, "--jobs", 1)["runs"]
        void(runner, first[0])
        void(runner, first[1])
        assert len(runner.json("episode", "--resume", "latest")["runs"]) == 3
        assert runner.json(*REDO, "--dry-run")["attempts"] == 2 and progress(runner) == ("finished", 3)

        assert runner.json(*REDO, "--max-cost", 0.59)["ending"] == "max_cost"
        assert progress(runner) == ("stopped", 1) and not runner.json("gate", "latest", code=1)["ok"]
        assert "can't both be scored" in runner.error(
            "correct", first[1]["id"], "--reinstate", "--reason", "No"
        )
        runs = runner.json("episode", "--resume", "latest")["runs"]

    assert [run["ended"] for run in runs[3:]] == ["interrupted", "exited", "exited"]
    assert [run["retry_of"] for run in runs[3:]] == [first[0]["id"], runs[3]["id"], first[1]["id"]]
    assert progress(runner) == ("finished", 3) and runner.json("gate", "latest")["ok"]
    report = runner.json("report", "latest")
    assert any("went to a new attempt: 2" in warning for warning in report["warnings"])
    with runner.serving("view") as url:
        page = urllib.request.urlopen(f"{url}episodes/latest").read().decode()
        assert "Originally 33%, 1 of 3" in page and "3 of 3 attempts" in page

    (runner.folder / "elsewhere").mkdir()
    elsewhere = Runner(runner.folder / "elsewhere")
    runner("bundle", "latest", runner.folder / "bundle")
    elsewhere("import", "bundle", runner.folder / "bundle")
    for [arm] in (report["arms"], elsewhere.json("report", "latest")["arms"]):
        assert (arm["passes"], arm["scored"], arm["voided"], arm["unscored"]) == (3, 3, 2, 1)
        assert (arm["original"]["passes"], arm["original"]["scored"]) == (1, 3)
    runner("verify")


@pytest.mark.slow
def test_a_new_attempt_can_be_voided_in_its_turn(runner):
    runs = [runner.attempt("true")]
    assert "0 voided runs" in runner(*REDO).stderr
    for _ in range(2):
        void(runner, runs[-1])
        runs = runner.json(*REDO)["runs"]
    assert [run["scored"] for run in runs] == [False, False, True] and progress(runner) == ("finished", 1)
    assert runner.json("report", "latest")["arms"][0]["original"]["scored"] == 1


def test_the_closing_table_counts_voided_runs_apart(runner):
    void(runner, runner.attempt("true"))
    heading, row = runner(*REDO).stdout.strip().splitlines()[:2]
    assert (heading.split()[-2:], row.split()[-2:]) == (["unscored", "voided"], ["0", "1"])


@pytest.mark.slow
def test_a_regraded_episode_is_refused_until_its_own_checks_are_back(runner):
    bench = runner.bench(agents(a="true"))
    assert "goes with --resume" in runner.error("episode", bench, "--redo-voided")
    void(runner, runner.json("episode", bench, "--attempts", 2)["runs"][0])
    write(bench, {"tasks/t/task.toml": check("false", "command")})
    runner("regrade", "latest", bench, "--reason", "Stricter")
    assert "was regraded" in runner.error(*REDO)
    runner("regrade", "latest", "bench@1", "--reason", "Back")
    assert [run["outcome"] for run in runner.json(*REDO)["runs"] if run["scored"]] == ["pass", "pass"]
