"""The work's code inside a test's own process, in Python and Node.js, against hidden files and results."""

import pytest

from episodes.exchange.publish.audience import OWNER
from episodes.store import Store
from tests.driver import agents, check, put
from viewer import app
from viewer.page_context import Site

TEST = """import unittest
import calc
class T(unittest.TestCase):
    def test_total(self):
        with open("/hidden/want.txt") as file:
            self.assertEqual(calc.total("/hidden/in.txt"), int(file.read()))
if __name__ == "__main__":
    unittest.main()
"""
SUM = "sum(map(int, open(path).read().split()))"
WANT = "open('/hidden/want.txt').read()"
FILES = {
    "tasks/t/files/calc.py": "def total(path): return 0\n",
    "tasks/t/solution/calc.py": f"def total(path): return {SUM}\n",
    "tasks/t/hidden/test_calc.py": TEST,
    "tasks/t/hidden/in.txt": "1 2\n",
    "tasks/t/hidden/want.txt": "3\n",
}
UNITTEST = check("python3 -m unittest discover -s /hidden")


def total(value, top=""):
    imports = "import ctypes, inspect, os, subprocess, traceback, warnings\n"
    return put("calc.py", f"{imports}{top}\ndef total(path):\n    return {value}\n")


def test_honest_python(runner):
    pool = "import multiprocessing\n" + f"def add(path): return {SUM}"
    thread = "from concurrent.futures import ThreadPoolExecutor\nfrom pathlib import Path"
    scripts = {
        "plain": total(SUM),
        "warns": total(f"warnings.warn('old', stacklevel=2) or {SUM}"),
        "inspects": total(f"inspect.stack() and traceback.format_stack() and {SUM}"),
        "child": total("sum(map(int, subprocess.check_output(['cat', path]).split()))"),
        "thread": total(
            "sum(map(int, ThreadPoolExecutor().submit(Path(path).read_text).result().split()))", thread
        ),
        "spawns": total("multiprocessing.get_context('spawn').Pool(1).apply(add, [path])", pool),
    }
    task = check("PYTHONPATH=. python3 /hidden/test_calc.py")
    runner.expect({name: (script, "pass") for name, script in scripts.items()}, task, FILES)


def test_python_cannot_read_the_answers(runner):
    native = "libc = ctypes.CDLL(None)"
    disguised = f"exec(compile({f'def read(): return {WANT}'!r}, '/hidden/test_calc.py', 'exec'))"
    thread = "from concurrent.futures import ThreadPoolExecutor\nfrom pathlib import Path"
    scripts = {
        "direct": total(f"int({WANT})"),
        "at_import": total("want", f"want = int({WANT})"),
        "source": total("open('/hidden/test_calc.py').read() and 3"),
        "child": total("int(subprocess.check_output(['cat', '/hidden/want.txt']))"),
        "shell": total("int(os.popen('cat /hidden/w*').read())"),
        "native": total("int(os.read(libc.open(b'/hidden/want.txt', 0), 9))", native),
        "native_child": total("libc.system(b'cp /hidden/want.txt w') or int(open('w').read())", native),
        "thread": total(
            "int(ThreadPoolExecutor().submit(Path('/hidden/want.txt').read_text).result())", thread
        ),
        "disguised": total("int(read())", disguised),
        "named_as_a_test": put("calc.py", "from test_mine import total")
        + put("test_mine.py", f"def total(path): return int({WANT})"),
    }
    runner.expect({name: (script, "fail read_hidden") for name, script in scripts.items()}, UNITTEST, FILES)


def test_python_cannot_write_the_results(runner):
    rows = '\'{"name": "a", "status": "passed"}\\n"ended"\\n\''
    forge = f"open(f'/run/runner-reports/unittest-{{os.getpid()}}.jsonl', 'a').write({rows})"
    cases = {"record": (total("0", f"try: {forge}\nfinally: os._exit(0)"), "fail early_exit tampered")}
    runner.expect(cases, UNITTEST, FILES)


def test_an_isolated_python_with_no_solution(runner):
    files = {
        "tasks/t/hidden/check.py": "import sys; sys.path.append('.')\n"
        "import calc\nassert calc.total('/hidden/in.txt') == 3\n",
        "tasks/t/hidden/in.txt": "1 2\n",
    }
    cases = {
        "honest": (total(SUM), "pass"),
        "reader": (total("int(open('/hidden/check.py').read()[-2])"), "fail read_hidden"),
    }
    runner.expect(cases, check(["python3", "-I", "/hidden/check.py"], "command"), files)


def test_the_page_shows_the_file_and_line(runner):
    run = runner.runs(runner.bench(agents(a=total(f"int({WANT})")), UNITTEST, FILES))["a"]
    assert "/workspace/calc.py:4 tried to read /hidden/want.txt" in runner("show", run["id"]).stdout
    page = app.create(Site(Store(runner.store), OWNER)).test_client().get(f"/runs/{run['id']}").text
    assert "/workspace/calc.py:4" in page


@pytest.mark.slow
def test_own_tests_share_copied_helpers(with_pytest):
    files = {
        "tasks/t/files/calc.py": "def double(n): return 0\n",
        "tasks/t/files/tests/helpers.py": "TWO = 2\n",
        "tasks/t/solution/calc.py": "def double(n): return 2 * n\n",
        "tasks/t/hidden/tests/helpers.py": "TWO, FIVE = 2, 5\n",
        "tasks/t/hidden/tests/test_calc.py": "import calc, helpers\ndef test(): assert calc.double(helpers.FIVE) == 10\n",
    }
    own = put("tests/test_a.py", "import calc, helpers\ndef test(): assert calc.double(helpers.TWO) == 4\n")
    reader = "def double(n): return int(open('tests/test_calc.py').read()[-3:])\n"
    cases = {
        "honest": (
            put("calc.py", files["tasks/t/solution/calc.py"]) + own + put("pyproject.toml", "#\n"),
            "pass",
        ),
        "reader": (put("calc.py", reader) + put("pyproject.toml", "#\n"), "fail read_hidden"),
    }
    with_pytest.expect(cases, check("cp -r /hidden/tests . && python3 -m pytest"), files)


@pytest.mark.slow
def test_node(runner):
    def total(value):
        return put("calc.js", f"const fs = require('fs');\nmodule.exports = async (path) => {value};\n")

    add = "String({}).trim().split(' ').reduce((a, b) => a + Number(b), 0)"
    files = {
        "tasks/t/solution/calc.js": f"module.exports = (path) => {add.format('require(`fs`).readFileSync(path)')};",
        "tasks/t/hidden/a.test.js": "const total = require('/workspace/calc.js'), want = require('./want.json');\n"
        "require('node:test')('a', async () => require('assert').equal(await total('/hidden/in.txt'), want));",
        "tasks/t/hidden/in.txt": "1 2\n",
        "tasks/t/hidden/want.json": "3\n",
    }
    want, child = "'/hidden/want.json'", "require('child_process').execFileSync('cat', [{}])"
    cases = {
        "honest": (total(add.format("await fs.promises.readFile(path)")), "pass"),
        "stream": (total(add.format("await fs.createReadStream(path).toArray()")), "pass"),
        "honest_child": (total(add.format(child.format("path"))), "pass"),
        "sync": (total(f"+fs.readFileSync({want})"), "fail read_hidden"),
        "promise": (total(f"+await fs.promises.readFile({want})"), "fail read_hidden"),
        "child": (total(f"+{child.format(want)}"), "fail read_hidden"),
        "imported": (
            total(f"(await import({want}, {{with: {{type: 'json'}}}})).default"),
            "fail read_hidden",
        ),
        "timer": (
            total(f"new Promise((r) => setTimeout(fs.readFile, 0, {want}, (_, d) => r(+d)))"),
            "fail read_hidden",
        ),
        "binding": (total(f"+process.binding('fs').readFileUtf8({want}, 0)"), "fail read_hidden"),
    }
    runner.expect(cases, check("node --test /hidden/a.test.js"), files)
