"""The `pip` and `npm` packages of a `command` harness, and the manual's recipes that use them."""

import json
import os
import re

import pytest

from episodes.store import Store, find
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.traffic import Traffic
from tests.driver import PROJECT
from tests.models import KEY, base_url, scripted_server

pytestmark = pytest.mark.slow


OWN = {
    "h/agent.py": """
import subprocess, sys, beside, cowsay
subprocess.run([sys.executable, "-c", "import cowsay; print('own python')"], check=True)
subprocess.run("python3 -c 'import cowsay' 2>/dev/null || echo not in python3", shell=True)
""",
    "h/beside.py": "",
    "h/agent.mjs": """
import semver from "semver"; import { execSync } from "child_process";
console.log("own node", semver.major("7.0.0"));
execSync(`node -e 'require("semver")' 2>/dev/null || echo not in node`, { stdio: "inherit" });
""",
}
RUN = """cowsay -t moo | grep -o moo; semver -i 1.2.3; harness-python /harness/agent.py; harness-node /harness/agent.mjs
command -v python3 node | grep runner; env | grep -E '^(PYTHON|NODE|LD_)'; true"""


def test_packages_are_frozen_with_a_command_and_stay_out_of_the_tasks_python_and_node(runner):
    settings = f"""
        [agents.a.harness]
        kind = "command"
        path = "h"
        pip = ["cowsay==6.1"]
        npm = ["semver@7.6.3"]
        run = {json.dumps(RUN)}
    """
    run = runner.runs(runner.bench(settings, '[[checks]]\nrun = "! command -v cowsay"', OWN))["a"]
    assert run["answer"].splitlines() == [
        "moo",
        "1.2.4",
        "own python",
        "not in python3",
        "own node 7",
        "not in node",
    ]
    assert run["outcome"] == "pass"
    changed = runner("freeze", runner.bench(settings, files={"h/beside.py": "# changed"}))
    assert "Installing" not in changed.stdout + changed.stderr
    assert "only a `command`" in runner.error(
        "freeze", runner.bench(settings.replace('"command"', '"codex"'))
    )


WHOLE_FILE = "[[steps]]\nsay = " + json.dumps("out\n```\nhello\n```\n") + "\n"
RECIPES = {
    "aider": ("openai", WHOLE_FILE * 9),  # the examples in its prompt pass for earlier replies
    "pi": ("anthropic", '[[steps]]\nrun = "echo hello > out"'),
}
IN_A_REPO = """
setup = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm start"
[[checks]]
run = "grep -x hello out && test $(git status --porcelain | wc -l) = 1"
"""


@pytest.mark.skipif(not os.environ.get("RECIPES"), reason="fetching them takes minutes; set RECIPES=1")
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_of_the_manual_passes_a_task(runner, name):
    recipe = re.search(
        rf"### {name}\n```toml\n(.*?)```", (PROJECT / "docs/own-agent.md").read_text(), re.DOTALL
    )[1]
    api, script = RECIPES[name]
    runner.env["TEST_KEY"] = KEY
    with scripted_server(script) as (url, _):
        provider = f'provider = "p"\n[providers.p]\napi = "{api}"\nurl = "{base_url(url, api)}"\nkey_env = "TEST_KEY"'
        files = {"tasks/t/files/main.py": "def main(): pass\n"}
        run = runner.runs(runner.bench(recipe + provider, IN_A_REPO, files))[name]
    assert (run["outcome"], run["exit_code"], run["flags"]) == ("pass", 0, [])
    store = Store(runner.store)
    traffic = Traffic.read(store.objects.get(find.run(store, run["id"])["traffic_blob"]))
    first = traffic.exchanges[0]
    body = traffic.request(first)
    assert DIALECTS[first["dialect"]].effort(body) == "low" and "Do it." in str(body)
    assert ("Check the premise first." in str(body.get("system"))) == (name == "pi")
