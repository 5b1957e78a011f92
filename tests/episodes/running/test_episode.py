import urllib.request

from episodes.running.planning import plan
from tests.driver import agents, wait_for


def test_the_order_is_shuffled_in_blocks_and_fixed_by_the_seed():
    order = plan.shuffled(list("abcd"), ["x", "y"], ["c"], 3, seed=1)
    assert (
        order
        == plan.shuffled(list("dcba"), ["y", "x"], ["c"], 3, seed=1)
        != plan.shuffled(list("abcd"), ["x", "y"], ["c"], 3, 2)
    )
    for block in range(3):
        slots = order[8 * block : 8 * block + 8]
        assert {slot.attempt for slot in slots} == {block + 1} and len(set(slots)) == 8


def test_the_plan_is_saved_first_and_followed(runner):
    result = runner.json("episode", runner.bench(agents(a="true", b="true")), "--jobs", 2, "--seed", 5)
    kinds = [record["kind"] for record in runner.records()]
    assert kinds.index("episode") < kinds.index("started") and runner.records("episode")[0]["jobs"] == 2
    assert [(r["task"], r["agent"], r["condition"], r["attempt"]) for r in result["runs"]] == plan.shuffled(
        ["t"], ["a", "b"], ["default"], 3, 5
    )
    assert len({run["input_hash"] for run in result["runs"]}) == 2
    assert result["runs"][0]["usage"]["requests"] is None
    assert runner.json("verify", "--head", result["head"])["ok"]


def test_resuming_uses_the_jobs_that_were_last_given(runner):
    runner("episode", runner.bench(agents(a="true")), "--jobs", 7, "--max-cost", 0)
    for more in ((), ("--jobs", 5), ()):
        runner("episode", "--resume", "latest", "--max-cost", 0, *more)
    assert [record["jobs"] for record in runner.records("progress") if record["event"] == "resumed"] == [
        7,
        5,
        5,
    ]


def test_a_run_can_be_shown_while_it_is_under_way_and_once_it_is_cut_off(runner):
    with runner.start("episode", runner.bench(agents(a="sleep 30")), "--attempts", 1) as process:
        try:
            [started] = wait_for(lambda: runner.records("started"))
            assert started["host"] in runner("show", started["run"]).stdout
        finally:
            process.terminate()
    assert "interrupted" in runner("show", started["run"]).stdout
    with runner.serving("view") as url:
        page = urllib.request.urlopen(f"{url}runs/{started['run']}").read().decode()
    assert started["host"] in page and "unpinned" not in page
