"""What earlier releases wrote must open whole, for ever. The bundle and the export are of the golden store."""

import json
import shutil
import tarfile

from tests.driver import PROJECT

GOLDEN = PROJECT / "tests/golden"
HEAD = "17:58320a5e17e36f8acc259d35b415e9669c879b3e3b92f16d2e78f59210f4c2fa"


def test_a_store_of_format_1_verifies_reads_the_same_and_still_runs(runner):
    shutil.copytree(GOLDEN / "format-1", runner.store)
    assert runner.json("verify", "--head", HEAD)["redacted"] == 1
    then = golden_runs()
    for before, now in zip(then, runner.json("runs"), strict=True):
        assert within(before, now)
    modelled = next(run for run in then if run["model"])
    assert runner.json("replay", modelled["id"])["same"]
    assert runner.runs("gold@1", "--agent", "agent")["agent"]["input_hash"] == modelled["input_hash"]
    runner("export", "site")


def test_a_bundle_of_format_1_imports_verifies_and_replays(runner):
    imported = runner.json("import", "bundle", GOLDEN / "format-1.bundle")
    assert runner.json("verify")["ok"]
    then = [run for run in golden_runs() if run["episode"] == imported["episode"]]
    assert then and within(then, runner.json("runs"))
    assert runner.json("replay", next(run["id"] for run in then if run["model"]))["same"]


def test_an_export_of_format_1_verifies_against_its_head_and_lists_its_runs(runner):
    with tarfile.open(GOLDEN / "format-1-export.tar.xz") as archive:
        archive.extractall(runner.store, filter="data")
    assert (runner.store / "head.txt").read_text().strip() == HEAD
    verdict = runner.json("verify", "--head", HEAD)
    assert verdict["ok"] and verdict["withheld"] > 0
    assert [(run["id"], run["outcome"]) for run in runner.json("runs")] == [
        (run["id"], run["outcome"]) for run in golden_runs()
    ]


def golden_runs():
    return json.loads((GOLDEN / "format-1/runs.json").read_text())


def within(before, now):
    """A later release may add fields."""
    if isinstance(before, dict):
        return all(within(value, now[key]) for key, value in before.items())
    if isinstance(before, list):
        return len(before) == len(now) and all(map(within, before, now))
    return before == now
