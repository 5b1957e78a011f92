"""What is left out of a harness that is frozen from a checkout."""

import pytest

from episodes.store import Store
from tests.driver import commit, git, write
from versions.files import tree

KEPT = ["agent.py", ".gitignore", ".prompts/a", "dist/a.js", "dist/.vite/m", "node_modules/.bin/x"]
LEFT_OUT = [
    ".env",
    "dist/.env",
    "conf/.env",
    "prod.env",
    ".venv/bin/python",
    ".claude/local.json",
    ".cache/x",
]
IGNORED = ".env*\n*.env\n.venv/\ndist/\nnode_modules/*\n.claude/local.json\n"


def frozen(runner, more=""):
    settings = f'[harnesses.a]\nkind = "command"\npath = "../acme"\nrun = "true"\n{more}'
    done = runner("freeze", runner.bench(settings + '[agents.a]\nharness = "a"\n'))
    objects, version = Store(runner.store).objects, runner.records("version")[-1]["version"]
    files = tree.walk(objects, objects.get_json(version)["harnesses"]["a"]["files_tree"])
    return {path.decode() for path, entry in files if entry.is_file}, done.stderr


@pytest.mark.parametrize("is_repository", [True, False])
def test_ignored_dot_files_are_left_out_and_named(runner, is_repository):
    files = dict.fromkeys([*KEPT, *LEFT_OUT], "x") | {".gitignore": IGNORED, ".cache/.gitignore": "*"}
    acme = write(runner.folder / "acme", files)
    if is_repository:
        commit(acme, "one", {})
    found, said = frozen(runner)
    assert found == set(KEPT) and "conf/.env" in said and ".venv" in said
    if is_repository:
        commit(acme, "two", {})
        frozen(runner)
        assert len(runner.records("version")) == 1
        git(write(acme, {".env.example": "x"}), "add", "--force", ".env.example")
        assert frozen(runner, 'include = [".venv"]\n')[0] == {*KEPT, ".env.example", ".venv/bin/python"}
