import json
import urllib.request

import pytest

from episodes.records import identity
from episodes.running.planning import plan, reuse
from episodes.store import Store
from tests.driver import PASSES, agents, write
from versions.model.manifest import read_manifest
from versions.model.roster import read_roster

SETTINGS = """
[harnesses.h]
kind = "command"
path = "h"
run = "true"
[providers.p]
api = "openai"
script = "script.toml"
[agents.a]
harness = "h"
model = "m"
provider = "p"
[conditions.c]
files = "added"
"""
FILES = {
    "h/tool": "1",
    "script.toml": '[[steps]]\nsay = "hi"\n',
    "added/note": "1",
    "tasks/t/hidden/x": "1",
}


TWO = {"tasks/u/prompt.md": "More.", "tasks/u/task.toml": PASSES}


def reused(runner, bench, *args):
    return len(runner.json("episode", bench, "--reuse", "--dry-run", *args)["reused"])


@pytest.mark.slow
def test_a_run_is_reused_only_if_all_that_it_was_given_is_the_same(runner):
    def bench(old="", new="", files=None):
        return runner.bench(SETTINGS.replace(old, new), files=FILES | (files or {}))

    runner("episode", bench(), "--attempts", 1)
    assert reused(runner, bench("[agents.a]", agents(other="true") + "[agents.a]")) == 1
    assert reused(runner, bench("[conditions.c]", "[conditions.b]\n[conditions.c]")) == 1
    for old, new in [
        ('model = "m"', 'model = "n"'),
        ('model = "m"', 'model = "m"\neffort = "low"'),
        ('model = "m"', 'model = "m"\nenv = { A = "1" }'),
        ('files = "added"', 'files = "added"\nenv = { A = "1" }'),
        ("[agents.a]", '[limits]\ntime = "7s"\n[agents.a]'),
    ]:
        assert reused(runner, bench(old, new)) == 0, new
    for name, text in FILES.items():
        assert reused(runner, bench(files={name: text + "\n"})) == 0, name


@pytest.mark.slow
def test_every_run_is_taken_but_no_rehearsal_or_work_by_hand_and_none_of_another_host(runner):
    bench = runner.bench(agents(a="true"))
    runner("episode", bench, "--rehearse", "--attempts", 1)
    runner("submit", "bench", write(runner.folder / "work", {"f": ""}), "--task", "t", "--agent", "a")
    first = runner.json("episode", bench, "--reuse", "--attempts", 3)
    assert first["reused"] == []
    fewer = runner.json("episode", bench, "--reuse", "--attempts", 1)
    assert fewer["reused"] == [run["id"] for run in first["runs"]] == [run["id"] for run in fewer["runs"]]
    runner("correct", first["runs"][0]["id"], "--void", "--reason", "r")
    more = runner.json("episode", bench, "--reuse", "--attempts", 4)
    assert sorted(run["attempt"] for run in more["runs"] if run["episode"] == more["episode"]) == [3, 4]
    assert (
        "Earlier runs that were not reused because they had been voided: 1."
        in runner.json("report", "latest")["warnings"]
    )
    assert runner.json("report", "bench")["arms"][0]["scored"] == 4  # each counts once

    store, version = Store(runner.store), first["version"]
    manifest, roster = read_manifest(store.objects, version), runner.records("roster")[0]["roster_doc"]
    planned = plan.make(version, manifest, read_roster(store.objects, roster), plan.Choice())
    assert "reused" not in reuse.without_reused(store, manifest, planned, ["another host"])


@pytest.mark.slow
def test_runs_that_are_graded_apart_are_never_pooled_or_compared(runner):
    floor = '[[red_lines]]\nmetric = "pass_rate"\nat_least = 0.5\n'
    bench = runner.bench(floor + agents(a="true"))
    first = runner.json("episode", bench, "--attempts", 1)["episode"]
    second = runner.json("episode", bench, "--attempts", 2, "--reuse")["episode"]
    alone = runner.json("episode", bench, "--attempts", 1)["episode"]
    runner(
        "regrade",
        first,
        runner.bench(floor + agents(a="true"), '[[checks]]\nrun = "false"\n'),
        "--reason",
        "r",
    )
    assert "regrade every episode alike" in runner.error("report", second)
    assert runner.json("gate", second, code=1)["verdicts"][0]["verdict"] == "unjudged"
    assert "t: it was graded by different checks" in runner.error("report", alone, "--against", first)
    with runner.serving("view") as url:
        assert b"There are no pass rates" in urllib.request.urlopen(f"{url}episodes/{second}").read()
        compared = json.load(urllib.request.urlopen(f"{url}compare.json?a={first}:a&b={alone}:a"))
        assert not compared["comparable"]
    mended = runner.json("episode", bench, "--attempts", 1, "--reuse")
    assert [(run["episode"], run["outcome"]) for run in mended["runs"]] == [(first, "fail")]


@pytest.mark.slow
def test_a_claim_weighs_an_arm_with_more_reused_runs_like_the_other(runner):
    claim = '[[claims]]\nmetric = "passes"\nof = "a"\nover = "b"\nat_most = 1\n'
    bench = runner.bench(claim + agents(a="true", b="true"))
    runner("episode", bench, "--agent", "a", "--attempts", 3)
    runner("episode", bench, "--attempts", 1, "--reuse")
    assert runner.json("gate", "latest")["verdicts"][0]["ratio"] == 1


@pytest.mark.slow
def test_an_arm_that_lacks_tasks_stands_apart_and_undoing_a_change_brings_its_version_back(runner):
    bench = runner.bench(agents(whole="true", partial="true", twin="true"), files=TWO)
    runner("episode", bench, "--attempts", 1, "--agent", "whole", "--agent", "twin")
    runner("episode", bench, "--attempts", 1, "--agent", "partial", "--task", "t")
    runner("freeze", write(bench, {"tasks/u/prompt.md": "Other."}))
    assert runner.json("leaderboard", bench)["arms"] == []
    runner("freeze", write(bench, TWO))
    board = runner.json("leaderboard", "bench")
    assert [(a["arm"], a["rank"], a["tied_with"]) for a in board["arms"]] == [
        ("twin", 1, ["whole"]),
        ("whole", 1, ["twin"]),
    ]
    assert [(a["arm"], a["missing_tasks"]) for a in board["unranked"]] == [("partial", ["u"])]
    assert "too few tasks to tell" in board["warnings"][0]
    assert [version["status"] for version in runner.json("versions")] == ["current", "superseded"]


@pytest.mark.slow
@pytest.mark.parametrize("conditions", ["", '[conditions.c]\nfiles = "added"\n'])
def test_a_tasks_hash_knows_what_its_setup_made_and_nothing_of_conditions(runner, conditions):
    def task_hash(*args, note="1"):
        bench = runner.bench(conditions, 'setup = "date +%N > made"\n' + PASSES, {"added/note": note})
        version = runner.json("freeze", bench, *args)["version"]
        return identity.task_hash(read_manifest(Store(runner.store).objects, version), "t")

    assert task_hash() == task_hash(note="2") != task_hash("--refresh")


@pytest.mark.parametrize(
    "keys", ['metric = "pass_rate"', 'metric = "pass_rate"\nat_least = 80', 'metric = "turns"\nat_least = 1']
)
def test_a_floor_that_makes_no_sense_is_refused(runner, keys):
    assert "at_least" in runner.error("freeze", runner.bench(f"[[red_lines]]\n{keys}\n"))


def test_voiding_is_no_way_through_a_gate(runner):
    first = runner.json(
        "episode", runner.bench(agents(a="touch f"), '[[checks]]\nrun = "test -e f"\n', TWO), "--attempts", 1
    )
    bench = runner.bench(agents(a="true"), '[[checks]]\nrun = "test -e f"\n', TWO)
    failed = next(run for run in runner.json("episode", bench, "--attempts", 1)["runs"] if run["task"] == "t")
    runner("correct", failed["id"], "--void", "--reason", "r")
    [verdict] = runner.json("gate", "latest", "--against", first["episode"], code=1)["verdicts"]
    assert verdict["verdict"] == "unjudged" and failed["id"][:8] in verdict["detail"]
    runner("episode", bench, "--attempts", 1, "--reuse")
    runner("correct", failed["id"], "--reinstate", "--reason", "r")
    assert runner.json("gate", "latest", code=1)["verdicts"][0]["runs"] == [failed["id"]]


@pytest.mark.slow
def test_an_arm_keeps_its_rank_when_its_condition_changes_for_one_task(runner):
    files = TWO | {"specs/t/hint": "1", "specs/u/hint": "1"}
    bench = runner.bench(agents(a="true") + '[conditions.spec]\nfiles = "specs/{task}"\n', files=files)
    runner("episode", bench, "--attempts", 1)
    runner("episode", write(bench, {"specs/t/hint": "2"}), "--attempts", 1, "--reuse")
    [arm] = runner.json("leaderboard", bench)["arms"]
    assert (arm["scored"], len(arm["history"])) == (2, 1)


@pytest.mark.slow
def test_a_mended_check_can_grade_the_work_of_an_earlier_harness(runner):
    first = runner.attempt("true")["episode"]
    runner.attempt("true; true", '[[checks]]\nrun = "test -d ."\n')
    assert "--checks-only" in runner.error("regrade", first, "bench", "--reason", "r")
    runner("regrade", first, "bench", "--reason", "r", "--checks-only")
    assert runner.json("report", "latest", "--against", first)["against"]["tasks"] == ["t"]
