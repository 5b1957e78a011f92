"""The work's own tests are excused where they collide with hidden ones, and never hide broken work."""

import pytest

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
