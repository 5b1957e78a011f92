"""SWE-bench's records, and the ids in its logs. `tests/episodes/attempt/test_on_images.py` runs a record."""

import gzip
import json
import runpy
import sys
import tomllib

import pyarrow
import pytest
from pyarrow import parquet

from episodes.build.freezing import KINDS
from tests.driver import PROJECT, write
from versions.errors import HostError, InputError
from versions.importers import swebench

statuses = runpy.run_path(PROJECT / "versions/importers/injected/swebench_check.py")["statuses"]


def patch(*paths):
    return "".join(f"diff --git a/{p} b/{p}\n--- a/{p}\n+++ b/{p}\n@@ -1 +1 @@\n-a\n+b\n" for p in paths)


RECORD = {
    "instance_id": "pallets__Flask-1",
    "repo": "pallets/flask",
    "version": "2.0",
    "base_commit": "a" * 40,
    "problem_statement": "It breaks.",
    "hints_text": "The answer is 4.",
    "patch": patch("src/app.py", "conftest.py"),
    "test_patch": patch("tests/test_a.py", "tests/data.json"),
    "FAIL_TO_PASS": '["tests/test_a.py::test_new"]',
    "PASS_TO_PASS": ["tests/test_a.py::test_old"],
}


def convert(folder, content, only=(), namespace="r.invalid/swe"):
    source = write(folder, {"records": content}) / "records"
    return swebench.convert(source, folder / "bench", KINDS, only, namespace)


def as_parquet(record):
    parquet.write_table(pyarrow.Table.from_pylist([record]), stream := pyarrow.BufferOutputStream())
    return stream.getvalue().to_pybytes()


def task_file(folder, name):
    return (folder / "bench/tasks/pallets__Flask-1" / name).read_text()


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{json.dumps(RECORD)}\r\n\r\n",
        json.dumps([RECORD], indent=2),
        gzip.compress(json.dumps(RECORD).encode()),
        json.dumps({"rows": [{"row": RECORD}]}),
        json.dumps({key: {"0": value} for key, value in RECORD.items()}),
        json.dumps(RECORD | {"version": 2.0, "image": float("nan"), "eval_script": None}),
        as_parquet(RECORD | {"eval_script": None, "unused": b"\xff"}),
    ],
    ids=["lines", "list", "gzip", "page", "columns", "pandas", "parquet"],
)
def test_a_record_becomes_a_machine_however_it_was_saved(tmp_path, content):
    assert convert(tmp_path, content) == {"imported": 1, "skipped": []}
    task = tomllib.loads(task_file(tmp_path, "task.toml"))
    assert task["toolchain"]["image"] == "r.invalid/swe/sweb.eval.x86_64.pallets_1776_flask-1:latest"
    (check,) = task["checks"]
    assert (check["fail_to_pass"], check["leave"]) == (
        ["tests/test_a.py::test_new"],
        ["src/app.py", "conftest.py"],
    )
    assert task_file(tmp_path, "hidden/tests.sh").endswith("\npytest -rA tests/test_a.py\n")
    assert "answer" not in task_file(tmp_path, "prompt.md")


def test_parquet_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(HostError) as caught:
        convert(tmp_path, b"PAR1")
    assert ".[parquet]" in caught.value.fix


def test_packages_that_the_check_would_download_go_on_the_shelf(tmp_path):
    script = (
        "pip install -v --no-build-isolation -e .[test] -r more.txt\ngit apply - <<'E'\n+pip install no\nE\n"
        "python -m pip install -q 'pytest<7.2' 2>&1 | tail\n"
        ": '>>>>> Start Test Output'\npytest\n: '>>>>> End Test Output'"
    )
    hunks = [
        " install_requires =\n+    appdirs # why\n     old\n packages =\n+    mine\n+python_requires = >=3.8",
        "     'old',\n-    'six>=1',\n+    'six>=1.9',\n+    'unsure',",
    ]
    change = "diff --git a/setup.cfg b/setup.cfg\n" + "".join(f"@@ -1 +1 @@\n{hunk}\n" for hunk in hunks)
    convert(tmp_path, json.dumps(RECORD | {"eval_script": script, "patch": change + patch("a.py")}))
    shelf = tomllib.loads(task_file(tmp_path, "task.toml"))["shelf"]
    assert shelf == {"pip": ["appdirs", "pytest<7.2", "six>=1.9"]}


def test_djangos_tests_are_run_as_modules(tmp_path):
    convert(tmp_path, json.dumps(RECORD | {"repo": "django/django", "test_patch": patch("tests/a/tests.py")}))
    assert task_file(tmp_path, "hidden/tests.sh").endswith("--settings=test_sqlite --parallel 1 a.tests\n")


def test_what_cannot_be_faithful_is_skipped_with_the_reason(tmp_path):
    cases = {
        "servers on the internet": {"repo": "psf/requests"},
        "its tests call servers": {
            "repo": "sphinx-doc/sphinx",
            "PASS_TO_PASS": ["tests/test_build_linkcheck.py::test_defaults"],
        },
        "compiled code": {"patch": patch("fast.pyx")},
        "how to test a/b is not known": {"repo": "a/b"},
        "only the Python projects'": {"log_parser": "parse_log_jest"},
        "never ran as passed": {"eval_type": "fail_only"},
        "between the usual marks": {"eval_script": "pytest"},
        "doing nothing would pass": {"FAIL_TO_PASS": "[]"},
        "`PASS_TO_PASS` is wrong": {"PASS_TO_PASS": "[oops"},
        "`patch` is missing": {"patch": None},
        "outside the repository": {"test_patch": patch("../x.py")},
        "lacks the content": {"test_patch": "diff --git a/x b/x\nBinary files a/x and b/x differ\n"},
        "not UTF-8": {"problem_statement": "\ud800"},
    }
    rows = [RECORD | changes | {"instance_id": f"t{at}"} for at, changes in enumerate(cases.values())]
    result = convert(tmp_path, json.dumps([RECORD, *rows]))
    for expected, skipped in zip(cases, result["skipped"], strict=True):
        assert expected in skipped["reason"]
    assert [path.name for path in (tmp_path / "bench/tasks").iterdir()] == [RECORD["instance_id"]]


@pytest.mark.parametrize(
    ("expected", "content", "options"),
    [
        ("holds no record", "", {}),
        ("line 2 is not JSON", json.dumps(RECORD) + "\n{", {}),
        ("nested too deep", "[" * 100_000, {}),
        ("damaged parquet", b"PAR1\xff", {}),
        ("can name a task", json.dumps(RECORD | {"instance_id": "../x"}), {}),
        ("repeats the instance", json.dumps([RECORD, RECORD]), {}),
        ("has no instance 'x\\*'", json.dumps(RECORD), {"only": ["pallets*", "x*"]}),
        ("where its images are", json.dumps(RECORD), {"namespace": None}),
        ("beginning of an image's name", json.dumps(RECORD), {"namespace": "https://r.invalid"}),
    ],
    ids=range(9),
)
def test_wrong_input_is_an_error_and_writes_nothing(tmp_path, expected, content, options):
    with pytest.raises(InputError, match=expected):
        convert(tmp_path, content, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["records"]


@pytest.mark.parametrize(
    ("runner", "log", "name", "status"),
    [
        ("pytest", "PASSED a.py::t[x y]", "a.py::t[x", "passed"),
        ("pytest", "\x1b[32mPASSED\x1b[0m a.py::t[x y]", "a.py::t[x y]", "passed"),
        ("pytest", "PASSED a.py::t[x y]\nFAILED a.py::t[x z] - no", "a.py::t[x", "failed"),
        ("pytest", "PASSED a.py::t\nERROR a.py::t - in teardown", "a.py::t", "failed"),
        ("pytest", "a.py::t[x y] FAILED\na.py::t[x z] PASSED", "a.py::t[x", "failed"),
        ("pytest", "XFAIL a.py::t - known", "a.py::t", "passed"),
        ("pytest", "PASSED a.py::t[/tmp/a/b.py]", "a.py::t[/b.py]", "passed"),
        ("pytest", "a.py::t PASSED", "a.py::t", "passed"),
        ("pytest", "PASSED b/a.py::t", "a.py::t", None),
        ("django", "t (a.A)\nIt works. ... ok", "It works.", "passed"),
        ("django", "t (a.A) ... noise\nmore\nok", "t (a.A)", "passed"),
        ("django", "t (a.A) ... noise\nFAIL\nok then", "t (a.A)", None),
        ("django", "t (a.A) ... skipped 'why'", "t (a.A)", "skipped"),
        ("sympy", "test_a ok\ntest_b F", "test_a", "passed"),
        ("sympy", "test_a ok\ntest_a E", "test_a", "failed"),
    ],
)
def test_ids_are_read_from_the_log_as_the_lists_spell_them(runner, log, name, status):
    assert statuses(log, 0, {"runner": runner, "fail_to_pass": [name], "pass_to_pass": []})[name] == status


def test_an_old_test_may_be_skipped_and_a_log_that_hides_a_failure_is_not_believed():
    listed = {"runner": "django", "fail_to_pass": ["new"], "pass_to_pass": ["old"]}
    log = "new ... ok\nold ... skipped 'why'"
    assert statuses(log, 0, listed) == {"new": "passed", "old": "passed"}
    assert statuses(log, 1, listed) == statuses(f"new ... FAIL\n{log}", 1, listed) == {}
