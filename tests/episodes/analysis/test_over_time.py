"""A team runs its agent every day, and changes it, a task and a check along the way."""

import json
import re
import urllib.request
from xml.etree import ElementTree

import pytest

from tests.driver import Runner, write

pytestmark = pytest.mark.slow


LETTERS = "abcdefghij"
SETTINGS = """
attempts = 1
[harnesses.own]
kind = "command"
path = "agent"
run = "/harness/solve"
[agents.ours]
harness = "own"
[harnesses.rival]
kind = "command"
run = "case $(cat letter) in [a-c]) touch done;; esac"
[agents.rival]
harness = "rival"
[[red_lines]]
metric = "pass_rate"
task = "a"
at_least = 1
"""


def task(letter, check="test -e done"):
    return {
        f"tasks/{letter}/prompt.md": "Do it.\n",
        f"tasks/{letter}/files/letter": letter,
        f"tasks/{letter}/task.toml": f"[[checks]]\nrun = {json.dumps(check)}\n",
    }


def solves(letters):
    return {"agent/solve": f"#!/bin/sh\ncase $(cat letter) in [{letters}]) touch done;; esac\n"}


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The runner, and each day's episode."""
    runner = Runner(tmp_path_factory.mktemp("week"))
    first = {"benchmark.toml": f'name = "shop"\n{SETTINGS}', **solves("a-i")}
    for letter in LETTERS:
        first |= task(letter, "true" if letter == "j" else "test -e done")
    changes = [
        first,
        {},  # nothing changes
        solves("a"),  # eight tasks break
        solves("a-i"),  # that is undone
        task("k") | solves("a-k"),  # a task is added
        task("j"),  # a check that let anything pass is mended
        solves("b-k"),  # one task breaks
    ]
    return runner, [runner.json("episode", write(runner.folder / "shop", day), "--reuse") for day in changes]


def test_each_day_pays_only_for_what_is_new(week):
    runner, days = week
    paid = [sum(run["episode"] == day["episode"] for run in day["runs"]) for day in days]
    assert paid == [20, 0, 10, 0, 12, 2, 11]
    assert [len(day["runs"]) for day in days] == [20] * 4 + [22] * 3
    assert len(runner.records("started")) == sum(paid)


def test_the_gate_is_right_each_day(week):
    runner, days = week
    good, said = days[0]["episode"], []
    for day in days[1:]:
        gate = json.loads(runner("gate", day["episode"], "--against", good, "--json", code=None).stdout)
        said.append((gate["ok"], *(verdict["verdict"] for verdict in gate["verdicts"])))
        good = day["episode"] if gate["ok"] else good
    assert said == [  # ours, the rival, and the red line
        (True, "held", "held", "held"),
        (False, "missed", "held", "held"),
        (True, "held", "held", "held"),
        (True, "held", "held", "held"),
        (True, "held", "held", "held"),
        (False, "held", "held", "crossed"),
    ]


def test_the_report_says_what_changed_then_the_verdict_then_what_flipped(week):
    runner, days = week
    call = ("report", days[2]["episode"], "--against", days[1]["episode"])
    printed = runner(*call, "--markdown").stdout
    order = ["harness/files/solve", "passes less; -80% on 10 tasks", "Tasks lost"]
    assert [printed.index(text) for text in order] == sorted(printed.index(text) for text in order)
    broken = next(run for run in days[2]["runs"] if (run["agent"], run["task"]) == ("ours", "b"))
    assert f"/runs/{broken['id']})" in printed
    runner("report", "--check", write(runner.folder, {"r.md": printed}) / "r.md")
    runner("report", "--check", write(runner.folder, {"r.md": printed.replace("-80", "-8")}) / "r.md", code=1)
    runner("gate", *call[1:], "--junit", "j.xml", code=1)
    [failure] = ElementTree.parse(runner.folder / "j.xml").iter("failure")
    assert broken["id"] in failure.text and len(failure.text.split()) == 8


def test_tasks_that_are_left_out_are_named_with_the_reason(week):
    runner, days = week
    against = runner.json("report", days[5]["episode"], "--against", days[3]["episode"])["against"]
    assert against["tasks"] == list("abcdefghi")
    assert against["left_out"] == [
        {"task": "j", "reason": "its checks changed"},
        {"task": "k", "reason": "it is not in the earlier episode"},
    ]


def test_the_newest_build_stands_for_an_arm_and_the_rest_are_its_history(week):
    board = week[0].json("leaderboard", "shop")
    ours, rival = board["arms"]
    assert [(a["arm"], a["passes"], a["scored"]) for a in board["arms"]] == [
        ("ours", 10, 11),
        ("rival", 3, 11),
    ]
    assert [(build["passes"], build["tasks"]) for build in ours["history"]] == [(11, 11), (9, 9), (1, 9)]
    assert [point["passes"] for point in ours["trend"]] == [9, 9, 1, 9, 10, 11, 10]
    assert (ours["rank"], rival["rank"], rival["history"]) == (1, 2, [])
    assert rival["task_interval"] == pytest.approx(
        [0.0602, 0.6097], abs=1e-4
    )  # Clopper and Pearson's, for 3 of 11


def test_the_pages_and_the_export_show_it_all(week):
    runner, days = week
    with runner.serving("view") as url:

        def get(path):
            return urllib.request.urlopen(url + path).read().decode()

        assert len(re.findall(r'<circle class="point hollow', get("benchmarks/shop"))) == 2 * 5
        assert "shuffled with the rest" in get(f"episodes/{days[1]['episode']}")
        assert get(f"runs?episode={days[1]['episode']}").count(">reused<") == 20
        arms = [f"{days[0]['episode']}:{arm}" for arm in ("rival", "ours")]
        compared = json.loads(get(f"compare.json?a={arms[0]}&b={arms[1]}"))["comparisons"][-1]
    reported = runner.json("report", days[0]["episode"])["comparisons"][-1]
    assert (compared["holm_p"], compared["finding"]) == (reported["holm_p"], "passes more")
    runner("export", "site")
    assert "Over time" in (runner.folder / "site/benchmarks/shop/index.html").read_text()


def test_a_bundle_brings_the_reused_runs_along(week, runner):
    source, days = week
    source("bundle", days[-1]["episode"], runner.folder / "b.tar.zst")
    assert runner.json("import", "bundle", "b.tar.zst")["episode"] == days[-1]["episode"]
    runner("verify")
    assert runner.json("report", "latest")["arms"] == source.json("report", "latest")["arms"]
