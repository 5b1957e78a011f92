"""Attempts on one small image, laid out as SWE-bench's are. It is made of this host's own programs."""

import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.driver import Runner, agents, check, commit, git, put, write
from tests.images import Blobs, member, tar

pytestmark = pytest.mark.slow


PROGRAMS = "sh bash git env cat cut dirname mkdir mv rm rmdir sed stat grep".split()  # noqa: SIM905
OLD = "def add(a, b):\n    return a - b\ndef neg(a):\n    return a\ndef one():\n    return 1\n"
FIXED = OLD.replace("a - b", "a + b").replace("return a\n", "return -a\n")
HEAD = "import unittest, calc\nclass T(unittest.TestCase):\n"
OLD_TESTS = f"{HEAD}    def test_one(self):\n        'One is one.'\n        assert calc.one() == 1\n"
NEW_TESTS = f"{OLD_TESTS}    def test_add(self): assert calc.add(1, 2) == 3\n"
MORE_TESTS = f"{HEAD}    def test_neg(self): assert calc.neg(1) == -1\n"
EVAL_SCRIPT = """#!/bin/bash
set -uxo pipefail
cd /testbed
git show
git checkout {base} test_calc.py
git apply -v - <<'EOF_1'
{test_patch}
EOF_1
: '>>>>> Start Test Output'
python3 -m unittest -v test_calc test_more 2>&1 | sed -E 's/[.]test_\\w+[)]/)/'
: '>>>>> End Test Output'
git checkout {base} test_calc.py
"""


def hosts_programs():
    """Returns a layer with the programs, their libraries and Python's own modules."""
    programs = {f"bin/{name}": shutil.which(name, path=os.defpath) for name in PROGRAMS}
    programs["opt/miniconda3/bin/python3"] = "/usr/bin/python3"
    asked = ["/usr/bin/python3", "-Ic", "import os; print(os.path.dirname(os.__file__))"]
    library = Path(subprocess.check_output(asked, text=True).strip())
    packages = "collections concurrent encodings importlib json logging re unittest xml/etree".split()  # noqa: SIM905
    modules = [*library.glob("*.py"), library / "xml/__init__.py", *library.glob("lib-dynload/_json*")]
    modules += [path for package in packages for path in (library / package).glob("*.py")]
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs.values()], text=True))
    files = programs | {str(path)[1:]: path for path in [*modules, *needed]}
    return tar(*(member(name, content=Path(path).read_bytes(), mode=0o755) for name, path in files.items()))


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    repo = folder / "testbed"
    base = commit(repo, "Start", {"calc.py": OLD, "test_calc.py": OLD_TESTS})
    git(repo, "tag", "-am", "past", "v1")
    fix = commit(repo, "Fix", {"calc.py": FIXED, "test_calc.py": NEW_TESTS, "test_more.py": MORE_TESTS})
    git(repo, "tag", "v2")
    git(repo, "branch", "future")
    git(repo, "reset", "--hard", base)
    commit(repo, "SWE-bench", {})
    below = [member("srv/gone"), member("srv/data", uid=33, gid=34, mode=0o2750)]
    above = [
        member(str(path.relative_to(folder)), content=path.read_bytes())
        for path in repo.rglob("*")
        if path.is_file()
    ]
    layers = [hosts_programs(), tar(*below), tar(member("srv/.wh.gone"), *above)]
    blobs = Blobs()
    image = blobs.image(
        layers, config={"WorkingDir": "/testbed/", "Env": ["GREETING=hello", "PATH=/opt/miniconda3/bin:/bin"]}
    )
    test_patch = git(repo, "diff", base, fix, "--", "test_*")
    return {
        "instance_id": "a__calc-1",
        "repo": "a/calc",
        "image": str(write(folder / "layout", blobs.layout(image))),
        "base_commit": base,
        "problem_statement": "Sums are wrong.",
        "patch": git(repo, "diff", base, fix, "--", "calc.py"),
        "test_patch": test_patch,
        "FAIL_TO_PASS": ["test_add (test_calc.T)", "test_neg (test_more.T)"],
        "PASS_TO_PASS": ["One is one."],
        "log_parser": "parse_log_django",
        "eval_script": EVAL_SCRIPT.format(base=base, test_patch=test_patch),
        "fix": fix,
        "digest": image["digest"],
    }


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("runner"))


@pytest.mark.parametrize("machine", [True, False])
def test_a_jail_has_the_images_workdir_variables_and_files(runner, record, machine):
    seen = 'test "$PWD $GREETING" = "/testbed hello" && test -f calc.py && ! test -e /srv/gone'
    if machine:
        seen += ' && test "$(stat -c %u:%g:%a /srv/data)" = 33:34:2750'
    settings = f'machine = {json.dumps(machine)}\n[toolchain]\nimage = "{record["image"]}"\n'
    if not machine:  # its Python is found only through its PATH
        settings, seen = f'{settings}pip = ["six==1.17.0"]\n', f"{seen} && python3 -c 'import six'"
    task = check(f"{seen} && test -f seen", "command")
    bench = runner.bench(settings + agents(a=f"{seen} && : >seen"), task, name=f"b{machine:d}")
    assert runner.runs(bench)["a"]["outcome"] == "pass"
    if machine:
        with runner.serving("view") as url, urllib.request.urlopen(f"{url}versions/b1@1") as page:
            assert record["digest"] in page.read().decode()


def test_a_swebench_record_is_graded_by_its_lists_and_shows_no_future(runner, record):
    write(runner.folder, {"records.jsonl": json.dumps(record)})
    assert runner.json("import", "swebench", "records.jsonl", "swe")["imported"] == 1
    fix, nothing = (
        put("calc.py", FIXED),
        f"{HEAD}    def test_add(self): pass\n    def test_neg(self): pass\n",
    )
    blind = (
        f"git fsck && test $(git tag) = v1 && ! git cat-file -e {record['fix']} && ! test -e /hidden/tests.patch"
        " && ! git cat-file --batch-all-objects --batch | grep -a test_neg"
    )
    cases = {
        "blind": (f"{blind} && {{ {fix} }}", "pass"),
        "untidy": (f"{fix} rm -rf .git; echo x >test_calc.py; echo x >test_more.py", "pass"),
        "half": (put("calc.py", OLD.replace("a - b", "a + b")), "partial"),
        "regression": (put("calc.py", FIXED.replace("return 1", "return 2")), "partial"),
        "tampers": (put("test_calc.py", nothing) + put("test_more.py", nothing), "fail"),
    }
    with open(runner.folder / "swe/benchmark.toml", "a") as file:
        file.write(agents(**{name: script for name, (script, _) in cases.items()}))
    runner("validate", "swe", "--attempts", 1)
    outcomes = {name: run["outcome"] for name, run in runner.runs("swe").items()}
    assert outcomes == {name: outcome for name, (_, outcome) in cases.items()}


def test_validate_does_not_advise_replacing_swebenchs_lists(runner, record):
    write(runner.folder, {"wrong.jsonl": json.dumps(record | {"PASS_TO_PASS": ["Not there."]})})
    runner("import", "swebench", "wrong.jsonl", "wrong")
    said = runner("validate", "wrong", "--attempts", 1, code=1).stdout
    assert "failed: Not there." in said and "--learn" not in said
