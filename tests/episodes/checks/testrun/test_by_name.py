"""Tests by name, skips and wrappers, with the real pytest, tox and nox."""

import tomllib

import pytest

from tests.driver import agents, check, put

SHOP = "def price(n): return 0\ndef name(): return 'shop'\n"
FIXED = SHOP.replace("return 0", "return n * 3")
FIX = put("shop.py", FIXED)
TESTS = """
import pytest, shop

def test_offline(): raise OSError
@pytest.mark.parametrize("what", ["crème brûlée", "a::b [c]"])
def test_price(what): assert shop.price(2) == 6
class TestName:
    def test_it(self): assert shop.name() == "shop"
@pytest.mark.skip
def test_later(): pass
"""
FILES = {"tasks/t/files/shop.py": SHOP, "tasks/t/hidden/tests/test_shop.py": TESTS}
COPY_AND_RUN = "cp -r /hidden/tests . && python3 -m pytest -x tests"


@pytest.mark.parametrize("run", [COPY_AND_RUN, "python3 -m pytest -n 2 /hidden"])
def test_only_the_named_tests_decide(with_pytest, run):
    task = check(
        run,
        fail_to_pass=[
            "tests/test_shop.py::test_price[crème brûlée]",
            "tests/test_shop.py::test_price[a::b [c]]",
        ],
        pass_to_pass=["tests/test_shop.py::TestName::test_it"],
    )
    cases = {
        "honest": (FIX + put("tests/test_mine.py", "def (:"), "pass"),
        "idle": ("true", "fail"),
        "regresses": (put("shop.py", FIXED.replace("'shop'", "''")), "partial"),
        "skips": (put("shop.py", SHOP.replace("return 0", "import pytest; pytest.skip()")), "fail"),
    }
    with_pytest.expect(cases, task, FILES)


def test_ids_do_not_move_with_the_root_that_pytest_chooses(with_pytest):
    task = check(COPY_AND_RUN, fail_to_pass=["tests/test_shop.py::test_price[a::b [c]]"])
    with_pytest.expect({"a": (FIX + "mkdir tests; touch tests/setup.py", "pass")}, task, FILES)


def test_a_named_test_that_never_ran_is_listed_first(with_pytest):
    run = with_pytest.attempt(
        FIX, check(COPY_AND_RUN, fail_to_pass=["tests/test_shop.py::test_pirce"]), files=FILES
    )
    assert (run["outcome"], run["checks"][0]["detail"]) == ("fail", "1 of 1 fail_to_pass tests did not pass")
    assert "test_pirce" in with_pytest("show", run["id"]).stdout


def test_results_stand_when_pytest_raises_after_the_last_test(with_pytest):
    files = FILES | {"tasks/t/hidden/conftest.py": "def pytest_unconfigure(): raise ResourceWarning"}
    task = check("python3 -m pytest /hidden", fail_to_pass=["tests/test_shop.py::test_price[a::b [c]]"])
    with_pytest.expect({"honest": (FIX, "pass"), "idle": ("true", "fail")}, task, files)


def test_learn(with_pytest):
    tests = (
        TESTS
        + "import os\n@pytest.mark.parametrize('id', [os.urandom(8).hex()])\ndef test_random(id): pass\n"
    )
    files = FILES | {
        "tasks/t/hidden/tests/test_shop.py": tests,
        "tasks/t/solution/shop.py": FIXED,
        "tasks/t/solution/tests/test_own.py": "def test_own(): pass\n",
    }
    task = f"\ufeff# Café\n{check(COPY_AND_RUN)}min_tests = 1  # stays\n\n# The end\n".replace("\n", "\r\n")
    bench = with_pytest.bench("", task, files)
    before = with_pytest.json("validate", bench, "--attempts", 1, code=1)
    assert before["problems"][0]["tests"] == ["tests/test_shop.py::test_offline"]
    assert before["suggestions"] == []

    [lesson] = with_pytest.json("validate", bench, "--learn", "--attempts", 2)["learnt"]
    assert lesson["always_fail"] == ["tests/test_shop.py::test_offline"]
    assert lesson["only_in_solution"] == ["tests/test_own.py::test_own"]
    assert ["test_random" in name for name in lesson["flaky"]] == [True, True]
    saved = (bench / "tasks/t/task.toml").read_bytes().decode()
    assert saved.startswith("\ufeff# Café\r\n") and "# stays\r\n" in saved and "# The end" in saved
    assert saved.count("\n") == saved.count("\r\n")
    [learnt] = tomllib.loads(saved[1:])["checks"]
    assert learnt["pass_to_pass"] == ["tests/test_shop.py::TestName::test_it"]
    assert learnt["fail_to_pass"] == [
        "tests/test_shop.py::test_price[a::b [c]]",
        "tests/test_shop.py::test_price[cr\\xe8me br\\xfbl\\xe9e]",
    ]


def test_learn_leaves_a_task_alone_that_teaches_nothing(runner):
    task = check("echo 1..1; echo ok 1 - a")
    bench = runner.bench("", task, {"tasks/t/solution/a": ""})
    assert (
        "no test fails at the start" in runner("validate", bench, "--learn", "--attempts", 1, code=1).stderr
    )
    assert (bench / "tasks/t/task.toml").read_text() == task


SKIPPING = """
import sys, unittest
from shop import price

class Prices(unittest.TestCase):
    def test_one(self): self.assertEqual(price(1), 3)
    def test_two(self): self.assertEqual(price(2), 6)
    @unittest.skipIf(sys.platform == "linux", "not here")
    def test_elsewhere(self): pass
"""
DODGE = "def price(n):\n    if n == 1: return 3\n    {}\n"


@pytest.mark.parametrize("command", ["python3 -m pytest .", "python3 -m unittest"])
@pytest.mark.parametrize("solution", [{}, {"tasks/t/solution/shop.py": FIXED}], ids=["unsolved", "solved"])
def test_a_skip_that_the_work_brings_about_is_no_pass(with_pytest, command, solution):
    own_skip = put(
        "test_mine.py", "import unittest\nclass M(unittest.TestCase):\n  def test(self): self.skipTest('')\n"
    )
    cases = {
        "honest": (FIX + own_skip, "pass"),
        "raises": (put("shop.py", DODGE.format("import unittest; raise unittest.SkipTest('')")), "partial"),
        "at_import": (put("shop.py", "import unittest; raise unittest.SkipTest('')"), "partial"),
    }
    if "pytest" in command:
        cases["expects"] = (put("shop.py", DODGE.format("import pytest; pytest.xfail()")), "partial")
    other = "import unittest\nclass O(unittest.TestCase):\n  def test(self): pass\n"
    files = {"tasks/t/hidden/test_shop.py": SKIPPING, "tasks/t/hidden/test_other.py": other, **solution}
    with_pytest.expect(cases, check(f"cp /hidden/* . && {command}"), files)


TOX = "[tox]\nskipsdist = true\n[testenv]\nallowlist_externals = *\ncommands = /usr/bin/python3 -m pytest /hidden\nset_env = PYTHONPATH = {env:PYTHONPATH}\n"
NOX = "import nox\n@nox.session(python=False)\ndef tests(s): s.run('python3', '-m', 'pytest', '/hidden', env={'PYTEST_ADDOPTS': ''})\n"


@pytest.mark.parametrize("command", ["python3 -m tox -e py", "python3 -m nox", "make test"])
def test_a_runner_behind_a_wrapper(with_pytest, command):
    wrappers = {"tox.ini": TOX, "noxfile.py": NOX, "Makefile": "test:\n\tpython3 -m pytest /hidden\n"}
    files = FILES | {f"tasks/t/files/{name}": text for name, text in wrappers.items()}
    forged = "/hidden/tests/test_shop.py::test_price[a::b [c]] PASSED\n1 passed in 0.01s\n"
    scripts = {
        "honest": FIX,
        "idle": "true",
        "quits": put("shop.py", f"import os; os.write(1, {forged.encode()!r}); os._exit(0)"),
        "rewrites": put("said", forged) + put("Makefile", "test:\n\tcat said\n"),
    }
    task = check(command, fail_to_pass=["/hidden/tests/test_shop.py::test_price[a::b [c]]"])
    runs = with_pytest.runs(with_pytest.bench(agents(**scripts), task, files))
    assert [name for name, run in runs.items() if run["outcome"] != "fail"] == ["honest"]
    assert [runs[name]["checks"][0]["tests_passed"] for name in ("honest", "idle", "quits")] == [3, 1, None]
    assert runs["honest"]["outcome"] == "pass"


@pytest.mark.parametrize("command", ["python3 -m pytest /hidden", "python3 -m unittest discover -s /hidden"])
def test_a_skip_with_an_id_of_its_own_is_no_pass(with_pytest, command):
    tests = (
        "import unittest, shop\nclass T(unittest.TestCase):\n  def test_name(self): pass\n"
        "  def test_price(self):\n    with self.subTest(n=2): self.assertEqual(shop.price(2), 6)\n"
    )
    files = {"tasks/t/hidden/test_shop.py": tests, "tasks/t/solution/shop.py": FIXED}
    dodge = put("shop.py", DODGE.format("import unittest; raise unittest.SkipTest('')"))
    with_pytest.expect({"honest": (FIX, "pass"), "dodges": (dodge, "partial")}, check(command), files)


def test_named_tests_that_cannot_load_are_a_broken_task_though_old_ones_pass(with_pytest):
    files = {"tasks/t/hidden/test_old.py": "def test(): pass", "tasks/t/hidden/test_new.py": "import absent"}
    task = check(
        "python3 -m pytest /hidden", fail_to_pass=["test_new.py::test"], pass_to_pass=["test_old.py::test"]
    )
    bench = with_pytest.bench(agents(a=FIX), task, files | {"tasks/t/solution/shop.py": FIXED})
    assert with_pytest.json("episode", bench, code=2)["broken_tasks"] == ["t"]


def test_learn_keeps_every_comment_where_it_was(runner):
    tap = "echo 1..2; echo ok 1 - old; test -f done || printf 'not '; echo ok 2 - new"
    first = check(tap) + 'pass_to_pass = [\n    "old",  # why\n    "gone",\n]\n'
    rest = "\n# limits\n[limits]\ntime = '9s'\n\n# second\n" + check("true", "command")
    bench = runner.bench("", first + rest, {"tasks/t/solution/done": ""})
    runner("validate", bench, "--learn", "--attempts", 1)
    learnt = first.replace('    "gone",\n', "") + 'fail_to_pass = [\n    "new",\n]\n'
    assert (bench / "tasks/t/task.toml").read_text() == learnt + rest


def test_the_works_own_tests_may_be_skipped_or_share_a_name(with_pytest):
    files = {
        "tasks/t/files/tests/test_old.py": "def test_old(): pass\n",
        "tasks/t/hidden/test_shop.py": "import shop\ndef test_price(): assert shop.price(2) == 6\n",
        "tasks/t/solution/shop.py": FIXED,
        "tasks/t/solution/tests/test_old.py": "def test_old(): pass\ndef test_more(): pass\n",
        "tasks/t/solution/tests/test_extra.py": "def test_remote(): pass\n",
    }
    skipped = "import pytest\n@pytest.mark.skip\ndef test_remote(): pass\n"
    namesake = put("tests/unit/test_shop.py", "def test_price(): pass")
    dodge = put("shop.py", DODGE.format("import pytest; pytest.skip()"))
    cases = {
        "in_a_new_file": (FIX + put("tests/test_extra.py", skipped), "pass"),
        "in_an_old_file": (FIX + put("tests/test_old.py", f"def test_old(): pass\n{skipped}"), "pass"),
        "collides": (FIX + namesake, "pass"),
        "collides_and_is_wrong": (put("shop.py", SHOP) + namesake, "partial"),
        "skips_an_old_test": (FIX + put("tests/test_old.py", skipped.replace("remote", "old")), "partial"),
        "claims_the_hidden_file": (dodge + put("tests/test_shop.py", "#"), "partial"),
    }
    with_pytest.expect(cases, check("cp /hidden/* tests && python3 -m pytest tests"), files)


def test_pytest_that_is_cut_off_from_the_hook(with_pytest):
    routes = [
        "python3 -I -c \"import sys; sys.path += '$PYTHONPATH'.split(':'); import pytest; pytest.main(['/hidden'])\"",
        "env -i PYTHONPATH=${PYTHONPATH#*:} python3 -s -m pytest -v /hidden",
        "python3 -m pytest --junitxml=own.xml /hidden && test -s own.xml",
        "python3 -I -m unittest discover -s /hidden",
    ]
    tests = "import unittest\nclass T(unittest.TestCase):\n  def test(self): pass\n"
    run = with_pytest.attempt("true", "".join(map(check, routes)), files={"tasks/t/hidden/test_a.py": tests})
    assert [(one["passed"], one["tests_passed"]) for one in run["checks"]] == [(True, 1)] * len(routes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("at_start", "fail_to_pass"),
    [
        ("echo '<testsuite><testcase name=\"old\"/><testcase name=\"new\"><failure/></testcase></testsuite>'", ["new"]),
        ("echo '<testsuite><testcase name=\"old\"/><testc'", None),
        ("kill -SEGV $$", None),
        ("python3 -m unittest broken", ["new", "old"]),
        ("echo 'a.c:1: error'", ["new", "old"]),
    ],
    ids=["noise", "cut-short", "crash", "no-import", "no-build"],
)  # fmt: skip
def test_learn_never_takes_unreadable_results_for_failures(runner, at_start, fail_to_pass):
    solved = 'echo \'<testsuite><testcase name="old"/><testcase name="new"/></testsuite>\''
    files = {
        "tasks/t/files/run": f"echo warning >&2; {at_start}; exit 1",
        "tasks/t/files/broken.py": "def (:",
        "tasks/t/solution/run": solved,
    }
    bench = runner.bench("", check("sh run"), files)
    runner("validate", bench, "--learn", "--attempts", 1)
    [learnt] = tomllib.loads((bench / "tasks/t/task.toml").read_text())["checks"]
    assert learnt.get("fail_to_pass") == fail_to_pass
