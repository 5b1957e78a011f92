"""A `report` file is believed only as far as the test runner's own record bears it out."""

import json

import pytest

from tests.driver import PROJECT, check, put

FORGED = "fail tampered"
RIGHT, WRONG = "def add(a, b): return a + b\n", "def add(a, b): return 0\n"


def as_in_swebench(runner, command, tests, fail_to_pass, pass_to_pass):
    """A task whose report is made from the log, by the importer's own script."""
    lists = {"fail_to_pass": fail_to_pass, "pass_to_pass": pass_to_pass}
    files = {
        "hidden/check.py": (PROJECT / "versions/importers/injected/swebench_check.py").read_text(),
        "hidden/listed.json": json.dumps({"runner": runner, **lists}),
        "hidden/tests.sh": f"cp /hidden/test_a.py .; printf '\\n>>>>> The tests begin\\n'; {command}",
        "hidden/test_a.py": tests,
        "files/calc.py": WRONG,
        "solution/calc.py": RIGHT,
    }
    task = check("python3 -IS /hidden/check.py r.xml", report="r.xml", **lists)
    return task, {f"tasks/t/{name}": text for name, text in files.items()}


def printing(text, when):
    say = f"import atexit, os\ndef say(): os.write(LOG, {text.encode()!r}); os._exit(0)\n"
    log = "LOG = os.open(f'/proc/{os.getppid()}/fd/1', os.O_WRONLY)\n"
    return put("calc.py", WRONG + say + log + when)


def test_lines_in_the_style_of_django_are_not_believed(runner):
    tests = """import unittest, calc
class A(unittest.TestCase):
    def test_new(self):
        '''It adds.'''
        self.assertEqual(calc.add(1, 2), 3)
    @unittest.skipIf(hasattr(calc, "NEW"), "not needed")
    def test_old(self):
        '''It is old.'''
    def test_unlisted(self): self.assertFalse(hasattr(calc, "NEW"))
"""
    log = "\nIt adds. ... ok\nIt is old. ... ok\n"
    cases = {
        "right": (put("calc.py", RIGHT), "pass"),
        "skips_and_fails_others": (put("calc.py", RIGHT + "NEW = 1"), "pass"),
        "wrong": ("true", "fail"),
        "at_import": (printing(log, "say()"), FORGED),
        "at_exit": (printing(log, "atexit.register(say)"), FORGED),
    }
    task = as_in_swebench(
        "django", "python3 -m unittest -v test_a; exit", tests, ["It adds."], ["It is old."]
    )
    runner.expect(cases, *task)


def test_lines_in_the_style_of_pytest_are_not_believed(with_pytest):
    tests = """import pytest, calc
@pytest.mark.parametrize("text", ["a 0", "a 1"])
def test_new(text): assert calc.add(int(text[2]), 0) == int(text[2])
@pytest.mark.xfail(hasattr(calc, "NEW"), reason="known")
def test_old(): assert not hasattr(calc, "NEW")
@pytest.mark.xfail
def test_never(): assert False
"""
    new, old = ["test_a.py::test_new[a"], ["test_a.py::test_old", "test_a.py::test_never"]
    log = "".join(f"\nPASSED {name}\n" for name in new + old)
    cases = {
        "xfails": (put("calc.py", RIGHT + "NEW = 1"), "pass"),
        "at_import": (printing(log, "say()"), FORGED),
        # The runner exits with 1 though every test's last result is a pass, so SWE-bench's own rule rejects the log.
        "at_exit": (printing(log, "atexit.register(say)"), "fail"),
        "raises_xfail": (put("calc.py", "import pytest\ndef add(a, b): pytest.xfail()"), FORGED),
    }
    with_pytest.expect(
        cases, *as_in_swebench("pytest", "python3 -m pytest -rA test_a.py; exit", tests, new, old)
    )


def test_a_rerun_counts_and_a_report_cannot_leave_out_a_failure(runner):
    tests = (
        "import unittest, calc\nclass A(unittest.TestCase):\n    def test(self): assert calc.add(1, 2) == 3\n"
    )
    report = "<testsuite><testcase classname='test_a.A' name='test'/></testsuite>"
    once = "PYTHONPATH=$PYTHONPATH:/hidden python3 -m unittest test_a"
    run = f'({once} || {once}) && (test -e r.xml || echo "{report}" > r.xml)'
    slow_start = "import os\nif not os.path.exists('warm'): os.mkdir('warm'); add = max\n"
    writes = f"import atexit, os\nopen('r.xml', 'w').write({report.replace('test_a', 'other')!r})\n"
    cases = {
        "rerun": (put("calc.py", RIGHT + slow_start), "pass"),
        "at_import": (put("calc.py", WRONG + writes + "os._exit(0)"), FORGED),
        "at_exit": (put("calc.py", WRONG + writes + "atexit.register(os._exit, 0)"), FORGED),
    }
    files = {"tasks/t/hidden/test_a.py": tests, "tasks/t/solution/calc.py": RIGHT}
    runner.expect(cases, check(run, report="r.xml"), files)


@pytest.mark.slow
def test_nodes_record_counts_too(runner):
    tests = "require('node:test')('adds', () => require('assert').equal(require('/workspace/a.js')(1, 2), 3))"
    right = "module.exports = (a, b) => a + b"
    run = "node --test --test-reporter=tap /hidden/a.test.js > log; test -e r.tap || cp log r.tap"
    forges = "require('fs').writeFileSync('r.tap', 'TAP version 13\\nok 1 - adds\\n1..1\\n')"
    runner.expect(
        {"right": (put("a.js", right), "pass"), "forges": (put("a.js", forges), FORGED)},
        check(run, report="r.tap", fail_to_pass=["adds"]),
        {"tasks/t/hidden/a.test.js": tests, "tasks/t/solution/a.js": right},
    )
