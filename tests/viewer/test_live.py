"""Live pages keep up with a run, and leave their reader be."""

import queue
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.driver import Runner, wait_for
from tests.models import MESSAGE, client_bench, plain_server

pytestmark = pytest.mark.slow


# It prints as many lines as the model says, each as a step of its own. Its first request is answered last.
AGENT = """
import threading
threading.Thread(target=ask, args=[HELLO | {"system": "slow"}]).start()
time.sleep(0.2)
line = 0
while count := int(json.loads(ask()[1])["content"][0]["text"]):
    for line in range(line + 1, line + count + 1):
        print(f"line {line}.", flush=True)
        time.sleep(0.003)
"""


class Live:
    """A run that prints when it is told to."""

    def __init__(self, runner):
        self.runner, self.printed = runner, 0
        self.orders, self.slow = queue.Queue(), threading.Event()

    def respond(self, number):
        text = str(self.orders.get()) if number > 1 else self.slow.wait() and "late"
        return 200, MESSAGE | {"content": [{"type": "text", "text": text}]}

    def print(self, count):
        """Returns the last line."""
        self.orders.put(count)
        self.printed += count
        last = f"line {self.printed}."
        wait_for(lambda: any(last in path.read_text() for path in self.runner.store.glob("live/*/stdout")))
        return last

    def end(self):
        self.slow.set()
        self.orders.put(0)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    live = Live(runner := Runner(tmp_path_factory.mktemp("live")))
    with plain_server(live.respond) as (model, _), runner.serving("view") as live.url:
        bench = client_bench(runner, model, AGENT)
        (bench / "tasks/t/prompt.md").write_text("Do it.\n" * 100)
        with runner.start("episode", bench, "--attempts", 1) as process:
            live.print(130)
            live.page = f"{live.url}runs/{runner.records('started')[0]['run']}"
            yield live
            live.end()
            process.communicate()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        context.clock.install()
        yield context.new_page()
    assert errors == []


def poll(page):
    """Brings the next refresh forward, and waits until its answer has been dealt with."""
    page.evaluate(
        "void (window.done = new Promise(r => addEventListener('htmx:beforeRequest', e => "
        "e.detail.xhr.addEventListener('loadend', () => r()), {once: true})))"
    )
    page.clock.fast_forward(3000)
    page.evaluate("done")


def top(locator):
    return round(locator.bounding_box()["y"])


def test_a_refresh_keeps_scroll_focus_text_selection_and_folds(live, page):
    page.goto(live.page)
    page.locator("#request2 > summary, #request1 > summary").first.click()
    page.locator("#prompt").evaluate("box => box.scrollTop = 200")
    page.get_by_label("Search this transcript").fill("half a wo")
    line = page.get_by_text("line 60.")
    line.scroll_into_view_if_needed()
    before, bars, scale = top(line), page.locator("rect").count(), page.locator(".scale").inner_text()
    last = live.print(120)
    poll(page)
    expect(page.get_by_text(last)).to_be_attached()
    page.keyboard.type("rd")
    expect(page.get_by_label("Search this transcript")).to_have_value("half a word")
    assert page.locator("rect").count() > bars and page.locator(".scale").inner_text() != scale

    line.select_text()
    before, last = top(line), live.print(2)
    poll(page)
    expect(page.get_by_text(last)).to_be_attached()
    assert page.evaluate("getSelection().toString()").strip() == "line 60."
    assert (top(line), page.locator("#prompt").evaluate("box => box.scrollTop")) == (before, 200)
    expect(page.locator("details.card[open]")).to_have_count(1)


def test_the_end_is_followed_only_by_a_reader_who_is_there(live, page):
    page.goto(live.page)
    page.get_by_role("link", name="Follow the end").first.click()
    page.wait_for_url("**/transcript*#end")
    last = live.print(110)
    poll(page)
    expect(page.get_by_text(last)).to_be_in_viewport()

    page.evaluate("scrollBy(0, -60)")
    before, later = top(page.get_by_text(last)), live.print(320)
    poll(page)
    expect(page.get_by_text("Skip to the end")).to_be_attached()
    assert top(page.get_by_text(last)) == before
    page.get_by_text("Skip to the end").click()
    expect(page.get_by_text(later)).to_be_in_viewport()


@pytest.mark.parametrize("trouble", ["refused", "error", "silence"])
def test_a_page_recovers_from_a_request_that_fails(live, page, trouble):
    page.goto(f"{live.page}/transcript#end")
    held = []
    page.evaluate("addEventListener('htmx:configRequest', window.hurry = e => e.detail.timeout = 400)")
    answers = {
        "refused": lambda r: r.abort(),
        "error": lambda r: r.fulfill(status=502),
        "silence": held.append,
    }
    page.route("**/transcript*", lambda route: answers[trouble](route))
    poll(page)
    expect(page.get_by_role("status")).to_contain_text("out of date")
    page.evaluate("removeEventListener('htmx:configRequest', hurry)")
    page.unroute("**/transcript*")
    last = live.print(1)
    poll(page)
    expect(page.get_by_text(last)).to_be_in_viewport()
    expect(page.get_by_role("status")).to_have_count(0)


def test_any_live_element_keeps_its_boxes_and_focus_when_rows_move(live, page):
    def grid(rows, notice=""):
        cells = "".join(f"<tr><td><a href='/{n}'>row {n}</a>{'<td>wide' * 80}" for n in rows)
        return (
            f"<div id='live' hx-get='/'>{notice}<div class='scroll framed'><table>{cells}</table></div></div>"
        )

    page.goto(live.url)
    served = [grid(range(60))]
    page.route(live.url, lambda route: route.fulfill(body=served[-1], content_type="text/html"))
    poll(page)
    page.get_by_text("row 30").focus()
    page.locator(".framed").evaluate("box => box.scrollTo(300, 0)")
    served.append(grid(reversed(range(60)), "<div class='notice'>New</div>"))
    poll(page)
    expect(page.locator("tr").first).to_contain_text("row 59")
    expect(page.get_by_text("row 30")).to_be_focused()
    assert page.locator(".framed").evaluate("box => box.scrollLeft") == 300


def test_a_fold_and_a_selection_stay_with_their_step_when_it_moves_and_grows(live, page):
    def steps(keys, more="", notice=""):
        items = "".join(
            f"<li id='e{n}' data-key='{key}'><details><summary>step {key}</summary><pre>text {key}{more}</pre></details>"
            for n, key in enumerate(keys, 1)
        )
        return f"<div id='live' hx-get='/'>{notice}<ol>{items}</ol></div>"

    page.goto(live.url)
    served = [steps("abc")]
    page.route(live.url, lambda route: route.fulfill(body=served[-1], content_type="text/html"))
    poll(page)
    page.get_by_text("step b").click()
    page.get_by_text("text b").evaluate(
        "e => getSelection().setBaseAndExtent(e.firstChild, 0, e.firstChild, 6)"
    )
    served.append(steps("xcab", " and more", "<p>New</p>"))
    poll(page)
    expect(page.locator("#e4 details[open] pre")).to_have_text("text b and more")
    expect(page.locator("details[open]")).to_have_count(1)
    expect(page.get_by_text("step b")).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "text b"
    expect(page.locator("[id^=morph]")).to_have_count(0)


def test_a_section_that_gains_a_load_trigger_is_fetched(live, page):
    """This is how an episode's verdict appears when it ends."""
    page.goto(live.url)
    served = ["<div id='live' hx-get='/'><section id='soon'></section></div>"]
    page.route(live.url, lambda route: route.fulfill(body=served[-1], content_type="text/html"))
    page.route("**/verdict", lambda route: route.fulfill(body="Arrived", content_type="text/html"))
    poll(page)
    served.append("<div id='live'><section id='soon' hx-get='/verdict' hx-trigger='load'></section></div>")
    page.clock.fast_forward(3000)
    expect(page.locator("#soon")).to_have_text("Arrived")


def test_a_link_and_a_reader_keep_their_step_when_numbers_shift_and_the_run_ends(live, page):
    """It ends the run, so it comes last."""
    page.goto(f"{live.page}/transcript?step=60")
    text, number = page.locator("#step").inner_text(), page.locator(".event:has(#step)").get_attribute("id")
    page.locator(".event:has(#step) .clock").click()
    page.wait_for_url("**step=stdout*")
    link, before = page.url, top(page.locator("#step"))
    live.end()
    wait_for(lambda: live.runner.records("graded"))
    poll(page)
    expect(page.locator("h1")).to_contain_text("pass")
    assert page.locator(".event:has(#step)").get_attribute("id") != number
    assert abs(top(page.locator("#step")) - before) <= 1
    assert page.locator("#live").get_attribute("hx-get") is None
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#step")).to_have_text(text)
    expect(page.locator("#step")).to_be_in_viewport()
