"""A run's pages lead from its outcome to the cause: the file, the line, the test, the step or the limit."""

import re
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.driver import Runner, agents, check, wait_for
from tests.models import client_bench, plain_server
from tests.viewer.viewing import browsing

pytestmark = pytest.mark.slow

WIDE = ",".join(f"cell{n}" for n in range(3000))
TESTS = """import unittest, shop
class T(unittest.TestCase):
    def test_parts(self):
        for n in range(4):
            with self.subTest(n=n): self.assertEqual(n, 0)
for n in range(151):
    setattr(T, f"test_{n}", lambda self: self.fail("no"))
setattr(T, "test_fine", lambda self: None)
"""
WORK = r"""case $(cat kind) in
edit) printf 'a\r\nB\r\n' >dos; printf 'a\nb\r\n' >mixed; printf 'a' >last; echo 1 >guarded
  sed -i 's/cell1500,/FIRST,/; s/cell2900,/SECOND,/' wide
  for word in The Straße '<b>is' long; do printf '%s ' "$word"; sleep 0.02; done; echo; sleep 0.02
  head -c 40000 /dev/zero | tr '\0' x; echo; seq 3000;;
syntax) echo 'def price(:' >shop.py;;
esac"""
UNITTEST = "python3 -m unittest discover -s /hidden"
TASKS = {
    "t": ("edit", check("sleep 0.2", "command", protect=["guarded"])),
    "many": ("", check(UNITTEST)),
    "syntax": ("syntax", check(UNITTEST, fail_to_pass=[f"test_it.T.test_{n}" for n in range(9)])),
}
START = {"dos": "a\nb\n", "mixed": "a\nb\n", "last": "a\n", "wide": f"{WIDE}\n", "guarded": "", "shop.py": ""}
# Its third command is slow. It goes on until it is refused.
TALKS = """
history = HELLO["messages"]
for n in range(99):
    reply = json.loads(ask({"model": "m", "tools": [{"name": "sh"}], "messages": history})[1])
    time.sleep(0.7 if n == 2 else 0)
    result = {"type": "tool_result", "tool_use_id": f"c{n + 1}", "content": "ok"}
    history += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("causes"))
    files = {f"tasks/{task}/hidden/test_it.py": TESTS for task in ("many", "syntax")}
    for task, (kind, checks) in TASKS.items():
        files |= {f"tasks/{task}/files/{name}": text for name, text in (START | {"kind": kind}).items()}
        files |= {f"tasks/{task}/task.toml": checks, f"tasks/{task}/prompt.md": "Do it."}
    bench = runner.bench(agents(maker=WORK), files=files, name="shop")
    runs = runner.json("episode", bench, "--attempts", 1)["runs"]
    with runner.serving("view") as url, browsing() as page:
        pages = {run["task"]: f"{url}runs/{run['id']}" for run in runs}
        yield SimpleNamespace(runner=runner, url=url, page=page, **pages)


def test_the_diff_and_the_download_are_in_reach_from_the_end_of_a_long_page(seen):
    page, bar = seen.page, seen.page.get_by_role("navigation", name="This run")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(seen.t)
        page.locator("#end").scroll_into_view_if_needed()
        assert page.evaluate("[scrollY > 50000, document.documentElement.scrollWidth]") == [True, width]
        for name in ("Diff", "Download"):
            expect(bar.get_by_text(name)).to_be_in_viewport(ratio=1)
    for link in bar.locator("a[href^='#']").all():
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    bar.get_by_text("Diff").click()
    bar.get_by_text("Transcript").click()
    expect(page.locator("h2#transcript")).to_be_in_viewport()


def test_the_home_page_says_who_leads_and_claims_no_lead_that_is_not_shown(seen):
    seen.runner.runs(
        seen.runner.bench(agents(bad="true", good="touch it"), check("ls it", "command"), name="duel")
    )
    seen.page.goto(seen.url)
    cards = seen.page.locator(".cards .card")
    expect(cards.filter(has_text="duel")).to_contain_text(re.compile(r"100% good\s+Tied with bad, on 1 task"))
    expect(cards.filter(has_text="shop")).to_contain_text(re.compile(r"33% maker\s+The only ranked arm"))


def test_a_diff_shows_line_endings_and_changes_deep_in_a_line(seen):
    seen.page.goto(f"{seen.t}/diff")

    def card(name):
        return seen.page.locator("details", has=seen.page.locator("summary", has_text=name))

    edits = ".plus, .minus, .was"
    expect(card("dos").locator(edits)).to_have_text(["\\ Line endings changed from LF to CRLF", "-b", "+B"])
    expect(card("mixed").locator(edits)).to_have_text(["-b", "+b␍"])
    expect(card("last").locator(edits)).to_have_text(["-a", "+a", "\\ No newline at end of file"])
    expect(card("wide").locator("mark")).to_have_text(["cell1500,", "cell2900", "FIRST,", "SECOND"])
    assert len(card("wide").inner_text()) < 2000
    card("wide").get_by_role("link").click()
    expect(seen.page.locator(".minus")).to_have_text(f"-{WIDE}")


def test_streamed_text_is_one_line_and_what_a_search_finds_is_marked(seen):
    seen.page.goto(f"{seen.t}/transcript")
    expect(seen.page.locator("#e1 pre")).to_have_text("The Straße <b>is long")
    seen.page.get_by_label("Search this transcript").fill("STRASSE <b>is")
    seen.page.keyboard.press("Enter")
    expect(seen.page.locator(".event mark")).to_have_text(["Straße <b>is"])


def test_every_failing_test_and_subtest_is_listed_as_failing(seen):
    seen.page.goto(seen.many)
    others = seen.page.locator("details", has_text="The other tests").last
    expect(others.locator("li code")).to_have_text(["test_it.T.test_fine"])
    expect(others).to_contain_text("1 passed, 152 failed")
    expect(seen.page.locator(".tests .mark.fail")).to_have_count(151 + 3)
    expect(seen.page.locator(".tests li", has_text="test_parts")).to_have_text(
        [re.compile(rf"test_parts \(n={n}\).*{n} != 0", re.S) for n in (1, 2, 3)]
    )


def test_a_syntax_error_comes_before_the_tests_that_it_kept_from_running(seen):
    seen.page.goto(seen.syntax)
    expect(seen.page.locator(".gist").first).to_contain_text("SyntaxError")
    expect(seen.page.locator(".gist").first).to_be_in_viewport()


def test_tampering_names_its_file_and_a_check_its_time(seen):
    seen.page.goto(seen.t)
    expect(seen.page.locator("#tampered code")).to_have_text(["guarded"])
    took = seen.page.locator(".took").inner_text()
    assert re.fullmatch(r"[2-9]\d\d ms|[\d.]+ s", took)
    expect(seen.page.locator(".measures div", has_text="Checks’ time").locator("dd")).to_have_text(took)


def test_a_live_run_counts_as_it_goes_and_ends_with_its_limit_and_slowest_steps(seen):
    page, runner, go_on = seen.page, seen.runner, threading.Event()

    def reply(number):
        if number == 3:
            go_on.wait(30)
        call = {
            "type": "tool_use",
            "id": f"c{number}",
            "name": "sh",
            "input": {"command": f"make <{number}>"},
        }
        return 200, {
            "type": "message",
            "content": [call],
            "usage": {"input_tokens": 1000, "output_tokens": 7},
        }

    with plain_server(reply) as (model, asked):
        settings = "[limits]\nrequests = 6\n[prices.m]\ninput = 100\noutput = 0\n"
        bench = client_bench(runner, model, TALKS, settings=settings)
        with runner.start("episode", bench, "--attempts", 1) as process:
            try:
                wait_for(lambda: len(asked) == 3)
                page.goto(f"{seen.url}runs/{runner.records('started')[-1]['run']}")
                expect(page.locator(".measures")).to_contain_text(
                    re.compile(r"Time so far\d.*Tokens in2,000.*Tokens out14.*Cost so far\$0.20", re.S)
                )
            finally:
                go_on.set()
                process.communicate()
    expect(page.locator(".lead")).to_contain_text("the limit `requests` of 6 is used up")
    slow = page.locator("#slowest li", has_text="make <3>")
    expect(slow.locator("b")).to_have_text(re.compile(r"[7-9]\d\d ms|[\d.]+ s"))
    slow.get_by_role("link").click()
    expect(page.locator(".event:target")).to_contain_text("make <3>")


def test_an_open_page_sees_that_its_episode_was_resumed(seen):
    page, runner, before = seen.page, seen.runner, len(seen.runner.records("started"))
    with runner.start("episode", runner.bench(agents(a="sleep 1"), name="cut"), "--attempts", 1) as process:
        wait_for(lambda: runner.records("started")[before:])
        process.kill()
    episode = runner.records("started")[-1]["episode"]
    wait_for(lambda: page.request.get(f"{seen.url}episodes/{episode}.json").json()["status"] == "abandoned")
    with page.expect_response(lambda response: response.status == 204):  # waiting redraws nothing
        page.goto(f"{seen.url}episodes/{episode}")
    expect(page.get_by_text("Its runner died")).to_be_visible()
    runner("episode", "--resume", episode)
    expect(page.locator("h1 .badge")).to_have_text("finished")
    expect(page.get_by_text("Its runner died")).to_have_count(0)
