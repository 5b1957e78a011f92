"""Whatever is reused, killed, resumed or voided, no run from "now" is older than one from "before"."""

import itertools
import json
import random
import urllib.request

import pytest

from episodes.analysis import before_after
from episodes.revisions import corrections
from episodes.store import Store
from tests.driver import PASSES, agents, write

TASKS = list("abcd")


def random_week(chance):
    """Returns the runs that count in each episode, of one build."""
    runs, episodes, waiting = [], [], []

    def attempt(episode, task):
        number = len(runs)
        runs.append(
            {"run": str(number), "episode": episode, "task": task, "seq": number, "at": "", "scored": True}
        )
        episodes[episode].append(runs[-1])

    for episode in range(7):
        tasks = chance.choice([TASKS, TASKS, chance.sample(TASKS, 1)])
        episodes.append(
            [run for run in runs if run["scored"] and run["task"] in tasks] if chance.random() < 0.5 else []
        )
        attempts = chance.randint(1, 3)
        slots = [
            task for task in tasks for _ in range(attempts - sum(r["task"] == task for r in episodes[-1]))
        ]
        chance.shuffle(slots)
        killed_at = chance.choice([len(slots), chance.randint(0, len(slots))])
        for task in slots[:killed_at]:
            attempt(episode, task)
        waiting += [(episode, task) for task in slots[killed_at:]]
        while waiting and chance.random() < 0.5:
            attempt(*waiting.pop(0))
        if runs and chance.random() < 0.4:
            chance.choice(runs)["scored"] = False
    return episodes


@pytest.mark.parametrize("seed", range(4))
def test_now_is_never_older_than_before(seed):
    chance, compared = random.Random(seed), 0
    for _ in range(100):
        for (_, old), (episode, new) in itertools.combinations(enumerate(random_week(chance)), 2):
            pair = before_after.pair(("before", "now"), old, new, TASKS, TASKS, episode)
            for task in set(TASKS) - pair.left_out.keys():
                before, now = (
                    [r["seq"] for r in side if r["task"] == task and r["scored"]]
                    for side in (pair.before, pair.after)
                )
                own = [
                    r["seq"] for r in new if (r["task"], r["episode"], r["scored"]) == (task, episode, True)
                ]
                assert before == now != [] if task in pair.same else max(before) < min(now)
                assert set(own) <= set(now)
                compared += task not in pair.same
    assert compared > 1000


@pytest.mark.slow
def test_a_reuse_that_runs_nothing_moves_neither_the_gate_nor_the_trend(runner):
    files = {
        f"tasks/{n}/{name}": text
        for n in range(8)
        for name, text in (("prompt.md", "Do it."), ("task.toml", PASSES))
    }
    bench = write(
        runner.folder / "shop",
        {"benchmark.toml": f'name = "shop"\nattempts = 1\n{agents(a="true")}', **files},
    )
    monday = runner.json("episode", bench, "--note", "Monday <b>")
    for run in monday["runs"]:  # as if the agent's results varied
        corrections.correct(
            Store(runner.store), run["id"], 0, corrections.Correction("outcome", "a", "r", "fail")
        )
    tuesday = runner.json("episode", bench, "--note", "Tuesday")["episode"]
    runner("episode", bench, "--task", "0")
    wednesday = runner.json("episode", bench, "--reuse")["episode"]

    [verdict] = runner.json("gate", wednesday, "--against", tuesday)["verdicts"]
    assert verdict["verdict"] == "held" and "no worse" not in verdict["text"]
    assert runner.json("report", wednesday, "--against", tuesday)["against"]["flipped"] == []
    since_monday = runner.json("report", wednesday, "--against", monday["episode"])
    assert since_monday["comparisons"][-1]["conclusion"] == "passes_more"
    assert {flip["change"] for flip in since_monday["against"]["flipped"]} == {"gained"}
    assert "started after" in runner.error("report", tuesday, "--against", wednesday)
    trend = runner.json("leaderboard", "shop")["arms"][0]["trend"]
    assert [(point["task_rate"], point["new_runs"]) for point in trend] == [(0, 8), (1, 8), (1, 1), (1, 0)]

    with runner.serving("view") as url:
        page = urllib.request.urlopen(f"{url}episodes/{wednesday}").read().decode()
        assert f'against={tuesday}">What changed since' in page and "Monday &lt;b&gt;" in page
        compared = json.load(
            urllib.request.urlopen(f"{url}compare.json?a={tuesday}:a&b={monday['episode']}:a")
        )
        assert [(arm["arm"], arm["passes"]) for arm in compared["arms"]] == [("a (before)", 0), ("a", 8)]


def test_the_last_complete_build_stands_until_a_newer_one_is_complete(runner):
    def episode(script, *args):
        settings = f'name = "shop"\nattempts = 1\n[[checks]]\nrun = "test -e done"\n{agents(a=script)}'
        files = {"benchmark.toml": settings, "tasks/x/prompt.md": "Do it.", "tasks/y/prompt.md": "Do it."}
        runner("episode", write(runner.folder / "shop", files), *args)
        [arm] = runner.json("leaderboard", "shop")["arms"]
        return arm["task_rate"], arm["newer_builds"], [point["build"] for point in arm["trend"]]

    assert episode("touch done") == (1, 0, [0])
    assert episode("true", "--task", "x") == (1, 1, [0, 1])
    assert episode("true", "--task", "y") == (0, 0, [1, 0, 0])
    episode("true")
    for run in runner.json("runs"):
        if (run["task"], run["outcome"]) == ("y", "fail"):
            runner("correct", run["id"], "--void", "--reason", "r")
    assert runner.json("leaderboard", "shop")["arms"] == []  # and not the old build, at 100%
