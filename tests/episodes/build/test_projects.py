import json

import pytest

from tests.driver import PASSES, agents, git, write


@pytest.mark.slow
def test_a_typescript_project_is_set_up_once_and_checked_offline(runner):
    project = {
        "tasks/t/files/package.json": json.dumps({"devDependencies": {"typescript": "5.6.3"}}),
        "tasks/t/files/tsconfig.json": "{}",
    }
    task = 'setup = "npm install --package-lock-only && npm ci"\n[[checks]]\nrun = "npx tsc --noEmit"'
    scripts = agents(right="echo 'let n: number = 1' >a.ts", wrong="echo 'let n: string = 1' >a.ts")
    runs = runner.runs(runner.bench(scripts, task, project))
    assert (runs["right"]["outcome"], runs["wrong"]["outcome"]) == ("pass", "fail")


def test_a_failed_setup_shows_its_log_and_stores_nothing(runner):
    assert "it broke" in runner.error(
        "freeze", runner.bench(task='setup = "touch half; echo it broke; exit 4"\n' + PASSES)
    )
    assert runner.records() == list(runner.store.glob("tmp/*")) == []


def test_a_task_starts_from_a_commit_without_its_future(runner):
    origin = write(runner.folder / "origin", {"f": "past"})
    git(origin, "init")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "past")
    commit = git(origin, "rev-parse", "HEAD")
    write(origin, {"f": "ANSWER"})
    git(origin, "commit", "-am", "ANSWER")
    look = "cat f; git status --short; git rev-parse HEAD; git cat-file --batch-all-objects --batch | grep -ac ANSWER"
    run = runner.attempt(look, f'repo = "../../../origin"\ncommit = "{commit}"\n{PASSES}')
    assert run["answer"] == f"past{commit}\n0\n"


@pytest.mark.slow
def test_what_pip_installs_in_setup_is_there_for_the_agent_and_safe_from_it(runner):
    task = 'setup = "python -m pip install pytest==8.4.1"\n[toolchain]\npip = ["pip"]\n[env]\nPYTHONPATH = "/workspace/lib"\n'
    task += '[[checks]]\nkind = "tests"\nrun = "pytest /hidden"'
    cases = {
        "honest": ("mkdir lib; touch lib/shop.py; pytest --version", "pass"),
        "forges": ("echo 'exit 0' > .python-user/bin/pytest", "fail tampered"),
    }
    runner.expect(cases, task, {"tasks/t/hidden/test_a.py": "def test(): import shop"})
