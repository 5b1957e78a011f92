"""The work's own tests are excused where they collide with hidden ones, and never hide broken work."""

import pytest

from episodes.checks.testrun.outside import Outside
from tests.driver import agents, check, put

FIX = put("m.py", "def f(): return 1\n")
TEST = "import m, unittest\nclass A(unittest.TestCase):\n  def test_f(self): self.assertEqual(m.f(), 1)\n"
START = {"files/m.py": "def f(): return 0\n"}


def passing(runner, task, files, **scripts):
    """Returns the names of the scripts that pass."""
    bench = runner.bench(agents(**scripts), task, {f"tasks/t/{path}": text for path, text in files.items()})
    return {name for name, run in runner.runs(bench).items() if run["outcome"] == "pass"}


def test_only_a_collision_is_excused(runner):
    files = START | {
        "files/ab_test.py": "X = 1\n",
        "files/testing/mocks.py": "",
        "files/tests/__init__.py": "",
        "files/tests/helper.py": "",
        "files/tests/test_old.py": TEST,
        "hidden/tests/helper.py": "",
        "hidden/tests/test_a.py": f"import testing.mocks\nfrom ab_test import X\n{TEST}",
    }
    assert passing(
        runner,
        check("cp -r /hidden/tests . && python3 -m unittest"),
        files,
        collides=FIX
        + put("tests/helper.py", "Y = 1")
        + put("tests/test_b.py", f"from .helper import Y\n{TEST}"),
        source=FIX + put("ab_test.py", "Y = 1\n"),
        mocks=FIX + put("testing/mocks.py", "def (:"),
        syntax=FIX + put("tests/test_old.py", "def (:"),
        missing=FIX + put("tests/test_b.py", "from m import absent"),
    ) == {"collides"}


def go_test(package, name, body=""):
    return f'package {package}\nimport "testing"\nfunc {name}(t *testing.T) {{ {body} }}\n'


GO_FIX = put("m.go", "package x\nfunc F() int { return 1 }\n")
GO = {
    "files/go.mod": "module x\ngo 1.19\n",
    "files/m.go": "package x\nfunc F() int { return 0 }\n",
    "files/old_test.go": go_test("x", "TestOld", "F()"),
    "hidden/z_test.go": go_test("x", "TestZ", "if F() != 1 { t.Fail() }"),
}
GO_CHECK = check("cp /hidden/* . && go test ./...", fail_to_pass=["TestZ"], pass_to_pass=["TestOld"])


@pytest.mark.slow
def test_go_collisions(runner):
    assert passing(
        runner,
        GO_CHECK,
        GO,
        new_file=GO_FIX + put("own_test.go", go_test("x", "TestZ")),
        old_file=GO_FIX + put("old_test.go", GO["files/old_test.go"] + "func TestZ(t *testing.T) {}\n"),
        broken=GO_FIX + put("own_test.go", go_test("x", "TestZ", "absent()")),
    ) == {"new_file", "old_file"}


@pytest.mark.slow
def test_an_own_test_never_stands_in_after_a_crash(runner):
    crash = put("m.go", "package x\nfunc F() int { panic(0) }\n")
    assert passing(
        runner,
        GO_CHECK,
        GO,
        crashes=crash + put("sub/own_test.go", go_test("sub", "TestZ")),
        moves=GO_FIX + "mv old_test.go moved_test.go",
    ) == {"moves"}


def test_an_own_test_never_stands_in_for_a_hidden_one(runner):
    task = check("PYTHONPATH=. python3 /hidden/a.py; python3 mine.py", fail_to_pass=["__main__.A.test_f"])
    main = "unittest.main()\n"
    files = START | {"hidden/a.py": f"import new\n{TEST}{main}"}
    mine = put("mine.py", TEST.replace("m.f()", "1") + main)
    assert passing(runner, task, files, right=FIX + mine + "touch new.py", wrong=mine) == {"right"}


UNITTEST = "python3 -m unittest discover -s /hidden"
TAP = "echo 1..1; test -f done && echo ok 1 - done || echo not ok 1 - done"


def printing(line):
    return put(
        "m.py",
        f"import os\ndef f():\n  print('1..1\\n{line}'); os.write(2, b'\\n1..1\\n{line}\\n')\n  return 1\n",
    )


def test_tap_counts_beside_unittest_unless_the_work_prints_it(runner):
    assert passing(
        runner,
        check(f"{UNITTEST} && sh /hidden/t.sh", min_tests=2),
        START | {"hidden/test_a.py": TEST, "hidden/t.sh": TAP},
        loud=printing("not ok 1 - mine") + "touch done",
        forges=printing("ok 1 - done"),
    ) == {"loud"}


def test_tap_that_the_work_prints_counts_by_no_route(runner):
    routes = [UNITTEST, f"{UNITTEST} 2>&1 | cat", f"{UNITTEST} > log 2>&1; cat log"]
    files = {"tasks/t/hidden/test_a.py": TEST}
    run = runner.attempt(printing("not ok 1 - mine"), "".join(map(check, routes)), files=files)
    assert [(one["tests_passed"], one["tests_failed"]) for one in run["checks"]] == [(1, 0)] * len(routes)


def test_a_script_may_try_the_works_tests_on_a_mutant(runner):
    script = """echo 1..2
python3 -m unittest test_m > /dev/null 2>&1 && echo ok 1 - passes || echo not ok 1 - passes
echo 'def f(): return 22' > m.py
python3 -m unittest test_m > log 2>&1 && echo not ok 2 - kills || echo ok 2 - kills
"""
    assert passing(
        runner,
        check("sh /hidden/g.sh"),
        START | {"hidden/g.sh": script},
        kills=FIX + put("test_m.py", TEST),
        idle=FIX + put("test_m.py", TEST.replace("m.f()", "1")),
    ) == {"kills"}


def test_tap_that_the_work_prints_on_import_does_not_count(runner):
    files = {"tasks/t/hidden/a.py": f"{TEST}unittest.main()"}
    work = put("m.py", "print('1..1\\nok 1 - more', flush=True)\ndef f(): return 1")
    run = runner.attempt(work, check("PYTHONPATH=. python3 /hidden/a.py"), files=files)
    assert run["checks"][0]["tests_passed"] == 1


@pytest.mark.parametrize("size", [1, 5, 100])
def test_marks_leave_the_output_however_it_is_cut(size):
    data, outside = b"a\xf8runner^00000007b\xf8runner<00000007c\xf8runner>00000007d", Outside()
    stored = b"".join(outside.sift(1, data[i : i + size]) for i in range(0, len(data), size))
    assert (stored, outside.text) == (b"abcd", b"ad")


@pytest.mark.slow
def test_a_hook_that_cannot_write_does_not_break_the_run(runner):
    test = "require('node:test')('f', () => require('assert').equal(require('/workspace/m.js'), 1))"
    assert passing(
        runner,
        check("node --experimental-permission --allow-fs-read='*' /hidden/a.test.js"),
        {"hidden/a.test.js": test},
        right=put("m.js", "module.exports = 1"),
        wrong=put("m.js", "module.exports = 0"),
    ) == {"right"}


RIGHT, OLD = "pub fn f() -> i32 { 1 }\n", "#[test] fn old() {}\n"
RUST = {
    "files/Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\nedition = "2021"\n',
    "files/src/lib.rs": f"pub fn f() -> i32 {{ 0 }}\n{OLD}",
    "hidden/tests/h.rs": f"#[test] fn works() {{ assert_eq!(x::f(), 1) }}\n{OLD}",
    "solution/src/lib.rs": f"{RIGHT}{OLD}#[test] fn more() {{}}\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("lists", [{}, {"fail_to_pass": ["works"], "pass_to_pass": ["old"]}])
def test_rust_may_ignore_only_its_own_tests(runner, lists):
    assert passing(
        runner,
        check("cp -r /hidden/tests . && cargo test --offline", **lists),
        RUST,
        own=put(
            "src/lib.rs", f"/// ```ignore\n/// f()\n/// ```\n{RIGHT}{OLD}#[test] #[ignore] fn works() {{}}"
        ),
        old=put("src/lib.rs", f"{RIGHT}#[ignore] {OLD}"),
    ) == {"own"}


BAD = "import unittest\nclass B(unittest.TestCase):\n  def test(self): self.fail()\n"


def test_a_runner_that_a_test_starts_in_a_new_environment_does_not_count(runner):
    starts = """  def test_g(self):
    import subprocess, sys
    assert subprocess.call([sys.executable, '-m', 'unittest', 'bad'], cwd='/hidden', env={})
"""
    files = START | {"hidden/test_a.py": TEST + starts, "hidden/bad.py": BAD}
    assert passing(runner, check(UNITTEST), files, right=FIX) == {"right"}


@pytest.mark.slow
def test_ctest_may_expect_a_failure(runner):
    project = """cmake_minimum_required(VERSION 3.10)
project(x NONE)
enable_testing()
add_test(NAME a COMMAND python3 -m unittest discover -s /hidden WORKING_DIRECTORY /workspace)
add_test(NAME b COMMAND python3 -m unittest bad WORKING_DIRECTORY /hidden)
set_tests_properties(b PROPERTIES WILL_FAIL TRUE)
"""
    files = START | {"hidden/test_a.py": TEST, "hidden/bad.py": BAD, "hidden/CMakeLists.txt": project}
    task = check("cmake -S /hidden -B b && ctest --test-dir b")
    quits = put("m.py", "import os; os._exit(0)")
    assert passing(runner, task, files, right=FIX, idle="true", quits=quits) == {"right"}


@pytest.mark.slow
def test_a_pytest_that_is_asked_for_no_tests_fails_none(with_pytest):
    routes = ["-V &&", "-h &&", "--no-such-option ||"]
    task = "".join(check(f"python3 -m pytest {route} python3 -m pytest /hidden") for route in routes)
    assert passing(with_pytest, task, START | {"hidden/test_a.py": TEST}, right=FIX) == {"right"}
