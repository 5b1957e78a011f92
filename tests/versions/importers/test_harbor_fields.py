"""Every field of Harbor's task.toml is carried over, noted, or a reason to skip the task."""

import ast
import subprocess
import sys

import pytest

from episodes.build import registries
from tests.driver import write
from tests.versions.importers.test_harbor import DOCKERFILE, FROM, SOLVE, TASK, TEST, imported, notes
from versions.errors import InputError
from versions.importers.harbor import fields

SEPARATE = "[verifier]\nenvironment_mode = 'separate'\n"
OWN_IMAGE = {"task.toml": SEPARATE, "tests/Dockerfile": "FROM python:3.13-slim\nCOPY . /tests/"}


@pytest.mark.slow
def test_we_know_every_field_of_the_harbor_package(tmp_path):
    install = ["pip", "install", "--no-deps", "--only-binary", ":all:", "--python", sys.executable]
    subprocess.run(
        [registries.uv(), *install, "--target", tmp_path, f"harbor=={fields.RELEASE}"],
        check=True,
        cwd=tmp_path,
    )
    module = ast.parse((tmp_path / "harbor/models/task/config.py").read_text())
    classes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}

    def declared(name):
        inherited = [each for base in classes[name].bases if base.id in classes for each in declared(base.id)]
        return inherited + [node for node in classes[name].body if isinstance(node, ast.AnnAssign)]

    def unknown(name, known):
        for node in declared(name):
            key, annotation = node.target.id, ast.unparse(node.annotation)
            seen.add(key)
            if key not in known.names:
                yield f"{name}.{key}"
            elif key not in (*known.noted, *known.refused):  # which covers all that is inside
                for inner in (each for each in classes if each in annotation):
                    yield from unknown(inner, known.tables.get(key, fields.Fields()))

    seen = set()
    assert list(unknown("TaskConfig", fields.TASK)) == []
    assert {"allowed_hosts", "retries", "exclude"} <= seen


def test_valid_settings_are_carried_over_and_the_rest_are_named(tmp_path):
    config = """novel = 1
[metadata]
a = 1
[environment]
os = "Linux"
memory = "2G"
env = { A = "${X:-}", B = "a${b}" }
healthcheck = { command = "true", retries = 9 }
[solution.env]
C = "d e"
"""
    prompt = "<!-- a CANARY -->\n# canary 2\n\n  Do it.\n# canary\n"
    task, folder = imported(tmp_path, {"task.toml": config, "instruction.md": prompt})
    assert task["env"] == {"A": "", "B": "a${b}"} and "not 2048MiB" in notes(folder)
    assert (folder / "prompt.md").read_text() == "  Do it.\n# canary\n"
    assert "env 'C=d e' /solution/" in (folder / SOLVE).read_text()
    assert "left out: `metadata`, `environment.healthcheck.retries`" in notes(folder)
    assert "are ignored: `novel`" in notes(folder)


def test_an_empty_verifier_environment_is_a_grader_on_the_tasks_image(tmp_path):
    config = "artifacts = ['/app/a/', '/app/a/b', '/app']\n[environment.env]\nA = 'b'\n[verifier.environment]"
    task, folder = imported(tmp_path, {"task.toml": config})
    assert task["grader"] == {"artifacts": ["/logs/artifacts", "/app/a"]}
    assert "variables.sh A " in task["checks"][0]["run"] and "/app is left out" in notes(folder)


def test_a_graders_installs_move_to_its_own_build(tmp_path):
    config = "[environment]\ncpus = 1\n[verifier.environment]\ncpus = 2"
    task, folder = imported(tmp_path, OWN_IMAGE | {"task.toml": config, TEST: "pip install a==1\npytest"})
    assert task["grader"]["toolchain"]["run"][-2][-1].endswith("install a==1") and "shelf" not in task
    assert [path.read_text() for path in folder.glob("grader/**/test.sh")] == ["true\npytest"]
    assert task["limits"]["cpus"] == 2


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"trajectory.json": "{}"}, "trajectory.json"),
        ({"task.toml": "[[verifier.collect]]\ncommand = 'a'"}, "verifier.collect"),
        ({"task.toml": "[verifier.environment]\ngpus = 1"}, "GPU"),
        ({"task.toml": "[verifier.env]\nOPENAI_API_KEY = '${OPENAI_API_KEY:-}'"}, "model to judge"),
        ({"task.toml": "[verifier]\nenvironment_mode = 1"}, "should be"),
        ({"task.toml": "[verifier]\nuser = []"}, "should be"),
        ({"task.toml": f"artifacts = [1]\n{SEPARATE}"}, "should be"),
        ({"task.toml": f"artifacts = ['a']\n{SEPARATE}"}, "absolute path"),
        ({"task.toml": f"artifacts = ['/usr']\n{SEPARATE}"}, "grader's own tools"),
        ({"task.toml": f"artifacts = [{{source = '/a', service = 'db'}}]\n{SEPARATE}"}, "several containers"),
        (OWN_IMAGE | {TEST: "pip install -e /app"}, "installs packages as it runs"),
        ({DOCKERFILE: f"{FROM}USER 7", TEST: "test $(id -u) = 7"}, "not root"),
    ],
)
def test_what_would_change_a_task_skips_it(tmp_path, files, reason):
    with pytest.raises(InputError, match=reason):
        imported(tmp_path, files)


def test_an_import_ends_with_its_totals(runner):
    for name, solution in {"a": "true", "b": "gem install b", "c": "cargo install c"}.items():
        write(runner.folder / "in" / name, TASK | {SOLVE: solution})
    lines = runner("import", "harbor", "in", "out").stdout.splitlines()
    assert lines[-2] == "Skipped 2 tasks: its solution needs a network"
