"""Dry runs, and what an episode costs."""

import urllib.request

import pytest

from tests.driver import PASSES, agents, write
from tests.models import MESSAGE, client_bench, plain_server

PRICES = "[prices.m]\ninput = 1000\noutput = 10000\n"  # so that one MESSAGE costs $0.15
ASK = "ask()"


@pytest.fixture
def provider():
    with plain_server(lambda _: (200, MESSAGE)) as served:
        yield served


def test_a_dry_run_needs_no_key_records_nothing_and_shows_the_real_order(runner, provider):
    url, seen = provider
    bench = client_bench(runner, url, ASK, settings=PRICES + agents(free="true"))
    key = runner.env.pop("TEST_KEY")
    plan = runner.json("episode", bench, "--dry-run", "--seed", 4, "--attempts", 2)
    assert (plan["attempts"], plan["estimated_cost_usd"], plan["estimated_time_ms"]) == (4, None, None)
    printed = runner("episode", bench, "--dry-run").stdout
    assert "no earlier run" in printed and "unknown for 3 attempts" in printed
    assert runner.json("episode", bench, "--dry-run", "--agent", "free")["estimated_cost_usd"] == 0
    assert (runner.records(), seen) == ([], [])

    runner.env["TEST_KEY"] = key
    done = runner.json("episode", bench, "--seed", 4, "--attempts", 2)
    assert done["version"] == plan["version"]
    assert [{key: run[key] for key in plan["order"][0]} for run in done["runs"]] == plan["order"]


@pytest.mark.slow
def test_an_estimate_rests_on_real_runs_of_the_same_agent_and_task(runner, provider):
    bench = client_bench(runner, provider[0], ASK, settings=PRICES)

    def estimate(*args):
        plan = runner.json("episode", bench, "--dry-run", "--attempts", 10, *args)
        return plan["estimated_cost_usd"], [(e["basis"], e["earlier_runs"]) for e in plan["estimates"]]

    rehearsed = runner("episode", bench, "--attempts", 1, "--rehearse")
    assert "nothing (rehearsed)" in rehearsed.stdout and "so far" not in rehearsed.stderr
    assert estimate() == (None, [(None, 0)])
    runner("episode", bench, "--attempts", 3)
    runner("correct", "latest", "--void", "--reason", "The host was swapping")
    assert estimate() == (1.5, [("same_input", 2)])
    write(bench, {"tasks/u/prompt.md": "Hello", "tasks/u/task.toml": PASSES})
    assert estimate() == (None, [("same_names", 2), (None, 0)])
    printed = runner("episode", bench, "--dry-run").stdout
    assert "2 runs of another version" in printed and "about $0.4500 for the rest" in printed
    client_bench(runner, provider[0], ASK, settings=PRICES, agent='effort = "high"')
    assert estimate("--task", "t") == (None, [(None, 0)])


@pytest.mark.slow
def test_an_episode_shows_its_running_and_final_cost_across_a_resume(runner, provider):
    bench = client_bench(runner, provider[0], ASK, settings=PRICES)
    runner("episode", bench, "--attempts", 3, "--jobs", 1, "--max-cost", 0.15)
    rest = runner.json("episode", "--resume", "latest", "--dry-run")
    assert (rest["attempts"], rest["estimated_cost_usd"], rest["jobs"]) == (2, 0.3, 1)
    assert rest["estimated_time_ms"] > 0
    resumed = runner("episode", "--resume", "latest")
    assert "($0.3000 so far)" in resumed.stderr and "$0.4500" in resumed.stdout
    assert runner.json("episode", "--resume", "latest")["cost_usd"] == 0.45
    assert "$0.4500" in runner("episodes").stdout
    with runner.serving("view") as url:
        assert "cost $0.4500" in urllib.request.urlopen(f"{url}episodes/latest").read().decode()


def test_one_hour_cache_writes_have_a_price_of_their_own_if_one_is_given(runner):
    usage = MESSAGE["usage"] | {"cache_creation": {"ephemeral_1h_input_tokens": 4}}  # of 10 written
    prices = "[prices.m]\ninput = 0\noutput = 0\ncache_write = 1000\n"
    with plain_server(lambda _: (200, MESSAGE | {"usage": usage})) as (url, _):
        plain = runner.runs(client_bench(runner, url, ASK, settings=prices))["a"]
        stored = b"".join(path.read_bytes() for path in runner.store.rglob("*") if path.is_file())
        hourly = runner.runs(client_bench(runner, url, ASK, settings=prices + "cache_write_1h = 2000"))["a"]
    assert (plain["usage"]["cost_usd"], hourly["usage"]["cost_usd"]) == (0.01, 0.014)
    assert b'"cache_write":1000.0,"cached"' in stored  # an unused key would lie between these in the roster


def test_a_cost_that_is_not_known_is_never_zero(runner, provider):
    bench = client_bench(runner, provider[0], ASK)
    done = runner.json("episode", bench, "--attempts", 1)
    assert (done["cost_usd"], done["runs_of_unknown_cost"]) == (None, 1)
    assert "unknown" in runner("episodes").stdout
    plan = runner.json("episode", bench, "--dry-run")
    assert plan["estimated_cost_usd"] is None and plan["estimated_time_ms"] > 0


def test_an_agent_with_other_options_is_another_agent(runner, provider):
    runner("episode", client_bench(runner, provider[0], ASK, settings=PRICES), "--attempts", 1)
    bench = client_bench(runner, provider[0], ASK, settings=PRICES, agent='env = { MODE = "thorough" }')
    assert runner.json("episode", bench, "--dry-run")["estimated_cost_usd"] is None
    assert runner("shell", bench, "--agent", "a", "--", "printenv", "MODE").stdout == "thorough\n"
