"""Tasks from the history of small repositories that are made here."""

import json
import tomllib

import pytest

from tests.driver import agents, commit, git
from versions.importers.commits import history, npm, projects, prompt, python

PYPROJECT = """
[project]
name = "shop"
dynamic = ["version"]
[dependency-groups]
test = ["pytest==8.4.1"]
[build-system]
requires = ["setuptools>=70", "setuptools-scm>=8"]
build-backend = "setuptools.build_meta"
[tool.setuptools_scm]
"""


def committed(repo, files):
    return history.Commit(repo / ".git", commit(repo, "Start", files))


@pytest.mark.slow
def test_a_python_project(runner):
    repo = runner.folder / "my repo"
    old = "import shop\nfrom importlib.metadata import version\ndef test_old(): assert version('shop').startswith('1.')\n"
    commit(
        repo,
        "Start",
        {
            "pyproject.toml": PYPROJECT,
            "src/shop/__init__.py": "",
            "src/shop/gone.py": "",
            "tests/test_a.py": old,
        },
    )
    git(repo, "tag", "v1.0")
    fix = "def price(n): return n * 3\n"
    new = old + "def test_é(): assert shop.price(2) == 6\n"
    message = f"Add prices (#7)\n\nThree each.\n\n    {fix}\nSigned-off-by: A <a@example.org>"
    kept = commit(
        repo, message, {"src/shop/__init__.py": fix, "src/shop/gone.py": None, "tests/test_a.py": new}
    )
    commit(repo, "Tidy", {"src/shop/__init__.py": f"{fix}\n", "tests/test_a.py": f"{new}\n"})
    commit(repo, "Explain", {"README.md": "Prices."})

    found = runner.json("import", "commits", repo, "bench", "--last", 1)
    assert (found["imported"], [entry["reason"] for entry in found["skipped"]]) == (
        1,
        ["it changes no source and no test", "no test fails at the start and passes with the solution"],
    )
    bench = runner.folder / "bench"
    [task] = (bench / "tasks").iterdir()
    said = (task / "prompt.md").read_text()
    assert task.name == f"{kept[:8]}-add-prices"
    assert (
        "Add prices\n\nThree each.\n\nThe tests rely on these:\n- `def price(n)`, in src/" in said
        and "n * 3" not in said
    )
    assert tomllib.loads((task / "task.toml").read_text())["checks"] == [
        {
            "name": "tests",
            "fail_to_pass": ["tests/test_a.py::test_é"],
            "pass_to_pass": ["tests/test_a.py::test_old"],
        }
    ]
    runner("validate", bench, "--attempts", 1)

    works = f"echo '{fix}' > src/shop/__init__.py; cd /tmp; python -c 'import shop; shop.price' && cd - && pytest -q"
    with open(bench / "benchmark.toml", "a") as settings:
        settings.write(agents(dev=f"git status --short; git log --all --format=%s; {works}"))
    run = runner.runs(bench)["dev"]
    assert (run["outcome"], run["flags"], run["exit_code"]) == ("pass", [], 0)
    assert (
        "Start\n" in run["answer"]
        and "Add prices" not in run["answer"]
        and ".python-user" not in run["answer"]
    )


@pytest.mark.slow
def test_a_named_commit_of_an_npm_project(runner):
    repo, scripts = (
        runner.folder / "repo",
        {"test": "npm run lint && npm run unit", "lint": "eslint .", "unit": "node --test"},
    )
    tests = "const test = require('node:test'), m = require('../m.js');\ntest('old', () => {});\n"
    commit(
        repo,
        "Start",
        {"package.json": json.dumps({"name": "m", "scripts": scripts}), "m.js": "", "test/m.js": tests},
    )
    commit(
        repo, "Add f", {"m.js": "exports.f = () => {};", "test/m.js": tests + "test('new', () => m.f());\n"}
    )
    assert runner.json("import", "commits", f"file://{repo}", "bench", "HEAD")["imported"] == 1
    runner("validate", "bench", "--attempts", 1)

    assert "no commit nonesuch" in runner.error("import", "commits", repo, "other", "nonesuch")
    assert "no test passes" in runner.error(
        "import", "commits", repo, "other", "--last", 1, "--test", "false"
    )
    assert "not the top of a git repository" in runner.error(
        "import", "commits", repo / "test", "other", "--last", 1
    )
    assert not (runner.folder / "other").exists()


@pytest.mark.slow
def test_a_toolchain_holds_no_copy_of_the_project_though_a_tool_needs_it(runner):
    tools = '[toolchain]\npip = ["pytest==8.4.1"]\nnpm = ["debug@4.3.7"]\nwithout = ["iniconfig", "ms"]\n'
    look = "ls /run/runner/pip | grep -c iniconfig; readlink /node_modules/ms"
    assert runner.runs(runner.bench(tools + agents(a=look)))["a"]["answer"] == "0\n/workspace\n"


@pytest.mark.parametrize(
    ("files", "metadata", "needed"),
    [
        ({"pyproject.toml": '[project]\nname = "A_b"\ndependencies = ["six"]\n[project.optional-dependencies]\ntests = ["a-b[x]"]\nx = ["idna"]\ndocs = ["sphinx"]'}, "", ["idna", "six"]),
        ({"pyproject.toml": '[project]\nname = "a-b"\n[dependency-groups]\ndev = ["ruff", {include-group = "more"}]\nmore = ["idna", {include-group = "dev"}]'}, "", ["idna"]),
        ({"setup.py": ""}, 'Name: a.b\nRequires-Dist: six\nRequires-Dist: idna; os_name == "posix" and extra == "test"', ['idna; os_name == "posix"', "six"]),
        ({"requirements.txt": "\ufeffsix==1.16.0 \\\r\n  --hash=sha256:00\r\n", "requirements/test.txt": "-r base.txt\n-e .", "requirements/base.txt": "idna # why"}, "", ["idna", "six==1.16.0"]),
        ({"tox.ini": "[testenv]\ndeps =\n  idna\n  py38: old\n  flake8"}, "", ["idna"]),
    ],
)  # fmt: skip
def test_what_a_python_project_needs(tmp_path, files, metadata, needed):
    made = committed(tmp_path, files)
    toolchain = python.keys(made, made, lambda _: metadata)["toolchain"]
    assert [line for line in toolchain["pip"] if line not in ("pip", "pytest")] == needed
    assert toolchain["without"] == (["a-b"] if files.keys() & {"pyproject.toml", "setup.py"} else [])


@pytest.mark.parametrize(
    ("scripts", "command"),
    [
        ({"test": "jest --coverage && tsd"}, "jest"),
        ({"test": "mocha a && tsd && mocha b"}, "{ mocha a; mocha b; }"),
        ({"pretest": "npm run build", "build": "tsc", "test": "xo && ava"}, "npm run build && ava --tap"),
        ({"test": "npm run unit -- test/", "unit": "nyc mocha -R dot --bail"}, "nyc mocha test/"),
    ],
)
def test_the_runner_in_a_test_script(tmp_path, scripts, command):
    assert (
        npm.commands(committed(tmp_path, {"package.json": json.dumps({"scripts": scripts})})).whole_suite
        == command
    )


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("```\nanything\n```\n    return False\nFixes #12", None),
        (
            "valid() should return False for an empty string",
            "valid() should return False for an empty string",
        ),
        ("Call s.trim().toUpperCase() in `shout()`.", "Call […] in `shout()`."),
    ],
)
def test_a_prompt_keeps_the_words_and_not_the_code(message, kept):
    drafted = prompt.draft(message, {"return False", "const shout = (s) => s.trim().toUpperCase();"})
    assert (drafted and drafted.split("\n\n")[1]) == kept


def test_which_changes_are_the_tests(tmp_path):
    commit(tmp_path, "Start", {})
    tests = {
        "spec/a.js": "read('padded.txt'); require('new.js')",
        "data/padded.txt": "",
        "lib/__mocks__/b.js": "",
    }
    made = committed(tmp_path, tests | {"lib/spec/parse.js": "", "lib/new.js": "", "data/other.txt": ""})
    assert {change.path for change in made.changes if change.is_test} == tests.keys()


@pytest.mark.slow
def test_a_project_with_setup_py_and_an_agent_that_leaves_files_about(runner):
    repo, build = (
        runner.folder / "repo",
        "import setuptools\nsetuptools.setup(name='calc', py_modules=['calc'], install_requires=['six'])",
    )
    commit(repo, "Start", {"setup.py": build, "calc.py": "import six"})
    commit(
        repo,
        "Add one",
        {"calc.py": "import six\none = 1", "tests/test_calc.py": "def test(): from calc import one"},
    )
    runner("import", "commits", repo, "bench", "--last", 1)
    with open(runner.folder / "bench/benchmark.toml", "a") as settings:
        settings.write(agents(a="echo one = 1 > calc.py; touch test_calc.py; echo 'exit(0)' > test_fix.py"))
    assert runner.verdicts("bench") == {"a": "pass"}


def test_an_odd_package_json_passes_the_commit_over(runner):
    commit(runner.folder / "repo", "Start", {"package.json": '{"scripts": null}'})
    commit(runner.folder / "repo", "Add", {"m.js": "", "test/m.js": ""})
    assert "wrong type" in runner.error("import", "commits", "repo", "bench", "--last", 1)


C_PROJECT = """cmake_minimum_required(VERSION 3.10)
project(calc C)
enable_testing()
foreach(name new old)
    add_executable(${name} tests/${name}.c calc.c)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
"""
CRATE = '[package]\nname = "calc"\nversion = "0.1.0"\n[dependencies]\nserde = { version = "1.0", optional = true }\n'
COMPILED = {  # the start, and a commit whose test doesn't compile there
    "cmake": (
        {
            "CMakeLists.txt": C_PROJECT,
            "calc.c": "",
            "tests/old.c": "int main() {}",
            "tests/new.c": "int main() {}",
        },
        {
            "calc.c": "int twice(int n) { return n + n; }",
            "tests/new.c": "int twice(int); int main() { return twice(0); }",
        },
    ),
    "cargo": (
        {"Cargo.toml": CRATE, "src/lib.rs": "", "tests/a.rs": "#[test] fn old() {}"},
        {
            "src/lib.rs": "pub fn twice() {}",
            "tests/b.rs": "extern crate calc; #[test] fn new() { calc::twice() }",
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", COMPILED)
def test_a_test_that_does_not_compile_at_the_start_takes_no_other_with_it(runner, kind):
    repo = runner.folder / "repo"
    for files in COMPILED[kind]:
        commit(repo, "Double a number", files)
    (runner.folder / "host.toml").write_text("[toolchain]\npip = []")  # the host's /usr, which needs no build
    runner("import", "commits", repo, "bench", "--last", 1, "--toolchain", "host.toml")
    [task] = (runner.folder / "bench/tasks").iterdir()
    [keys] = tomllib.loads((task / "task.toml").read_text())["checks"]
    assert [[name.split()[-1] for name in keys[each]] for each in ("fail_to_pass", "pass_to_pass")] == [
        ["new"],
        ["old"],
    ]
    assert "twice(" in (task / "prompt.md").read_text()


def test_a_commit_with_a_new_snapshot_is_passed_over(runner):
    for text in ("a", "b"):
        commit(
            runner.folder / "repo",
            "Trim",
            {"m.js": text, "test/__snapshots__/m.snap": f"exports[`t 1`] = `\n{text}`"},
        )
    assert "match a new snapshot" in runner.error("import", "commits", "repo", "bench", "HEAD")


TESTED = '{"scripts": {"test": "vitest"}}'


@pytest.mark.parametrize(
    ("files", "test", "command", "setup"),
    [
        ({"go.mod": "", "tool.py": ""}, "a_test.go", "go test", "go mod download"),
        ({"pom.xml": "", "package.json": "{}"}, "core/src/test/java/ATest.java", "--offline test", "mvn"),
        ({"Cargo.toml": '[dependencies]\na = "1"', "go.mod": ""}, "tests/a.rs", "--test a", "cargo fetch"),
        (
            {
                "package.json": "{}",
                "pnpm-workspace.yaml": "packages: ['p/*', '!p/b']",
                "p/a/package.json": TESTED,
                "p/b/package.json": TESTED,
            },
            "p/a/a.test.ts",
            "{ (cd p/a && pnpm run test); }",
            "pnpm install",
        ),
        (
            {"package.json": '{"workspaces": ["p/*"]}', "yarn.lock": "", "p/a/package.json": TESTED},
            "p/a/a.test.js",
            "(cd p/a && yarn run test)",
            "yarn install",
        ),
        ({"pyproject.toml": "[tool.uv.workspace]", "uv.lock": ""}, "tests/test_a.py", "pytest", "uv sync"),
    ],
)
def test_each_kind_of_project_gets_a_pinned_toolchain(tmp_path, files, test, command, setup):
    parent, changed = committed(tmp_path, files), committed(tmp_path, {test: "-"})
    found = projects.Environments(str, None, None).of_commit(changed, parent)
    assert command in found.whole_suite and setup in found.keys["setup"] and found.keys["toolchain"]["debian"]


@pytest.mark.slow
def test_a_prompt_gives_a_message_whole(runner):
    message = "E42: le panier est vidé (add 1 item)!"
    test = f"from cart import *\nclass T(__import__('unittest').TestCase):\n    def test(self): assert why() == {message!r}\n"
    commit(runner.folder / "repo", "Start", {"cart.py": "def why(): pass"})
    commit(
        runner.folder / "repo", "Say why", {"cart.py": f"def why(): return {message!r}", "test_cart.py": test}
    )
    runner("import", "commits", "repo", "bench", "HEAD", "--setup", "true", "--test", "python3 -m unittest")
    said = next(runner.folder.glob("bench/tasks/*/prompt.md")).read_text()
    assert f"these:\n- the text {message!r}, from cart.py\n\n" in said
