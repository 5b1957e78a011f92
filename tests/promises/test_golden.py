"""What earlier releases wrote must open whole, for ever. Each bundle and export is of the golden store of its name.

`protocol-2` is format 1 too. It has reuse, a voided run made again, a regrade, a redaction, a withdrawal, a shelf, and a
machine from an image. That image's five programs and libraries are Debian's, so the store lists them as withheld.

`protocol-3` has a skill, a tool server, a transcript check, logs, a broken task, a reward, a corrected score and a fork.
"""

import json
import shutil
import tarfile
import urllib.request

import pytest

from tests.driver import PROJECT

GOLDEN = PROJECT / "tests/golden"
HEAD = "17:58320a5e17e36f8acc259d35b415e9669c879b3e3b92f16d2e78f59210f4c2fa"

HEAD_2 = "57:d5f1db2574f79843af6d0626d88e6d938015017e866c597b3538ea29750ec3ac"

HEAD_3 = "39:535d8b62ab2e91a30001827c61751ef89f77f265a7c025ffd8f767621e3a63be"


@pytest.mark.slow
def test_a_store_of_format_1_verifies_reads_the_same_and_still_runs(runner):
    shutil.copytree(GOLDEN / "format-1", runner.store)
    assert runner.json("verify", "--head", HEAD)["redacted"] == 1
    then = golden_runs()
    for before, now in zip(then, runner.json("runs"), strict=True):
        assert within(before, now)
    modelled = next(run for run in then if run["model"])
    assert runner.json("replay", modelled["id"])["same"]
    again = runner.runs("gold@1", "--agent", "agent")["agent"]
    assert within({key: modelled[key] for key in ("prompt_hash", "workspace_hash", "outcome")}, again)
    runner("export", "site")


def test_a_bundle_of_format_1_imports_verifies_and_replays(runner):
    imported = runner.json("import", "bundle", GOLDEN / "format-1.bundle")
    assert runner.json("verify")["ok"]
    then = [run for run in golden_runs() if run["episode"] == imported["episode"]]
    assert then and within(then, runner.json("runs"))
    assert runner.json("replay", next(run["id"] for run in then if run["model"]))["same"]


def test_an_export_of_format_1_verifies_against_its_head_and_lists_its_runs(runner):
    unpack("format-1-export", runner.store)
    assert (runner.store / "head.txt").read_text().strip() == HEAD
    verdict = runner.json("verify", "--head", HEAD)
    assert verdict["ok"] and verdict["withheld"] > 0
    assert [(run["id"], run["outcome"]) for run in runner.json("runs")] == [
        (run["id"], run["outcome"]) for run in golden_runs()
    ]


def test_a_store_of_protocol_2_verifies_reads_the_same_and_still_runs(runner):
    said = json.loads((unpack("protocol-2", runner.store) / "said.json").read_text())
    verdict = runner.json("verify", "--head", HEAD_2)
    assert (verdict["redacted"], verdict["withheld"]) == (2, 5)
    assert within(said["runs"], runner.json("runs"))
    assert within(without_intervals(said["leaderboard"]), runner.json("leaderboard", "week"))
    on_machine = next(run["id"] for run in said["runs"] if "machine" in run["flags"])
    assert within(said["machine_changes"], runner.json("show", on_machine)["machine_changes"])
    with runner.serving("view") as url:
        assert "/etc/made" in urllib.request.urlopen(f"{url}runs/{on_machine}/diff").read().decode()
    modelled = next(run for run in said["runs"] if run["model"])
    assert runner.json("replay", modelled["id"])["same"]
    again = runner.runs("week@1", "--agent", "asks")["asks"]
    assert within({key: modelled[key] for key in ("prompt_hash", "workspace_hash", "outcome")}, again)
    runner("export", "site")


@pytest.mark.slow
def test_a_shelf_of_protocol_2_still_serves_pip(runner):
    unpack("protocol-2", runner.store)
    assert runner.verdicts("shelved@1") == {"a": "pass"}
    runner("export", "site")


def test_a_regrade_keeps_the_history_of_protocol_2_on_the_leaderboard(runner):
    said = json.loads((unpack("protocol-2", runner.store) / "said.json").read_text())
    board = said["leaderboard"]
    for episode in runner.json("episodes"):
        if episode["label"].startswith("week@") and episode["purpose"] == "benchmark":
            runner(
                "regrade",
                episode["episode"],
                board["label"],
                "--checks-only",
                "--reason",
                "3",
                "--author",
                "me",
            )
    now = runner.json("leaderboard", "week")
    assert now["version"] != board["version"]
    keys = ("arm", "passes", "scored", "episodes")
    asks, writes = board["arms"]
    assert writes["arm"] == "writes"  # its runs were redacted, so they can't be graded again
    assert within([{key: asks[key] for key in keys}], now["arms"])


def test_a_bundle_of_protocol_2_brings_its_reused_and_revised_runs(runner):
    said = json.loads((unpack("protocol-2", runner.folder / "whole") / "said.json").read_text())
    runner("import", "bundle", GOLDEN / "protocol-2.bundle")
    assert runner.json("verify")["ok"]
    then = [run for run in said["runs"] if run["agent"] in ("asks", "writes")]
    keys = ("id", "outcome", "scored", "voided", "revision", "task_hash", "workspace_hash")
    assert within([{key: run[key] for key in keys} for run in then], runner.json("runs"))


def test_a_signed_export_of_protocol_2_passes_its_audit(runner):
    site = unpack("protocol-2-export", runner.folder / "site")
    audit = runner.json("audit", site, "--signer", GOLDEN / "protocol-2-signer.pub", "--head", HEAD_2)
    assert audit["ok"] and audit["head"] == HEAD_2 and len(audit["scores"]) == 5


@pytest.mark.slow
def test_a_store_of_protocol_3_verifies_reads_the_same_and_still_runs(runner):
    said = json.loads((unpack("protocol-3", runner.store) / "said.json").read_text())
    assert runner.json("verify", "--head", HEAD_3)["ok"]
    assert within(said["runs"], runner.json("runs"))
    assert within(said["report"], runner.json("report", said["runs"][0]["episode"]))
    failed = next(run for run in said["runs"] if (run["task"], run["condition"]) == ("typo", "alone"))
    assert within(said["logs"], runner.json("show", failed["id"])["logs"])
    curve = runner.json("curve", failed["id"])
    assert (curve["solved_at"], curve["broken_at"]) == (1, 2)
    again = runner.json("episode", "three@1", "--task", "typo")["runs"]
    assert {run["condition"]: run["outcome"] for run in again} == {
        "alone": "fail",
        "skill": "pass",
        "server": "pass",
    }
    runner("export", "site")


def test_a_bundle_of_protocol_3_brings_its_scores_and_treatments(runner):
    said = json.loads((unpack("protocol-3", runner.folder / "whole") / "said.json").read_text())
    imported = runner.json("import", "bundle", GOLDEN / "protocol-3.bundle")
    assert runner.json("verify")["ok"]
    then = [run for run in said["runs"] if run["episode"] == imported["episode"]]
    keys = ("id", "outcome", "score", "scores", "revision", "tools_used", "skills_used")
    assert len(then) == 9
    assert within([{key: run[key] for key in keys} for run in then], runner.json("runs"))


def test_a_signed_export_of_protocol_3_passes_its_audit(runner):
    site = unpack("protocol-3-export", runner.folder / "site")
    audit = runner.json("audit", site, "--signer", GOLDEN / "protocol-3-signer.pub", "--head", HEAD_3)
    assert audit["ok"] and audit["head"] == HEAD_3


def without_intervals(said):
    """That release's intervals over tasks were too narrow."""
    if isinstance(said, dict):
        return {key: without_intervals(value) for key, value in said.items() if key != "task_interval"}
    return list(map(without_intervals, said)) if isinstance(said, list) else said


def unpack(name, folder):
    with tarfile.open(GOLDEN / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def golden_runs():
    return json.loads((GOLDEN / "format-1/runs.json").read_text())


def within(before, now):
    """A later release may add fields."""
    if isinstance(before, dict):
        return all(within(value, now[key]) for key, value in before.items())
    if isinstance(before, list):
        return len(before) == len(now) and all(map(within, before, now))
    return before == now
