import csv
import random

import pytest
from scipy import stats

from episodes.analysis import comparisons, entropy, rates
from episodes.analysis.comparisons import Sample
from episodes.attempt import process, touches
from episodes.transcript.events import Event
from tests.driver import SHARED_DATA
from versions import tree

LEDGER = SHARED_DATA / "intent-bench/summary.csv"
ROWS = [
    ["session_id", "experiment", "condition", "agent", "outcome", "input_tokens", "output_tokens"],
    ["a", "café", "control", "x", "PASS", "1200", "5"],
]


def test_rates_agree_with_scipy_and_with_counting():
    for passes, total in ((0, 5), (3, 10), (7, 7)):
        assert rates.wilson(passes, total) == pytest.approx(
            list(stats.binomtest(passes, total).proportion_ci(method="wilson"))
        )
    assert (rates.pass_at(2, 2, 4), rates.pass_all(2, 2, 4)) == pytest.approx((5 / 6, 1 / 6))
    assert comparisons.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def simulated(chance, effect):
    samples = {"a": {}, "b": {}}
    for task in range(7):
        ease, scale = chance.uniform(0.5, 1), chance.uniform(7, 12)
        for arm, shift in (("a", 0), ("b", effect)):
            tokens = sorted(
                int(chance.lognormvariate(scale + shift, 0.7)) for _ in range(8) if chance.random() < ease
            )
            samples[arm][str(task)] = Sample(len(tokens), 8, tuple(tokens))
    return any(row["differs"] for row in comparisons.compare(samples, [("a", "b")], intervals=False))


def test_equal_arms_are_called_different_in_at_most_one_report_in_twenty():
    chance = random.Random(6)
    assert sum(simulated(chance, 0) for _ in range(300)) <= 15
    assert sum(simulated(chance, 2) for _ in range(20)) >= 18


def test_under_five_runs_make_no_claim():
    rows = comparisons.compare({"a": {"t": Sample(0, 4)}, "b": {"t": Sample(4, 4)}}, [("a", "b")])
    assert (
        rows[0]["fisher_p"] < 0.05
        and [(row["enough_runs"], row["differs"]) for row in rows] == [(False, [])] * 2
    )


@pytest.mark.parametrize(
    ("name", "arguments", "read", "edited"),
    [
        ("Read", {"file_path": "/workspace/a.py"}, {"a.py"}, set()),
        ("edit", {"filePath": "./b/../a.py"}, set(), {"a.py"}),
        ("bash", {"command": "head -n 5 a 2>&1 | tee b >/dev/null; sed -i s/x/y/ c"}, {"a"}, {"b", "c"}),
        ("bash", {"command": "cat > a <<'END'\ncat b > c\nEND\necho '>' "}, set(), {"a"}),
        (
            "exec",
            'await tools.exec_command({cmd: "cat a"}); tools.apply_patch("*** Add File: n\\n+x")',
            {"a"},
            {"n"},
        ),
    ],
)
def test_reads_and_edits_are_found_in_every_harnesss_calls(name, arguments, read, edited):
    found = touches.of(Event("tool", 0, name=name, arguments=arguments), "/workspace")
    assert (found.read, found.edited) == (read, edited)


def test_process_metrics_follow_their_formulas(store):
    events = []
    for turn, command in enumerate(["cat a", "echo 1 > a", "cat a", "echo 2 > a; echo 3 > gone"], 1):
        events += [
            Event("model", turn * 10, 1, tokens={"input": 90, "output": 10}),
            Event("tool", turn * 10 + 1, 1, arguments={"command": command}),
        ]
    events[1].status = "failed"
    workspace = tree.edit(
        store.objects, None, dict.fromkeys([b"a", b"README.md"], tree.file(store.objects, b""))
    ).hash
    expected = {
        "tokens_before_edit": 100,
        "tokens_after_edit": 300,
        "before_after_ratio": 1 / 3,
        "backtrack_rate": 0.25,
    }
    assert process.measure(store.objects, events, workspace, "/workspace") == pytest.approx(
        expected | {"productivity": 0.75, "rework": 1 / 3, "conventionality": 0.25}
    )
    assert entropy.total(entropy.parts(0.7, 0.3, 0.25, 0.5)) == pytest.approx(
        10 * (0.35 * 0.5 + 0.25 * 0.5 + 0.2 * 0.75 + 0.2 * 0.5)
    )
    assert (
        entropy.total(entropy.parts(0.1, 0.9, 0, 0)),
        entropy.total(entropy.parts(1, 0, 1, 1)),
    ) == pytest.approx((10, 0))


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


def test_a_spreadsheets_file_is_read_and_a_contradiction_refused(runner):
    def save(rows, encoding="utf-16", **dialect):
        with open(runner.folder / "x.csv", "w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return "x.csv"

    grouped = [*ROWS[1][:5], "1.200", "5,00"]
    assert (
        runner.json(
            "import",
            "intent-bench",
            save([["Results"], ROWS[0], grouped, [], ROWS[1]], "cp1252", delimiter=";"),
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
