"""Uses from outside what the second release added, as `observe` does for the first.

What it offered is in second_release.json. Never change that file to make a test pass. To observe something more, add
it here and record it again with that release's own Python:

    python -m tests.promises.second_tour SECOND_RELEASE/.venv/bin/python
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.driver import Runner, agents, check, write
from tests.promises import observe

RECORDED = Path(__file__).with_name("second_release.json")
SETTINGS = f"""
name = "week"
grade_timeouts = true
red_lines = [{{ metric = "pass_rate", at_least = 0.5 }}]
prices.scripted = {{ input = 1.0, output = 2.0 }}
providers.scripted = {{ api = "openai", script = "model.toml" }}
harnesses.asks = {{ kind = "command", path = "harness", run = "python3 /harness/agent.py" }}
agents.asks = {{ harness = "asks", model = "scripted", provider = "scripted", env = {{ MOOD = "calm" }} }}
{agents(writes="echo 42 > out; echo leaked-token > notes; echo scrap > scrap; chmod 600 out")}"""
ASKS = """
import json, os, urllib.request
body = {"model": "scripted", "messages": [{"role": "user", "content": "What is it?"}]}
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())
open("out", "w").write(json.load(reply)["choices"][0]["message"]["content"] + "\\n")
"""
PATCH = "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n@@ -1 +1 @@\n-a\n+b\n"
SOURCES = {
    "harbor/t/task.toml": "",
    "harbor/t/instruction.md": "Make a file named done.",
    "harbor/t/environment/Dockerfile": "FROM ubuntu:24.04\nWORKDIR /app\n",
    "harbor/t/tests/test.sh": "echo 1 > /logs/verifier/reward.txt\n",
    "records.jsonl": json.dumps(
        {
            "instance_id": "pallets__flask-1",
            "repo": "pallets/flask",
            "version": "2.0",
            "base_commit": "a" * 40,
            "problem_statement": "It breaks.",
            "patch": PATCH.format("app.py"),
            "test_patch": PATCH.format("tests/test_a.py"),
            "FAIL_TO_PASS": ["tests/test_a.py::test_new"],
            "PASS_TO_PASS": [],
        }
    ),
}
# FIRST is the first episode, and ASKS and WRITES are the newest runs of those agents.
TOUR = """
episode monday --attempts 2 --seed 1 --jobs 1
episode tuesday --attempts 2 --reuse --dry-run
episode tuesday --attempts 2 --reuse --seed 1 --jobs 1
episodes
report latest --against FIRST
gate latest --against FIRST
regrade latest wednesday --checks-only --reason r --author me
leaderboard week
show ASKS --requests
correct WRITES --redact leaked-token --dry-run --reason r --author me
correct WRITES --redact leaked-token --reason r --author me
correct WRITES --withdraw scrap --reason r --author me
space
export site --dry-run
export site --sign key
audit site --signer key.pub
audit site --signer other.pub
import harbor harbor from-harbor --machines
import swebench records.jsonl from-swebench --namespace r.invalid/swe
"""
PAGES = """
/benchmarks/week /episodes/{episode}?show=disagree&sort=hardest /episodes/{episode}/verdict /runs?outcome=not_pass
/runs/{run}/requests /runs/{run}/transcript?page=last /compare?a={run} /protocol/v2
/compare?a={first}:asks&b={episode}:asks&across=1
"""


def write_the_week(folder):
    """Tuesday adds a task to Monday's, and Wednesday makes its check stricter."""
    same = check("diff /hidden/out out", "command")
    days = {
        "monday": {"one": same},
        "tuesday": {"one": same, "two": same},
        "wednesday": {"one": same, "two": same + check("test ! -e scrap", "command", name="tidy")},
    }
    for day, tasks in days.items():
        files = {
            "benchmark.toml": SETTINGS,
            "model.toml": 'steps = [{ say = "42" }]',
            "harness/agent.py": ASKS,
        }
        for name, keys in tasks.items():
            parts = {"prompt.md": "Write the answer to `out`.", "task.toml": keys, "hidden/out": "42\n"}
            files |= {f"tasks/{name}/{part}": text for part, text in parts.items()}
        write(folder / day, files)


def tour(runner):
    write_the_week(write(runner.folder, SOURCES))
    for name in ("key", "other"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", runner.folder / name]
        subprocess.run(keygen, check=True)
    seen, ids = {}, {}
    for call in TOUR.strip().splitlines():
        done = runner(*(ids.get(word, word) for word in call.split()), "--json", code=None)
        seen[call] = {"exit": done.returncode, "json": (answer := json.loads(done.stdout))}
        if call.startswith("episode ") and "runs" in answer:
            ids.setdefault("FIRST", answer["episode"])
            ids |= {
                run["agent"].upper(): run["id"]
                for run in answer["runs"]
                if run["episode"] == answer["episode"]
            }
    return seen


def routes(runner):
    """It needs the store that `tour` leaves."""
    runs = sorted(runner.json("runs"), key=lambda run: run["task"])
    last = next(run for run in reversed(runs) if run["agent"] == "asks")
    ids = {"run": last["id"], "episode": last["episode"], "first": runs[0]["episode"]}
    with runner.serving("view") as url:
        return observe.pages(observe.asker(url, ids), PAGES)


def versions(runner):
    """Each shipped example's version under protocol 2."""
    for name in observe.EXAMPLES:
        runner("init", name, "--example", name)
    return {name: runner.json("freeze", name)["version"] for name in observe.EXAMPLES}


def record(python):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        toured, other = (
            Runner(Path(folder), [python, "-I", "-B", "-m", "runner"]) for folder in (first, second)
        )
        seen = {"calls": tour(toured), "routes": routes(toured)}
        seen["flags"] = {command: observe.flags(other, command) for command in observe.commands(other)}
        seen["examples"] = versions(other)
    observe.save(seen, RECORDED)


if __name__ == "__main__":
    record(sys.argv[1])
