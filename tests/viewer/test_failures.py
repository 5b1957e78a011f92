"""One episode with planted causes, seen through groups, search, filters and tables."""

import json
import re
import subprocess
import sys
import typing

import pytest
from playwright.sync_api import expect

from episodes.exchange.publish.audience import OWNER, Audience
from episodes.store import Store
from episodes.views import row_types
from runner import api
from tests.driver import PROJECT, Runner, agents, check, write
from viewer import app
from viewer.page_context import Site

pytestmark = pytest.mark.slow

# Each writes work.py, with the task's name for $T.
WORK = {
    "good": "def f(x): return x['n'] * 2",
    "syntax": "def f($T: return",
    "imports": "import ${T}_lib",
    "wrong": "def f(x): return '$T'",
    "key": "def f(x): return x['${T}_id']",
}
OTHERS = {
    "idle": "printf 'テストは失'; sleep 0.1; echo '敗しました'",
    "crash": "echo no route to $T >&2; exit ${#T}",
    "slow": "sleep 60",
}
CAUSES = {
    "syntax": "SyntaxError",
    "imports": "ModuleNotFoundError",
    "wrong": "A wrong result (AssertionError)",
    "key": "KeyError",
    "idle": "The agent changed no file",
    "crash": "The agent crashed",
    "slow": "The agent ran out of time",
}
UNITTEST = """import unittest, work
class T(unittest.TestCase):
    def test_secret(self): self.assertEqual(work.f({'n': 2}), 4)
"""
TABLES = {"runs": row_types.RunRow, "checks": row_types.CheckRow, "tests": row_types.TestRow}
TABLES["events"] = row_types.EventRow


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("planted"))
    scripts = {name: f'echo "{code}" > work.py' for name, code in WORK.items()} | OTHERS
    arms = agents(**{name: f"T=$(cat $RUNNER_PROMPT_FILE); {script}" for name, script in scripts.items()})
    files = {
        "benchmark.toml": f'name = "b"\n[limits]\ntime = "1s"\n{arms}',
        "tasks/cart/prompt.md": "cart",
        "tasks/cart/task.toml": 'tags = ["db", "easy"]\n'
        + check("PYTHONPATH=. python3 -m unittest discover /hidden"),
        "tasks/cart/hidden/test_cart.py": UNITTEST,
        "tasks/tax/prompt.md": "tax",
        "tasks/tax/task.toml": check("PYTHONPATH=. python3 /hidden/check.py", "command"),
        "tasks/tax/hidden/check.py": "import work\nassert work.f({'n': 7}) == 14, 'secret'",
    }
    runner("episode", write(runner.folder / "b", files), "--attempts", 1)
    return runner


def found_by(runner, audience, query):
    client = app.create(Site(Store(runner.store), audience)).test_client()
    return sorted({run["agent"] for run in client.get("/runs.json", query_string={"q": query}).json["runs"]})


def test_each_planted_cause_is_one_group_on_the_page_and_the_command_line(planted, page):
    found = planted.json("failures", "latest")
    assert {group["cause"]: group["arms"] for group in found["groups"]} == {
        cause: {arm: 2} for arm, cause in CAUSES.items()
    }
    assert "No module named … (2)" in planted("failures", "latest").stdout
    with planted.serving("view") as url:
        assert page.request.get(f"{url}episodes/latest/failures.json").json() == found
        page.goto(f"{url}episodes/latest")
        expect(page.locator(".cause")).to_have_text(sorted(CAUSES.values()))
        page.get_by_role("link", name="with examples and runs").click()
        expect(page.locator(".group", has_text="KeyError")).to_contain_text("at work.py:1")


def test_visitors_and_exports_get_no_cause_from_the_checks_output(planted):
    planted("export", "site")
    [twin] = planted.folder.glob("site/episodes/*/failures.json")
    assert {group["cause"]: group["count"] for group in json.loads(twin.read_text())["groups"]} == {
        "The check “check 1” failed": 8,
        **{CAUSES[arm]: 2 for arm in OTHERS},
    }
    pages = [path for path in planted.folder.glob("site/episodes/**/*") if path.is_file()]
    assert [path for path in pages if re.search("KeyError|secret", path.read_text())] == []
    assert planted.json("audit", "site")["ok"]
    for query in ("KeyError", "secret", "^"):
        assert found_by(planted, OWNER, query) and not found_by(planted, Audience(), query)


def test_search_finds_parts_of_words_phrases_and_japanese(planted):
    for query, arms in {
        "yerror": ["key"],
        "\"named 'tax_lib'\"": ["imports"],
        '"module no"': [],
        "module no _lib": ["imports"],
        "失敗": ["idle"],
        "た": ["idle"],
    }.items():
        assert found_by(planted, OWNER, query) == arms, query
    assert found_by(planted, Audience(), "失敗") == ["idle"]


def test_runs_takes_the_viewers_filters(planted):
    def listed(*filters):
        return [(run["agent"], run["task"]) for run in planted.json("runs", *filters)]

    assert listed("--outcome", "timeout", "--task", "tax") == [("slow", "tax")]
    assert listed("--search", "tax_id", "--agent", "key") == [("key", "tax")]
    assert "no run has the flag `tampered`" in planted("runs", "--flag", "tampered").stderr
    assert "did you mean `pass`" in planted.error("runs", "--outcome", "passed")


def test_tables_are_the_apis_rows_with_their_documented_types(planted, tmp_path):
    counts, manual = planted.json("tables", "b@1", tmp_path)["rows"], (PROJECT / "docs/tables.md").read_text()
    assert (counts["runs"], counts["checks"], counts["tests"]) == (16, 14, 7)
    for name, row_type in TABLES.items():
        rows, types = list(getattr(api, name)("latest", planted.store)), typing.get_type_hints(row_type)
        assert rows == [json.loads(line) for line in (tmp_path / f"{name}.jsonl").read_text().splitlines()]
        assert all(isinstance(row[column], kind) for row in rows for column, kind in types.items())
        assert [column for column in rows[0] if f"`{column}`" not in manual] == []
    assert {row["task"]: row["tags"] for row in api.runs(store=planted.store)} == {
        "cart": "db easy",
        "tax": "",
    }
    assert "not an empty folder" in planted.error("tables", "latest", tmp_path)
    with pytest.raises(LookupError, match="no episode or version matches"):
        api.runs("shop", planted.store)


def test_the_manuals_pandas_and_duckdb_examples_work(planted):
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "docs/tables.md").read_text(), re.DOTALL))
    planted(*examples["sh"].partition("#")[0].split()[1:])
    program = f"{examples['python']}\nimport duckdb\nprint(duckdb.sql({examples['sql']!r}).fetchall())"
    python = Runner(planted.folder, [sys.executable, "-c"])
    printed = " ".join(python(program, stdin=subprocess.DEVNULL).stdout.split())
    assert "good 1.0 idle 0.0" in printed and "key KeyError 1" in printed
    assert "('cart', 'test_cart.T.test_secret', 2)" in printed


def test_search_and_groups_follow_a_regrade_and_filters_find_a_flag(runner):
    bench = runner.bench(agents(a="touch f"), check("echo the first complaint; false", "command"))
    runner("episode", bench, "--attempts", 1)
    assert found_by(runner, OWNER, "first") == ["a"]
    write(bench, {"tasks/t/task.toml": check("echo the second complaint; false", "command")})
    runner("regrade", "latest", bench, "--reason", "r", "--author", "me")
    assert (found_by(runner, OWNER, "first"), found_by(runner, OWNER, "second")) == ([], ["a"])
    assert runner.json("failures", "latest")["groups"][0]["cause"] == "A check printed: the second complaint"
    by_hand = runner.json(
        "submit", "bench", write(runner.folder / "work", {"f": ""}), "--task", "t", "--agent", "me"
    )
    assert [run["id"] for run in runner.json("runs", "--flag", "by_hand")] == [by_hand["id"]]
