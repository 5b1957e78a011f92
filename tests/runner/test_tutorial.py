"""Follows docs/tutorial.md as it is written, with the real harness in the real jail. Only the model is scripted."""

import re
import shlex
import shutil
import tomllib

import pytest
import tomlkit

from tests.driver import PROJECT, commit, write
from tests.models import KEY, scripted_server

PAGE = (PROJECT / "docs/tutorial.md").read_text()
SOLVES = """
[[steps]]
run = '''echo 'echo "Hello, $1!"' > greet.sh'''
[[steps]]
say = "It greets by name."
"""
ACME = """
import json, os, sys, urllib.request
def main():
    asked = {"model": os.environ["RUNNER_MODEL"], "max_tokens": 99, "system": "Use the shell."}
    asked["messages"] = [{"role": "user", "content": sys.argv[1]}]
    url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"content-type": "application/json"}
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(asked).encode(), headers)))
    os.system(reply["content"][-1]["input"]["command"])
"""


def blocks():
    """Each fenced block's language and text, with the prose that leads up to it."""
    return re.findall(r"(.*?)^```(\w*)\n(.*?)^```\n", PAGE, re.DOTALL | re.MULTILINE)


def keep_on_loopback(settings, url):
    """Gives every agent with a model the scripted server as its provider, so that no real one is ever asked."""
    benchmark = tomllib.loads(settings.read_text())
    benchmark["providers"] = {"loopback": {"api": "anthropic", "url": url, "key_env": "ANTHROPIC_API_KEY"}}
    for agent in benchmark["agents"].values():
        if "model" in agent:
            agent["provider"] = "loopback"
    settings.write_text(tomlkit.dumps(benchmark))


def follow(runner, url, model):
    """Does what the page says. Returns what the commands printed, by their verb."""
    printed = {}
    for prose, language, text in blocks():
        if "$ANTHROPIC_API_KEY" in prose:
            assert model.served == [], "the steps before the key must be free"
            runner.env["ANTHROPIC_API_KEY"] = KEY
        if "Now edit its source" in prose:
            write(runner.folder / "acme", {"acme.py": ACME.replace("Use the shell.", "Act.")})
        if language == "toml":
            settings = runner.folder / re.findall(r"to the end of `([^`]+)`", prose)[-1]
            settings.write_text(f"{settings.read_text()}\n{text}")
            keep_on_loopback(settings, url)
            continue
        assert language == "sh"
        for line in text.splitlines():
            program, verb, *args = shlex.split(line)
            assert program == "runner"
            args = [runner.json("episodes")[-2]["episode"] if word == "EARLIER" else word for word in args]
            printed.setdefault(verb, []).append(runner(verb, *args).stdout)
    return printed


@pytest.mark.slow
def test_the_tutorial_gives_what_it_says(runner):
    tests = "const test = require('node:test'), m = require('../m.js');\n"
    project = {"package.json": '{"scripts": {"test": "node --test"}}', "m.js": ""}
    commit(runner.folder / "project", "Start", project)
    commit(
        runner.folder / "project",
        "Add f",
        {"m.js": "exports.f = () => {};", "test/m.js": tests + "test('f', () => m.f());"},
    )
    package = '[project]\nname = "acme"\nversion = "1"\nscripts.acme = "acme:main"'
    head = commit(runner.folder / "acme", "Start", {"pyproject.toml": package, "acme.py": ACME})
    with scripted_server(SOLVES) as (url, model):
        printed = follow(runner, url, model)
    *episodes, _, own, committed, edited = runner.json("episodes")
    assert [each["checkouts"] for each in (committed, edited)] == [
        [{"harness": "acme", "commit": head, "dirty": dirty}] for dirty in (False, True)
    ]
    assert "pip/acme.py" in printed["report"][-1] and "1/1" in printed["report"][-1]
    arms = runner.json("report", own["episode"])["arms"]
    assert [(arm["arm"], arm["scored"]) for arm in arms] == [("plain", 1), ("tests-first", 1)]
    assert [episode["label"] for episode in episodes] == ["shop@1"] * 2 + ["shop@2"] * 3
    scripted, rehearsed, real, compared = (
        runner.json("runs", "--episode", episode["episode"]) for episode in episodes[1:]
    )
    assert [run["outcome"] for run in scripted + real + compared] == ["pass"] * 12
    assert [(run["outcome"], run["flags"]) for run in rehearsed] == [("fail", ["scripted_model"])]
    assert all(
        run["harness_kind"] == "claude-code" and run["usage"]["cost_usd"] > 0 for run in real + compared
    )
    assert "It greets by name." in printed["show"][-1]
    report = runner.json("report", episodes[-1]["episode"])
    assert {(row["baseline"], row["arm"], row["enough_runs"]) for row in report["comparisons"]} == {
        ("sonnet", "haiku", False)
    }
    assert sorted(arm["scored"] for arm in report["arms"]) == [2, 3]
    assert printed["report"][0] != printed["report"][1]
    shutil.rmtree(runner.store)  # the harness is large
