import csv

import pytest

from tests.driver import SHARED_DATA

LEDGER = SHARED_DATA / "intent-bench/summary.csv"
ROWS = [
    ["session_id", "experiment", "condition", "agent", "outcome", "input_tokens", "output_tokens"],
    ["a", "café", "control", "x", "PASS", "1200", "5"],
]


@pytest.mark.skipif(not LEDGER.exists(), reason="intent-bench's ledger is not beside the checkout")
def test_the_published_figures_of_intent_bench_are_reproduced(runner):
    imported = runner.json("import", "intent-bench", LEDGER)
    assert (
        imported["imported"],
        imported["duplicates"],
        runner.json("import", "intent-bench", LEDGER)["imported"],
    ) == (132, 42, 0)
    report = runner.json(
        "report", "latest", "--baseline", "treatment"
    )  # its ratios are control over treatment
    rows = {row["task"]: row for row in report["comparisons"]}
    for task, p, ratio, interval in (
        ("csvkit", 0.4206, 0.865, [0.684, 1.073]),
        ("go-toml", 0.6905, 1.161, [0.704, 1.843]),
    ):
        assert [rows[task][key] for key in ("fisher_p", "mann_whitney_p", "token_ratio")] == pytest.approx(
            [1, p, ratio], abs=0.0006
        )
        assert rows[task]["token_ratio_ci"] == pytest.approx(interval, rel=0.03)
    assert (rows["structlog"]["token_ratio"], rows["task-manager"]["fisher_p"]) == (
        None,
        pytest.approx(0.206, abs=0.001),
    )
    assert report == runner.json("report", "latest", "--baseline", "treatment")
    assert "imported" in runner.error("episode", "intent-bench@1")


@pytest.mark.slow
def test_a_spreadsheets_file_is_read_and_a_contradiction_refused(runner):
    def save(rows, encoding="utf-8-sig", **dialect):
        with open(runner.folder / "x.csv", "w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return "x.csv"

    for encoding in ("cp1252", "utf-16"):
        assert "save the file as UTF-8" in runner.error("import", "intent-bench", save(ROWS, encoding))
    grouped = [*ROWS[1][:5], "1.200", "5,00"]
    assert (
        runner.json(
            "import",
            "intent-bench",
            save([["Results"], ROWS[0], grouped, [], ROWS[1]], delimiter=";"),
        )["duplicates"]
        == 1
    )
    assert [(run["task"], run["usage"]["input_tokens"], run["flags"]) for run in runner.json("runs")] == [
        ("café", 1200, ["imported"])
    ]
    assert "differ in `output_tokens`" in runner.error(
        "import", "intent-bench", save([*ROWS, [*ROWS[1][:6], "6"]], delimiter="\t")
    )
    assert "line 2: `input_tokens`" in runner.error(
        "import", "intent-bench", save([ROWS[0], [*ROWS[1][:5], "1.2E+06", "5"]])
    )
    runner("export", "site")
