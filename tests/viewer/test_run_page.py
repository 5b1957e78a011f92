"""Why a run got its outcome, and finding a step of a long transcript."""

import json
import shutil
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.driver import Runner, agents, check
from tests.models import client_bench, plain_server

NODE = "require('node:test')('adds', () => require('node:assert').strictEqual(20 + 21, 42))"
UNITTEST = """
import unittest
class T(unittest.TestCase):
    def test_sum(self):
        print("noise\\n" * 5000, flush=True)
        self.assertEqual(20 + 21, 42, "<b>wrong</b>")
for n in range(2000):
    setattr(T, f"test_{n}", lambda self: None)
"""
PASSING = "".join(check("true", "command", name=f"fine {n}") for n in range(12))
TASKS = {
    "t": PASSING + check("seq 50000; echo the lamp is missing; exit 1", "command"),
    "unittest": check("python3 -m unittest discover -s /hidden"),
    "spec": check("node --test --test-reporter=spec it.js"),
    "answer": '[[checks]]\nkind = "answer"\nequals = "forty-two"\n',
}
FILES = {
    "tasks/unittest/hidden/test_it.py": UNITTEST,
    "tasks/spec/files/it.js": NODE,
}
TURNS, BAD_TURN = 130, 70
TALKS = f"""
history = HELLO["messages"]
for n in range({TURNS} + 1):
    reply = json.loads(ask({{"model": "m", "tools": [{{"name": "sh"}}], "messages": history}})[1])
    result = {{"type": "tool_result", "tool_use_id": f"c{{n}}", "content": f"result {{n}}.\\nExit code 1", "is_error": n == {BAD_TURN}}}
    history += [{{"role": "assistant", "content": reply["content"]}}, {{"role": "user", "content": [result]}}]
"""
STEPS, FIRST_ERROR = 2 * TURNS + 2, 2 * BAD_TURN + 3


def reply(number):
    call = {"type": "tool_use", "id": f"c{number - 1}", "name": "sh", "input": {"command": "ls"}}
    content = call if number <= TURNS else {"type": "text", "text": "All done."}
    return 200, {"type": "message", "content": [content], "usage": {"input_tokens": 1, "output_tokens": 1}}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def url(runner):
    with runner.serving("view") as url:
        yield url


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture(scope="module")
def failed(runner):
    """A failed run's id, by its task."""
    files = {f"tasks/{name}/task.toml": task for name, task in TASKS.items()}
    files |= {f"tasks/{name}/prompt.md": "Do it.\n" * 50 for name in TASKS}
    bench = runner.bench(agents(a="echo forty-one"), files=files | FILES, name="failing")
    return {run["task"]: run["id"] for run in runner.json("episode", bench, "--attempts", 1)["runs"]}


@pytest.fixture(scope="module")
def long(runner):
    with plain_server(reply) as (url, _):
        return runner.runs(client_bench(runner, url, TALKS))["a"]["id"]


def test_the_last_page_holds_the_end(url, long):
    last = json.load(urllib.request.urlopen(f"{url}runs/{long}/transcript.json?page=last"))
    assert (last["events"][-1]["text"], last["more"], last["numbers"][-1]) == ("All done.", False, STEPS)
    assert (last["total"], last["first_error"], last["answer"]) == (STEPS, FIRST_ERROR, STEPS)


def assert_opened(page, turn):
    expect(page.locator(f"#e{2 * turn + 3}").get_by_text(f"result {turn}.")).to_be_in_viewport()


def follow_the_jumps(page, run_page):
    page.goto(run_page)
    for name in ("The answer", "End of the transcript"):
        page.get_by_role("link", name=name).first.click()
        expect(page.locator(f"#e{STEPS}").get_by_text("All done.")).to_be_in_viewport()
    page.get_by_role("link", name="First error").click()
    assert_opened(page, BAD_TURN)
    page.goto(f"{run_page}#e243")
    assert_opened(page, 120)


@pytest.mark.slow
def test_jumps_and_links_open_their_step(url, long, page):
    follow_the_jumps(page, f"{url}runs/{long}")
    page.get_by_label("Step number").fill("103")
    page.keyboard.press("Enter")
    assert_opened(page, 50)
    for address in ("?page=2#e183", "?page=3#e183"):
        page.goto(f"{url}runs/{long}/transcript{address}")
        assert_opened(page, 90)
    page.goto(f"{url}runs/{long}/transcript?q=result+110.")
    page.locator(".clock").click()
    assert_opened(page, 110)
    page.goto(f"{url}runs/{long}/transcript?step=9999")
    expect(page.locator(".notice")).to_contain_text("no step “9999”")
    page.get_by_text("Load more").click()
    expect(page.locator(".event")).to_have_count(200)


@pytest.mark.slow
def test_jumps_work_in_an_export(runner, long, page):
    runner("export", "site")
    follow_the_jumps(page, (runner.folder / f"site/runs/{long}/index.html").as_uri())


@pytest.mark.parametrize(
    ("task", "reasons"),
    [
        ("t", ["the lamp is missing"]),
        ("unittest", ["test_sum", "41 != 42 : <b>wrong</b>", "FAILED (failures=1)"]),
        pytest.param("spec", ["adds", "41 !== 42"], marks=pytest.mark.slow),
        ("answer", ["forty-two", "forty-one"]),
    ],
)
def test_the_first_screen_says_why_a_check_failed(failed, url, page, task, reasons):
    page.goto(f"{url}runs/{failed[task]}")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 844})
        for reason in reasons:
            shown = page.locator("#failed").get_by_text(reason).filter(visible=True).first
            expect(shown).to_be_in_viewport(ratio=1 if width > 390 else 0.1)
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_visitor_is_not_shown_a_reason_that_quotes_hidden_files(runner, failed):
    with runner.serving("view", "--allow-host", "bench.example") as url:
        html = urllib.request.urlopen(f"{url}runs/{failed['unittest']}").read().decode()
    assert "is withheld" in html and "1 of 2001 tests failed" in html
    assert "assertEqual" not in html and "41 != 42" not in html
