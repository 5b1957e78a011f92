"""A check that gives the same work two verdicts. Whether the task or the work is flaky, the solution decides.

A coin is tossed so often here that a test fails by chance less than once in ten thousand times.
"""

import json

import pytest

from tests.driver import agents, check, put, write

COIN = "test $(od -An -N1 -tu1 /dev/urandom) -lt 128"
TAP = f"echo 1..2; echo ok 1 - steady; {COIN} || printf 'not '; echo ok 2 - by chance"
SOLVED = {"tasks/t/solution/done": "", "tasks/t/hidden/note": ""}
SOUND = {"tasks/sound/prompt.md": "Do it.", "tasks/sound/task.toml": check("test -f done", "command")}
SAY_WHY = ("--reason", "why", "--author", "me")


@pytest.mark.slow
def test_a_flaky_task_leaves_the_rates_of_every_arm(runner):
    settings = agents(a="touch done", b="true")
    bench = runner.bench(settings, check(TAP), SOLVED | SOUND)
    for _ in range(4):  # the solution can pass or fail so often in a row that the task looks steady or broken
        ran = runner.json("episode", bench, "--attempts", 10)
        if ran["flaky_tasks"]:
            break
    report = runner.json("report", ran["episode"])
    assert [(each["task"], each["tests"]) for each in report["flaky_tasks"]] == [("t", ["by chance"])]
    assert [(arm["passes"], arm["scored"], arm["original"]["scored"]) for arm in report["arms"]] == [
        (10, 10, 10),
        (0, 10, 10),
    ]
    assert all(
        not run["scored"] and "task_flaky" in run["flags"] for run in ran["runs"] if run["task"] == "t"
    )
    assert runner.json("episodes")[-1]["status"] == "finished"
    assert "by chance" in runner("report", ran["episode"]).stdout
    assert runner.json("report", "bench@1")["flaky_tasks"] == report["flaky_tasks"]
    assert runner.json("leaderboard", "bench")["tasks"] == 1

    started = len(runner.records("started"))
    again = runner.json("episode", bench, "--attempts", 10, "--reuse")
    assert len(runner.records("started")) == started and again["flaky_tasks"] == report["flaky_tasks"]
    assert {run["task"] for run in again["runs"]} == {"sound"}

    runner("export", "site")
    assert runner.json("audit", "site")["ok"]
    page = json.loads((runner.folder / f"site/episodes/{ran['episode']}/report.json").read_text())
    assert [(each["task"], each["tests"]) for each in page["flaky_tasks"]] == [("t", [])]


def test_flaky_work_fails_and_gets_no_task_dropped(runner):
    files = {"tasks/t/solution/answer.sh": "true"}
    bench = runner.bench(agents(a=put("answer.sh", COIN)), check("sh answer.sh", "command"), files)
    ran = runner.json("episode", bench, "--attempts", 32)
    flaky = [run for run in ran["runs"] if "flaky" in run["flags"]]
    assert flaky and {run["outcome"] for run in flaky} == {"fail"} and "is flaky" in flaky[0]["why"]
    assert ran["flaky_tasks"] == [] and all(run["scored"] for run in ran["runs"])


def test_with_no_solution_the_work_is_flaky(runner):
    ran = runner.json("episode", runner.bench(agents(a="true"), check(COIN, "command")), "--attempts", 32)
    assert {(run["outcome"], run["scored"]) for run in ran["runs"] if run["flags"]} == {("fail", True)}
    assert ran["flaky_tasks"] == []


@pytest.mark.slow
def test_a_regrade_finds_a_flaky_task_and_another_brings_it_back(runner):
    bench = runner.bench(agents(a="touch done"), check("test -f done", "command"), SOLVED)
    episode = runner.json("episode", bench, "--attempts", 15)["episode"]
    write(bench, {"tasks/t/task.toml": check(TAP)})
    for _ in range(4):
        runner("regrade", episode, bench, *SAY_WHY)
        if (report := runner.json("report", episode))["flaky_tasks"]:
            break
    assert report["flaky_tasks"] and report["arms"][0]["scored"] == 0
    runner("regrade", episode, bench, *SAY_WHY)
    assert runner.json("report", episode)["flaky_tasks"] == report["flaky_tasks"]
    write(bench, {"tasks/t/task.toml": check("test -e done", "command")})
    runner("regrade", episode, bench, *SAY_WHY)
    report = runner.json("report", episode)
    assert (report["flaky_tasks"], report["arms"][0]["passes"]) == ([], 15)
