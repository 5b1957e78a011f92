"""Episodes, comparisons, lists and corrections, in a browser."""

import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from episodes.exchange.publish.audience import OWNER
from episodes.revisions import review
from episodes.store import Store, search_index
from tests.driver import Runner, agents, write
from versions.units import show_share
from viewer import app
from viewer.page_context import Site

pytestmark = pytest.mark.slow


TASKS = 60
PRINTS = r"""printf '\033[1;31mzeb\033[m\033[Kra {"text": "one\\ngiraffe caf\\u00e9"}\n'"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """`good` passes all but the last five tasks, and `poor` only the first ten."""
    runner = Runner(tmp_path_factory.mktemp("results"))
    scripts = {
        "good": "[ $(cat n) -ge 55 ] || touch done",
        "poor": f"[ $(cat n) -ge 10 ] || touch done; {PRINTS}",
    }
    files = {"benchmark.toml": 'name = "wide"\nattempts = 1\n' + agents(**scripts)}
    for n in range(TASKS):
        task = {"prompt.md": "Do it.", "files/n": str(n), "task.toml": '[[checks]]\nrun = "test -e done"\n'}
        files |= {f"tasks/t{n:02}/{name}": text for name, text in task.items()}
    episode = runner.json("episode", write(runner.folder / "wide", files))
    runs = {(run["task"], run["agent"]): run["id"] for run in episode["runs"]}
    with runner.serving("view", "--token", "sesame") as url:
        yield runner, url, episode["episode"], runs


def test_an_episode_gives_its_verdict_first_and_a_grid_that_can_be_narrowed(served, page):
    _, url, episode, runs = served
    page.goto(f"{url}episodes/{episode}")
    expect(page.locator("#verdict")).to_contain_text("poor against good: passes less", timeout=20_000)
    expect(page.locator("#verdict")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollHeight") < 2000
    page.locator("#grid tbody tr").last.scroll_into_view_if_needed()
    assert page.locator("#grid").evaluate("grid => grid.scrollTop") > 0
    head, frame = (page.locator(part).first.bounding_box() for part in ("#grid thead th", "#grid"))
    assert abs(head["y"] - frame["y"]) < 2
    tasks = page.locator("#grid tbody th")
    page.get_by_role("link", name="where arms disagree").click()
    expect(tasks).to_have_text([f"t{n}" for n in range(10, 55)])
    page.get_by_role("link", name="where nobody passes").click()
    expect(tasks).to_have_text([f"t{n}" for n in range(55, 60)])
    page.goto(f"{url}episodes/{episode}")
    page.locator("#grid thead").get_by_role("link", name="poor").click()
    expect(tasks.first).to_have_text("t10")

    page.get_by_role("link", name="Compare poor with good").click()
    expect(page.locator("#verdict .finding")).to_have_text("passes less")
    expect(page.locator("#verdict")).to_be_in_viewport()
    page.goto(f"{url}runs/{runs['t20', 'good']}")
    page.get_by_role("link", name="Compare with another run").click()
    page.locator("#candidates").get_by_role("link", name="poor").click()
    expect(page.locator(".pair > section > h2")).to_contain_text(["t20 by good", "t20 by poor"])
    page.set_viewport_size({"width": 390, "height": 800})
    for path in (f"episodes/{episode}", "benchmarks/wide", f"compare?a={episode}:good&b={episode}:poor"):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path


@given(st.integers(1, 10**6), st.data())
def test_a_rate_reads_as_all_or_none_only_if_it_is(total, data):
    passes = data.draw(st.sampled_from([0, 1, total - 1, total]))
    shown = float(show_share(passes / total).removesuffix("%"))
    assert (shown == 100, shown == 0) == (passes == total, passes == 0)
    assert show_share(200 / 201) == "99.5%"


def test_the_list_finds_what_is_on_the_screen_counts_it_and_says_what_is_wrong(served, page):
    _, url, _, _ = served
    for word in ("zebra", "giraffe", "café"):
        page.goto(f"{url}runs?q={word}")
        expect(page.locator("#count")).to_contain_text("60 runs match")
    page.goto(f"{url}runs")
    page.get_by_label("Outcome").select_option("not_pass")
    expect(page.locator("#count")).to_contain_text("55 runs match")
    for field, value, said in (
        ("Task", "t100", "did you mean `t10`"),
        ("Episode", "zz", "No episode matches `zz`"),
    ):
        page.get_by_label(field).fill(value)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(said)
    refused = page.request.get(f"{url}runs.csv?outcome=passed")
    assert refused.status == 400 and "did you mean `pass`" in refused.text()
    assert re.search(r"runner runs --store &#39;.*the store&#39;", page.request.get(f"{url}runs/zz").text())


def test_a_csv_of_a_search_waits_for_the_whole_index(served, monkeypatch):
    store = Store(served[0].store)
    for cache in store.root.glob("cache/search*"):
        cache.unlink()
    monkeypatch.setattr(search_index, "_TURN_S", 0.002)
    monkeypatch.setattr(search_index, "_PAUSE_S", 0)
    client = app.create(Site(store, OWNER)).test_client()
    assert json.loads(client.get("/runs.json?q=zebra").text)["unread"] > 0
    assert len(list(csv.DictReader(io.StringIO(client.get("/runs.csv?q=zebra").text)))) == TASKS


def test_a_refused_correction_comes_back_as_it_was_typed(served, page):
    runner, url, _, runs = served
    run, reason = runs["t00", "good"], "\n".join(["<b>" + "x" * 16] * 199)

    def send(token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Append revision").click()

    def expect_it_back(why):
        expect(page.get_by_role("alert")).to_contain_text(why)
        expect(page.get_by_label("Reason")).to_have_value(reason)
        expect(page.get_by_label("New outcome")).to_have_value("fail")

    page.goto(f"{url}runs/{run}")
    page.get_by_text("File a correction").click()
    page.get_by_label("Correction").select_option("outcome")
    page.get_by_label("New outcome").select_option("fail")
    page.get_by_label("Reason").fill(reason)
    page.get_by_label("Author").fill("second")
    send("wrong")
    expect_it_back("token")
    page.locator("[name=csrf]").evaluate("field => field.value = 'of an earlier viewer'")
    send("sesame")
    expect_it_back("restarted")
    runner("correct", run, "--void", "--reason", "The first came first.")
    send("sesame")
    expect_it_back("someone else")
    expect(page.locator(".history")).to_contain_text("The first came first.")
    form = page.locator("form.correction").evaluate("form => Object.fromEntries(new FormData(form))")
    send("sesame")
    expect(page.locator(".history")).to_contain_text("void (pass) → void (fail)")
    assert page.request.post(f"{url}runs/{run}/correct", form=form).ok  # the second click
    assert [revision["reason"] for revision in runner.records("revision")] == [
        "The first came first.",
        reason,
    ]
    runner("correct", run, "--reinstate", "--reason", "r")
    runner("correct", run, "--outcome", "pass", "--reason", "r")


def test_ratings_are_shown_for_each_arm(served, page):
    runner, url, episode, runs = served
    for task, author, rating in (("t01", "a", 5), ("t01", "b", 3), ("t02", "a", 5)):
        review.rate(Store(runner.store), runs[task, "good"], author, rating, "")
    page.goto(f"{url}episodes/{episode}")
    expect(page.locator(".rate").first).to_contain_text(
        re.compile(r"Rated 4.5 of 5 blind · \d.\d to \d.\d · 2 runs")
    )
    good, poor, *_ = csv.DictReader(io.StringIO(runner("report", episode, "--csv").stdout))
    assert (good["rating_mean"], poor["rating_mean"]) == ("4.5", "")
    assert 1 < float(good["rating_interval_low"]) < 4.5 < float(good["rating_interval_high"]) <= 5
    assert "Blind ratings" in page.request.get(f"{url}episodes/{episode}/report").text()


def test_a_version_from_a_bundle_supersedes_none_that_was_frozen_later(runner):
    old = runner.json("freeze", runner.bench())["version"]
    runner("bundle", old, "old.bundle")
    runner.store = runner.folder / "another"
    runner("freeze", runner.bench(files={"tasks/t/prompt.md": "Do better."}))
    runner("import", "bundle", "old.bundle")
    assert [version["status"] for version in runner.json("versions")] == ["current", "superseded"]
    assert "fix: runner episodes --store elsewhere" in runner.error("gate", "latest", "--store", "elsewhere")
