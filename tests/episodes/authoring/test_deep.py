"""`validate --deep` finds flaws that were planted, and none in a sound task."""

import io
import zipfile

import pytest

from episodes.authoring.deep import source_code
from tests.driver import check, commit, git, write

START = """import math


def area(r):
    return 0


def total(prices):
    return 0
"""
SOLVED = """import math


def area(r):
    # A circle's.
    return math.floor(math.pi * r * r)


def total(prices: list):
    result = sum(price for price in prices if price)
    return result
"""
TESTS = "import math, sys\nsys.path.insert(0, '.')\nimport shop\nassert shop.area(2) == math.floor(12.5)\n"
BOTH = TESTS + "result = shop.total([1, 2])\nassert result == 3\n"
REFUND = "\n\ndef refund(amount, fee=0):\n    return f'Cannot refund {amount} twice'\n"


def task(name, tests=BOTH, solved=SOLVED, prompt="Mend the shop.", keys="", **files):
    own = {"prompt.md": prompt, "files/shop.py": START, "solution/shop.py": solved, "hidden/check.py": tests}
    own["task.toml"] = keys + check("python3 /hidden/check.py", "command")
    return {f"tasks/{name}/{path}": text for path, text in (own | files).items()}


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("shop/shop.py", SOLVED)
    return data.getvalue()


@pytest.mark.slow
def test_each_planted_flaw_is_found_and_can_be_accepted(runner):
    refunds = BOTH + "assert shop.refund(1).startswith('Cannot refund')\n"
    snapshot = BOTH + "assert open('/hidden/__snapshots__/a.snap').read() == f'Area {shop.area(3)}'\n"
    files = {
        "benchmark.toml": 'name = "b"',
        **task("sound"),
        **task("weak", TESTS),
        **task("accepted", TESTS, keys='accept = ["weak_tests:shop.py:9"]\n'),
        **task("unstated", refunds, SOLVED + REFUND),
        **task("stated", refunds, SOLVED + REFUND, "Add `refund`, which says: cannot refund N twice."),
        **task("snapshot", snapshot, **{"hidden/__snapshots__/a.snap": "Area 28"}),
        **task("copy", **{"files/old/backup.txt": SOLVED.replace("    ", "\t").replace("\n", "\r\n")}),
        **task("package", **{"files/dist/shop-2-py3-none-any.whl": wheel(), "files/broken.tgz": "no"}),
        **task("history"),
        **task("crlf", TESTS, **{"files/shop.py": START.replace("\n", "\r\n")}),
        **task(
            "inline", solved=SOLVED + REFUND, keys=check("python3 -c 'from shop import refund'", "command")
        ),
        **task(
            "moved", **{"files/shop.py": "", "files/old.py": SOLVED, "solution/solve.sh": "mv old.py shop.py"}
        ),
    }
    bench = write(runner.folder / "b", files)
    for text in (SOLVED, START):
        commit(bench / "tasks/history/files", "Change", {"shop.py": text})
    found = runner.json("validate", bench, "--deep", "--attempts", 1, code=1)
    assert found["problems"] == found["not_audited"] == []
    assert [(each["task"], each["id"]) for each in found["findings"]] == [
        ("copy", "leaked_solution:shop.py"),
        ("crlf", "weak_tests:shop.py:9"),
        ("history", "leaked_solution:shop.py"),
        ("inline", "unstated_name:refund"),
        ("package", "leaked_solution:shop.py"),
        ("snapshot", "unstated_name:__snapshots__/a.snap"),
        ("unstated", "unstated_name:Cannot refund"),
        ("unstated", "unstated_name:refund"),
        ("weak", "weak_tests:shop.py:9"),
    ]
    assert [each["task"] for each in found["accepted"]] == ["accepted"]
    blob = found["findings"][2]["detail"].split()[-1]
    assert git(bench / "tasks/history/files", "show", blob) == SOLVED.strip()

    write(bench, {"tasks/weak/task.toml": 'accept = ["weak_tests"]\n' + files["tasks/weak/task.toml"]})
    again = runner.json("validate", bench, "--deep", "--attempts", 1, "--task", "weak")
    assert (again["ok"], again["version"]) == (True, found["version"])


@pytest.mark.parametrize(
    ("path", "before", "after", "is_same"),
    [
        (
            "a.py",
            "def f(x):\n    return x\n",
            'import os\ndef f(x: int) -> int:\n    "Doc."\n    return (x)\n',
            True,
        ),
        ("a.py", "def f(): return [a for a in b]", "def f(): return [c for c in b]", True),
        ("a.py", "x = 'a b'", "x = 'a  b'", False),
        ("a.ts", "let a = 1;\n", "export interface A {\n\tb?: number;\n}\n// c\nlet a  = 1;\n", True),
        ("a.c", "int a;", "#define B 1\nint a;", False),
    ],
)
def test_comments_and_types_are_no_behaviour(path, before, after, is_same):
    assert (source_code.behaviour(path, before) == source_code.behaviour(path, after)) == is_same
