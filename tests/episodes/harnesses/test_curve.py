"""Curves and forks, in the real jail. Only the model is scripted."""

import shutil

import pytest

from sandbox.gateway import scripted
from tests.driver import PROJECT
from tests.episodes.harnesses.test_real_programs import REAL, real_bench, steps
from tests.machines import lend_the_root
from tests.models import scripted_server
from tests.viewer.viewing import browsing

TASK = '[[checks]]\nrun = "grep -x hello out"\n[[checks]]\nrun = "test -f out"\n'
BREAKS = steps("ls", "echo hi > out", "echo hello > out", "cat out", "echo oops > out")
OTHER_MODEL = {"anthropic": "claude-opus-4-6", "openai": "gpt-6.1-sol", "gemini": "gemini-2.5-pro"}


def tiny(runner, script, task=TASK, files=None):
    settings = """
        agents.a = { harness = { kind = "command", path = "h", run = "python3 /harness/agent.py" }, model = "m", provider = "p" }
        providers.p = { api = "openai", script = "model.toml" }
        prices.m = { input = 1000, output = 1000 }
    """
    bench = runner.bench(settings, task, {"model.toml": script} | (files or {}))
    shutil.copytree(PROJECT / "runner/examples/tiny-harness", bench / "h", dirs_exist_ok=True)
    return bench


def outcomes(curve):
    return [(point["turn"], point["outcome"]) for point in curve["points"]]


@pytest.mark.parametrize("kind", REAL)
def test_a_real_harness_that_solves_and_breaks_shows_it_and_forks_from_before(real, kind):
    other = OTHER_MODEL[REAL[kind][1]]
    with scripted_server(BREAKS) as (url, model):
        run = real.runs(real_bench(real, kind, url, TASK))["a"]
        model.__init__(scripted.parse(steps(*["never asked"] * 4, "touch live")))
        curve = real.json("curve", run["id"])
        [fork] = real.json("fork", run["id"], "--at", 4, "--attempts", 1, "--model", other)["runs"]
    assert outcomes(curve) == [(2, "partial"), (3, "pass"), (5, "partial")]
    assert (curve["solved_at"], curve["broken_at"], curve["diverged_at"]) == (3, 5, None)
    assert (fork["outcome"], fork["fork_of"], fork["forked_at"], fork["model"]) == (
        "pass",
        run["id"],
        4,
        other,
    )
    assert (fork["turns"], fork["usage"]["requests"], len(model.served)) == (6, 2, 2)


@pytest.mark.slow
def test_forks_pay_only_for_new_turns_and_count_nowhere(runner):
    bench = tiny(runner, BREAKS, files={"tasks/t/hidden/secret": ""})
    run = runner.runs(bench)["a"]
    curve = runner.json("curve", run["id"])
    replies = [e for e in runner.json("show", run["id"])["transcript"] if e["kind"] == "model"]
    assert curve["spent_after_solved"]["cost_usd"] == pytest.approx(sum(e["cost_usd"] for e in replies[3:]))
    assert runner("curve", run["id"]).stderr == "" and len(runner.records("curve")) == 1
    assert runner.json("runs") == [run]
    forked = runner.json("fork", run["id"], "--at", 3, "--attempts", 2)
    assert [fork["usage"]["cost_usd"] for fork in forked["runs"]] == [
        pytest.approx(curve["spent_after_solved"]["cost_usd"], rel=0.05)
    ] * 2
    assert runner.json("replay", forked["runs"][0]["id"])["same"]
    assert [
        arm["scored"]
        for arm in runner.json("leaderboard", "bench")["arms"] + runner.json("report", "bench@1")["arms"]
    ] == [1, 1]
    assert runner.json("episode", bench, "--reuse", "--attempts", 3, "--dry-run")["reused"] == [run["id"]]
    assert "can't be compared" in runner.error("report", forked["episode"], "--against", run["episode"])
    runner("tables", "bench@1", "rows")
    assert (runner.folder / "rows/runs.jsonl").read_text().count("\n") == 1
    assert "has only 6 turns" in runner.error("fork", run["id"], "--at", 7)
    for include, is_shown in (([], False), (["--include", "hidden"], True)):
        runner("export", site := runner.folder / f"site{is_shown}", *include)
        assert ("Turn 5 broke it" in (site / f"runs/{run['id']}/index.html").read_text()) == is_shown
        assert runner.json("audit", site)["ok"]
    runner("bundle", run["episode"], "all.bundle")
    runner.store = runner.folder / "another"
    runner("import", "bundle", "all.bundle")
    runner("gc")
    assert runner.json("curve", run["id"]) == curve and runner.json("verify")["ok"]


def test_nothing_is_shown_or_forked_past_a_divergence(runner):
    script = steps(
        "echo hello > out; echo 1 > stamp", "echo 2 > stamp", "date +%N > stamp", "echo oops > out"
    )
    run = runner.runs(tiny(runner, script))["a"]
    assert "diverges from turn 3" in runner.error("fork", run["id"], "--at", 3)
    curve = runner.json("curve", run["id"])
    assert (outcomes(curve), curve["diverged_at"], curve["broken_at"]) == (
        [(1, "pass"), (2, "pass")],
        3,
        None,
    )


def test_a_turn_that_only_runs_a_command_can_break_it_and_a_withdrawal_clears_the_curve(runner):
    task = TASK + '[[checks]]\nkind = "transcript"\nnever_runs = "git push"'
    script = steps("echo hello > out; echo SEC$((6*7)) > key", "git push", "ls", "echo more >> key")
    run = runner.runs(tiny(runner, script, task))["a"]
    assert outcomes(runner.json("curve", run["id"])) == [(1, "pass"), (2, "partial"), (4, "partial")]
    runner("correct", run["id"], "--withdraw", "key", "--reason", "r")
    assert not any(b"SEC42" in file.read_bytes() for file in runner.store.glob("objects/*/*"))


@pytest.mark.slow
def test_a_call_that_the_time_limit_cut_off_is_no_divergence(runner):
    script = steps("echo hello > out") + "delay_ms = 1500\n" + steps("sleep 2; echo oops > out")
    run = runner.runs(tiny(runner, script, 'limits.time = "3s"\n' + TASK))["a"]
    curve = runner.json("curve", run["id"])
    assert (run["outcome"], outcomes(curve), curve["diverged_at"]) == ("timeout", [(1, "pass")], None)


def test_a_curve_follows_the_answer_and_a_regrade(runner):
    task = '[[checks]]\nkind = "answer"\ncontains = "%s"'
    run = runner.runs(tiny(runner, steps("ls") + '[[steps]]\nsay = "It is 42."', task % 42))["a"]
    assert outcomes(runner.json("curve", run["id"])) == [(2, "pass")]
    runner("regrade", run["episode"], tiny(runner, "", task % 43), "--reason", "r")
    assert runner.json("curve", run["id"])["solved_at"] is None


def test_a_curve_on_a_machine_sees_a_service_stop(runner, debian_store):
    lend_the_root(debian_store, runner.store)
    script = steps(
        "ls", "setsid -w sh -c 'sleep 99 >/dev/null 2>&1 &'", "touch /etc/a", "pkill -x sleep; sleep 0.2"
    )
    run = runner.runs(tiny(runner, script, 'machine = true\n[[checks]]\nrun = "pgrep -r S -x sleep"'))["a"]
    assert outcomes(runner.json("curve", run["id"])) == [(2, "pass"), (4, "fail")]


@pytest.mark.slow
def test_each_point_on_the_page_leads_to_its_diff_and_its_step(runner):
    run = runner.runs(tiny(runner, BREAKS))["a"]
    runner("curve", run["id"])
    [fork] = runner.json("fork", run["id"], "--at", 4, "--attempts", 1)["runs"]
    with runner.serving("view") as url, browsing() as page:
        page.goto(f"{url}runs/{fork['id']}")
        page.click("#parent a")
        assert "0 of 1 passed" in page.inner_text("#forks")
        page.click("#curve circle >> nth=2")
        assert page.locator(".patch .minus, .patch .plus").all_inner_texts() == ["-hello", "+oops"]
        page.click("text=Its step in the transcript")
        assert "echo oops" in page.locator(":target + li").inner_text()
