import pytest

from tests.driver import agents, write


def test_a_regrade_revises_every_run_and_runs_no_agent(runner):
    bench = runner.bench(
        agents(good="echo right >f", bad="echo wrong >f"), '[[checks]]\nrun = "grep wrong f"'
    )
    first = runner.runs(bench)
    runner("correct", first["bad"]["id"], "--void", "--reason", "r")
    write(bench, {"tasks/t/task.toml": '[[checks]]\nrun = "cmp f /hidden/f"', "tasks/t/hidden/f": "right\n"})
    result = runner.json("regrade", "latest", bench, "--reason", "The check was backwards.")
    now = {run["agent"]: run for run in result["runs"]}
    assert [(now[a]["outcome"], now[a]["scored"], now[a]["revision"]) for a in ("good", "bad")] == [
        ("pass", True, 1),
        ("fail", False, 2),
    ]
    assert now["good"]["graded_by"] == result["version"] != now["good"]["version"] == first["good"]["version"]
    assert (len(runner.records("started")), len(runner.records("regrade"))) == (2, 1)
    runner("export", "site")
    assert "The check was backwards." in (runner.folder / "site/corrections/index.html").read_text()
    runner("verify")
    runner.runs("bench@1")
    assert "different versions" in runner.error("report", "bench@1")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("prompt.md", "Other."),
        ("files/new", ""),
        ("task.toml", 'limits.time = "1s"\n[[checks]]\nrun = "true"'),
    ],
)
def test_a_regrade_is_refused_if_the_agent_saw_anything_else(runner, path, text):
    bench = runner.bench(agents(a="true"))
    runner.runs(bench)
    write(bench / "tasks/t", {path: text})
    assert "the agents saw something that differs" in runner.error(
        "regrade", "latest", bench, "--reason", "r"
    )
    assert runner.records("regrade") == []
