"""A harness that is a local pip or npm package, built in the jail with the real build tools."""

import json

import pytest

from tests.driver import commit, write

pytestmark = pytest.mark.slow

PYPROJECT = """
[project]
name = "acme"
version = "1.0"
optional-dependencies.talk = ["cowsay==6.1"]
scripts.acme = "acme:main"
"""
MAIN = "import cowsay, mine, sys\ndef main(): print(%r, [each for each in sys.path if 'task' in each])\n"


def test_a_python_package_is_built_again_after_an_edit_and_its_commit_is_shown(runner):
    repo = runner.folder / "acme"
    files = {"pyproject.toml": PYPROJECT, "src/acme/__init__.py": MAIN % "one", ".gitignore": "build\n"}
    head = commit(repo, "Start", files)
    write(repo, {"build/bdist.linux/x": "", "build/lib/acme/__init__.py": "raise SystemExit('stale')"})
    run = "PYTHONPATH=/harness/lib:$PYTHONPATH acme"
    settings = f'agents.a.harness = {{ kind = "command", path = "h", pip = ["..[talk]"], run = "{run}" }}'
    task = 'env.PYTHONPATH = "/of-the-task"\n[[checks]]\nrun = "true"'
    bench = runner.bench(settings, task, {"h/lib/mine.py": ""}, name="bench").rename(repo / "bench")
    first = runner.runs(bench, "--note", "as it was")["a"]
    assert (first["answer"], first["harness_commit"], first["harness_dirty"]) == ("one []\n", head, False)
    write(repo, {"src/acme/__init__.py": MAIN % "two"})
    assert "Installing" not in runner("freeze", bench).stderr
    second = runner.runs(bench)["a"]
    assert (second["answer"], second["harness_dirty"]) == ("two []\n", True)
    for listing in (runner("episodes").stdout, runner("leaderboard", "bench").stdout):
        assert f"{head[:8]} (dirty)" in listing and "as it was" in listing
    write(repo, {"setup.py": f"open({str(runner.folder / 'escaped')!r}, 'w')"})
    assert "No such file" in runner.error("freeze", bench)
    assert not (runner.folder / "escaped").exists()


def test_an_npm_package_is_built_with_its_own_script(runner):
    package = {
        "name": "@me/acme",
        "bin": {"acme": "dist/cli.js"},
        "files": ["dist"],
        "scripts": {"build": "mkdir dist && cp cli.js dist/"},
        "peerDependencies": {"semver": "7.6.3"},
        "optionalDependencies": {"fsevents": "2.3.3"},
    }
    program = "#!/usr/bin/env node\nconsole.log(require('semver').major('7.0.0'))"
    write(runner.folder / "acme", {"package.json": json.dumps(package), "cli.js": program})
    bench = runner.bench('agents.a.harness = { kind = "command", npm = ["../acme"], run = "acme" }')
    run = runner.runs(bench)["a"]
    assert (run["answer"], run["harness_commit"]) == ("7\n", None)
