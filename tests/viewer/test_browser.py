import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.driver import agents

MARKUP = "<img src=x onerror=document.title=1>"
TASK = '[[checks]]\nrun = "test -f index.html"\n'
BUILDS = f"echo '<h1>Lamp</h1><script src=a.js></script>' >index.html; echo 'document.body.append(6*7)' >a.js; printf '\\033[31m{MARKUP} zebra\\n'"


def test_browse_filter_correct_and_compare(runner, view, page):
    url = view()
    page.goto(url)
    expect(page.get_by_text("runner demo")).to_be_visible()
    runs = runner.runs(runner.bench(agents(builder=BUILDS, idler="true"), TASK))
    page.get_by_role("link", name=runs["idler"]["episode"][:8]).click()
    page.get_by_role("link", name="Attempt 1: pass").click()
    expect(page.locator(".events")).to_have_text(re.compile(f"{re.escape(MARKUP)} zebra"))
    assert "31m" not in page.locator(".events").inner_text() and page.title() != "1"
    page.get_by_text("Run the built page").click()
    expect(page.frame_locator("iframe").frame_locator("iframe").locator("body")).to_contain_text("42")
    page.get_by_text("File a correction").click()
    page.get_by_label("Correction").select_option("void")
    page.get_by_label("Reason").fill("The host was swapping.")
    page.get_by_label("Author").fill("tester")
    page.get_by_role("button", name="Append revision").click()
    page.get_by_role("link", name="Corrections").click()
    expect(page.locator(".history")).to_contain_text(re.compile("pass → void.*swapping", re.DOTALL))
    page.goto(f"{url}episodes/latest")
    expect(page.locator(".rates")).to_contain_text(re.compile("1 voided.*Originally 100%", re.DOTALL))
    page.get_by_role("link", name="Compare idler with builder").click()
    expect(page.locator(".rate")).to_have_count(2)
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_label("Search transcripts").fill("zebr")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert "q=zebr" in page.url
    page.set_viewport_size({"width": 390, "height": 800})
    for path in (
        "",
        "runs",
        "runs/latest",
        "episodes/latest",
        "versions/latest",
        "corrections",
        "protocol/v1",
    ):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path


@pytest.mark.slow
def test_a_live_episode_is_followed(runner, view, page):
    url = view()
    with runner.start(
        "episode", runner.bench(agents(a="echo first; sleep 8; echo second; sleep 2")), "--attempts", 1
    ) as process:
        page.goto(url)
        page.get_by_role("link", name="t · a").click()
        expect(page.locator(".events")).to_contain_text("first")
        expect(page.locator(".lead")).to_contain_text("running")
        expect(page.locator(".events")).to_contain_text("second", timeout=15_000)
        expect(page.locator(".lead")).to_contain_text("pass", timeout=15_000)
        process.communicate()


@pytest.mark.slow
def test_review_is_blind_until_the_rating_is_recorded(runner, view, page):
    run = runner.runs(runner.bench(agents(secretarm=BUILDS), TASK))["secretarm"]
    page.goto(view() + "review")
    assert not any(
        word in page.content() for word in ("secretarm", run["id"][:8], run["workspace_hash"][:8], "zebra")
    )
    page.get_by_label("4", exact=True).check()
    page.get_by_label("Your name").fill("tester")
    page.get_by_role("button", name="Record rating").click()
    expect(page.locator(".lead")).to_contain_text("secretarm")
    page.get_by_role("link", name="Review the next").click()
    expect(page.locator(".lead")).to_contain_text("Nothing is waiting")
    shown = runner.json("show", "latest")
    assert (shown["ratings"][0]["rating"], shown["outcome"], shown["revision"]) == (4, "pass", 0)


def test_an_export_works_under_a_sub_path_and_its_built_page_is_confined(runner, page):
    asked = []

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=runner.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        tries = f"""<img src={url}/leak><body><script>fetch("{url}/leak").catch(() => 0); try {{ top.document.title = "taken" }}
            catch {{ document.body.append("confined") }}; setTimeout(() => location = "{url}/leak", 1500)</script>"""
        run = runner.attempt(f"echo '{tries}' >index.html", TASK)
        runner("export", "sub path/site")
        page.goto(f"{url}/sub path/site/")
        page.get_by_role("link", name=run["episode"][:8]).click()
        page.get_by_role("link", name="Attempt 1: pass").click()
        page.get_by_text("Run the built page").click()
        expect(page.frame_locator("iframe").frame_locator("iframe").locator("body")).to_contain_text(
            "confined"
        )
        page.wait_for_timeout(1800)
        page.get_by_role("link", name="index.html").click()
        expect(page.locator(".source")).to_contain_text("<img")
        server.shutdown()
    assert any(path.endswith("site.css") for path in asked) and "/leak" not in asked
