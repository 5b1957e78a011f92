"""A real harness, Claude Code, against a scripted model."""

import json
import statistics
import subprocess

from tests.speed.timing import RUNNER, bench, episode, say, seconds

SETTINGS = """[agents.a]
harness = { kind = "claude-code", release = "2.1.358" }
model = "claude-sonnet-4-6"
effort = "medium"
"""


def _json(*command):
    return json.loads(subprocess.run([RUNNER, *command, "--json"], capture_output=True, check=True).stdout)


def measure(folder):
    store = folder / "store"
    rehearsal = [*episode(bench(folder / "b", SETTINGS), store, 1), "--rehearse"]
    seconds(rehearsal)
    sizes = _json("space", "--store", store)["parts"]
    ratio = sum(sizes.values()) / sizes["programs"]
    say("the store after one run", f"{sum(sizes.values()) / 2**20:.0f} MiB, {ratio:.2f}x the harness")
    whole = statistics.median(seconds(rehearsal) for _ in range(7))
    own = statistics.median(run["wall_ms"] for run in _json("runs", "--store", store)) / 1000
    say("a warm one-attempt rehearsal", f"{whole:.2f} s, {whole / own:.1f}x the attempt's {own:.2f} s")
