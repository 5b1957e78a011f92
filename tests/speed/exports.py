"""Exports of many tasks with hidden files."""

import os

from tests.driver import agents, write
from tests.speed.timing import RUNNER, WORK, episode, say, seconds


def _export_and_episode(folder, count, attempts=1):
    files = {"benchmark.toml": f'name = "b"\n{agents(a=WORK)}[[checks]]\nrun = "sh /hidden/check.sh"'}
    for number in range(count):
        files[f"tasks/t{number}/prompt.md"] = f"Write 42 to f, for the {number}th time."
        files[f"tasks/t{number}/hidden/check.sh"] = f"echo task {number}\n" * 20 + "grep -q 42 f\n"
    ran = seconds(episode(write(folder / "b", files), folder / "store", attempts, 2))
    return seconds([RUNNER, "export", folder / "site", "--store", folder / "store"]), ran


def audit(folder):
    _export_and_episode(folder, 100, attempts=20)
    before = os.times()
    taken = seconds([RUNNER, "audit", folder / "site"])
    processor = sum(os.times()[2:4]) - sum(before[2:4])
    say("audit of 2,000 runs", f"{processor:.1f} s of CPU time, in {taken:.1f} s")


def measure(folder):
    few, _ = _export_and_episode(folder / "few", 100)
    many, ran = _export_and_episode(folder / "many", 1000)
    say("export of 1,000 tasks, against 100", f"{many:.1f} s, {many / few:.1f}x")
    say("the same, against its episode", f"{many / ran:.2f}x its {ran:.1f} s")
