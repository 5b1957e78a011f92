import csv
import io
import urllib.request

import pytest


@pytest.mark.slow
def test_the_cli_example_holds_its_claims_until_the_arms_are_unequal(runner):
    runner("init", "b", "--example", "cli-builds")
    runs = runner.json("episode", "b", "--attempts", 1)["runs"]
    assert {run["outcome"] for run in runs} == {"pass"} and len(runs) == 10
    assert [v["verdict"] for v in runner.json("gate", "latest")["verdicts"]] == ["held", "held"]
    (runner.folder / "r.md").write_text(
        "# Ours\n\n" + runner("report", "latest", "--markdown").stdout.replace(" | ", "   | ")
    )
    runner("report", "--check", "r.md")
    assert (
        sum(
            row["row"] == "comparison"
            for row in csv.DictReader(io.StringIO(runner("report", "b@1", "--csv").stdout))
        )
        == 6
    )
    runner("correct", "latest", "--void", "--reason", "r")
    assert "the store has" in runner("report", "--check", "r.md", code=1).stdout
    assert "unequal" in runner("gate", "latest", code=1).stdout
    runner("episode", "b", "--attempts", 1, "--task", "count")
    assert "1 of the 5 tasks" in runner("gate", "latest", code=1).stdout
    runner("episode", "b", "--attempts", 1)
    runner("export", "site")
    assert "held on 1 of 3" in (runner.folder / "site/claims/index.html").read_text()


@pytest.mark.slow
def test_the_spec_example_finds_its_staged_difference(runner):
    runner("init", "b", "--example", "spec")
    runner("episode", "b", "--task", "duration")
    row = runner.json("report", "latest")["comparisons"][0]
    assert (row["baseline"], row["arm"], row["arm_passes"], row["baseline_passes"], row["differs"]) == (
        "control",
        "spec",
        5,
        0,
        ["pass_rate"],
    )


@pytest.mark.slow
def test_the_regression_example_passes_its_gate(runner):
    runner("init", "b", "--example", "regression")
    runner("validate", "b", "--attempts", 1)
    assert [
        (run["outcome"], 0 < run["process"]["entropy"] < 10)
        for run in runner.json("episode", "b", "--attempts", 1)["runs"]
    ] == [("pass", True)] * 2
    runner("gate", "latest")
    shown = runner("show", "latest").stdout
    assert "lower is better: wasted calls" in shown and "failing tests 0.00" in shown
    with runner.serving("view") as url:
        assert "failing tests 0" in urllib.request.urlopen(f"{url}runs/latest").read().decode()


@pytest.mark.slow
def test_the_routes_example_has_scores(runner):
    runner("init", "b", "--example", "routes")
    assert "mean score" in runner("episode", "b", "--attempts", 1).stdout
    nearest, untangled = runner.json("report", "latest")["arms"]
    assert 3 < nearest["mean_score"] < untangled["mean_score"]
