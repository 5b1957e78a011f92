import csv
import io
from xml.etree import ElementTree

from tests.driver import PASSES, agents

TREATMENT = """#!/usr/bin/env bash
case $1 in
validate) command -v helper ;;
setup) cp "$4/notes" "$2/NOTES-$3"; date +%N >"$2/made" ;;
esac
"""
CONDITIONS = '[conditions.zzcontrol]\n[conditions.zztreated]\nscript = "zztreated.sh"\ntools = "zztreated"\nblind_words = ["NOTES"]\n'
FILES = {
    "zztreated.sh": TREATMENT,
    "zztreated/helper": "#!/bin/sh\necho helped",
    "fixtures/zztreated/t/notes": "noted\n",
}
ONLY_DEMO = 'allow_commands = ["demo"]\n'


def test_a_condition_is_applied_at_freeze_and_stays_blind(runner):
    look = "helper; cat NOTES-t; (env; cat /proc/self/mountinfo /proc/1/cmdline; ls -R /run) | grep -a 'z[z]'"
    bench = runner.bench(CONDITIONS + agents(a=look), "must_change = true\n" + PASSES, FILES)
    assert runner.json("freeze", bench)["version"] == runner.json("freeze", bench)["version"]
    runs = {run["condition"]: run for run in runner.json("episode", bench, "--attempts", 1)["runs"]}
    assert (runs["zzcontrol"]["answer"], runs["zztreated"]["answer"]) == ("", "helped\nnoted\n")
    assert (
        runs["zztreated"]["flags"] == ["fake_pass"]
        and runs["zztreated"]["prompt_hash"] == runs["zzcontrol"]["prompt_hash"]
    )
    assert "blind_words" in runner.error(
        "freeze", runner.bench(CONDITIONS, files=FILES | {"tasks/t/prompt.md": "Read the notes."})
    )
    assert "no tool" in runner.error(
        "freeze", runner.bench(CONDITIONS, files=FILES | {"zztreated.sh": "echo no tool; exit 1"})
    )


def test_the_guard_lets_through_one_program_and_nothing_chained(runner):
    allowed = ["demo", "demo a 'b; c' \"d | e\" 2>&1", "demo 'x\\\"'"]
    refused = [
        "cat x",
        "demo; cat x",
        "demo $(cat x)",
        'demo "`cat x`"',
        "demo >x",
        "demox",
        "./demo",
        "demo # '\ncat x '",
        "X=1 demo",
        "demo \\'; cat x; \\'",
    ]
    script = f"import os, subprocess\nprint([subprocess.run([os.environ['RUNNER_SHELL'], '-c', c]).returncode for c in {allowed + refused}])"
    settings = 'conditions.c.tools = "tools"\nagents.a.harness = { kind = "command", path = "h", run = "python3 /harness/a.py", guarded = true }'
    files = {"tools/demo": "#!/bin/sh\n", "h/a.py": script}
    assert (
        runner.runs(runner.bench(settings, ONLY_DEMO + PASSES, files))["a"]["answer"]
        == f"{[0] * len(allowed) + [2] * len(refused)}\n"
    )
    for unable in (agents(a="true"), 'harnesses.h = { kind = "mini-swe-agent", release = "2.4.6" }'):
        assert "can't enforce" in runner.error("freeze", runner.bench(unable, ONLY_DEMO + PASSES))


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


def test_the_regression_example_passes_its_gate(runner):
    runner("init", "b", "--example", "regression")
    runner("validate", "b", "--attempts", 1)
    assert [
        (run["outcome"], 0 < run["process"]["entropy"] < 10)
        for run in runner.json("episode", "b", "--attempts", 1)["runs"]
    ] == [("pass", True)] * 2
    runner("gate", "latest")


def test_a_crossed_red_line_names_its_runs(runner):
    lines = '[[red_lines]]\nmetric = "time"\nat_most = "900ms"\n[[red_lines]]\nmetric = "fake_pass"\n'
    runs = runner.runs(
        runner.bench(lines + agents(slow="sleep 1; touch f", idle="true"), "must_change = true\n" + PASSES)
    )
    printed = runner("gate", "latest", "--junit", "j.xml", "--summary", "s.md", code=1).stdout
    assert [failure.text for failure in ElementTree.parse(runner.folder / "j.xml").iter("failure")] == [
        runs["slow"]["id"],
        runs["idle"]["id"],
    ]
    assert runs["slow"]["id"] in printed and "crossed" in (runner.folder / "s.md").read_text()
    runner("correct", runs["slow"]["id"], "--void", "--reason", "r")
    assert f"voided runs crossed it: {runs['slow']['id'][:8]}" in runner("gate", "latest", code=1).stdout
