"""Stores that earlier releases wrote. They must open whole, for ever."""

import json
import shutil

from tests.driver import PROJECT

HEAD = "17:58320a5e17e36f8acc259d35b415e9669c879b3e3b92f16d2e78f59210f4c2fa"


def test_a_store_of_format_1_verifies_reads_the_same_and_still_runs(runner):
    shutil.copytree(PROJECT / "tests/golden/format-1", runner.store)
    assert runner.json("verify", "--head", HEAD)["redacted"] == 1
    then = json.loads((runner.store / "runs.json").read_text())
    for before, now in zip(then, runner.json("runs"), strict=True):
        assert within(before, now)
    modelled = next(run for run in then if run["model"])
    assert runner.json("replay", modelled["id"])["same"]
    assert runner.runs("gold@1", "--agent", "agent")["agent"]["input_hash"] == modelled["input_hash"]
    runner("export", "site")


def within(before, now):
    """A later release may add fields."""
    if isinstance(before, dict):
        return all(within(value, now[key]) for key, value in before.items())
    if isinstance(before, list):
        return len(before) == len(now) and all(map(within, before, now))
    return before == now
