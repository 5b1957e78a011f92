"""What a blind reviewer sees, and the form in which they rate it."""

import base64
import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.driver import Runner, agents
from tests.viewer.viewing import browsing
from viewer import review_tokens

AGENT = """case $(cat kind) in
page) echo '<link rel=stylesheet href=theme.css><h1>Lamp</h1><a href=a-guide.html>x</a>' >lamp.html; cp a-guide.html copy.html;;
code) echo 'def lamp(): pass' >lamp.py; cp a-guide.html copy.txt; echo more >>NOTES.md
  sed -i s/off/on/ switch.py; rm old.py a-guide.html; echo mine >RULES.md;;
esac 2>/dev/null; echo It is forty-two"""
GUIDED = {"a-guide.html": "<h1>TELLTALE</h1>", "theme.css": "/* TELLTALE */", "NOTES.md": "TELLTALE\n"}
COMMENT = "\n" + f"<b>{'word ' * 48}</b>\n" * 16 + "the very last of them"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("review"))
    files = {f"guided/{name}": text for name, text in GUIDED.items()}
    for task, kind in {"t": "answer", "page": "page", "code": "code"}.items():
        files |= {f"tasks/{task}/files/kind": kind, f"tasks/{task}/prompt.md": "Do it."}
        files[f"tasks/{task}/task.toml"] = '[[checks]]\nrun = "true"\n'
    start = {"switch.py": "lit = 'off'\n", "old.py": "unused\n", "RULES.md": "usual\n"}
    files |= {f"tasks/code/files/{name}": text for name, text in start.items()}
    files["guided/RULES.md"] = "TELLTALE\n"
    settings = f'{agents(a=AGENT)}[conditions.plain]\n[conditions.guided]\nfiles = "guided"\n'
    runs = runner.json("episode", runner.bench(settings, files=files), "--attempts", 1)["runs"]
    ids = {(run["task"], run["condition"]): run["id"] for run in runs}
    with runner.serving("view", "--token", "sesame") as url, browsing() as page:
        reviews = {
            key: f"{url}review/{review_tokens.token_of(runner.store, run)}" for key, run in ids.items()
        }
        yield SimpleNamespace(runner=runner, url=url, page=page, ids=ids, reviews=reviews)


def built_heading(page):
    page.get_by_text("Run the built page").click()
    return page.frame_locator("iframe").frame_locator("iframe").locator("h1")


def test_the_agents_page_is_opened_with_only_those_files_of_the_condition_that_it_needs(study):
    for url in (f"{study.url}runs/{study.ids['page', 'guided']}", study.reviews["page", "guided"]):
        study.page.goto(url)
        expect(built_heading(study.page)).to_have_text("Lamp")
    previews = (
        study.page.request.get(f"{study.reviews['page', condition]}/preview").text()
        for condition in ("plain", "guided")
    )
    plain, guided = (
        json.loads(re.search(r'id="built">(.*?)</script>', text)[1])["files"] for text in previews
    )
    assert guided.pop("/theme.css")  # without it, the page would look worse than the agent made it
    assert plain == guided and b"Lamp" in base64.b64decode(guided["/lamp.html"]["base64"])


@pytest.mark.parametrize(("task", "shown"), [("t", "It is forty-two"), ("code", "def lamp(): pass")])
def test_an_answer_or_the_source_is_shown_and_nothing_of_the_condition(study, task, shown):
    study.page.goto(study.reviews[task, "guided"])
    expect(study.page.locator("main")).to_contain_text(shown)
    text = study.page.content()
    assert not any(word in text for word in ("TELLTALE", "guide", "<iframe", study.ids[task, "guided"][:8]))


def test_edits_and_deletions_are_a_diff_that_is_alike_under_each_condition(study):
    for condition in ("plain", "guided"):
        study.page.goto(study.reviews["code", condition])
        lines = study.page.locator(".plus, .minus").all_inner_texts()
        assert [line for line in lines if line != "+more"] == [
            "+mine", "+def lamp(): pass", "-unused", "-lit = 'off'", "+lit = 'on'"
        ]  # fmt: skip
        expect(study.page.locator("summary", has_text="old.py")).to_contain_text("removed")


def test_a_reload_and_back_keep_the_work_and_what_was_typed(study):
    page = study.page
    page.goto(f"{study.url}review")
    work = page.locator(".lead .id").inner_text()
    assert f"/review/{work}" in page.url
    fill(page, "patient")
    for leave in (page.reload, lambda: (page.goto(study.url), page.go_back())):
        leave()
        expect(page.locator(".lead .id")).to_have_text(work)
        expect(page.get_by_label("4", exact=True)).to_be_checked()
        expect(page.get_by_label("Comment")).to_have_value(COMMENT)
    assert "sesame" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_token_stands_for_its_run_only_in_its_own_store_and_unchanged(study, tmp_path):
    store, run = study.runner.store, study.ids["t", "plain"]
    token = review_tokens.token_of(store, run)
    assert review_tokens.run_of(store, token) == run and run not in token and run.encode().hex() not in token
    assert review_tokens.run_of(tmp_path, token) is None
    for wrong in ("", "00", "zz", token[:-2], token[::-1]):
        assert review_tokens.run_of(store, wrong) is None


def fill(page, name, token="sesame"):
    page.get_by_label("4", exact=True).check()
    page.get_by_label("Comment").fill(COMMENT)
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Token").fill(token)


def expect_refusal(page, reason, name):
    page.get_by_role("button", name="Record rating").click()
    expect(page.get_by_role("alert")).to_contain_text(reason)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator(".answer")).to_have_text("It is forty-two")
    expect(page.get_by_label("4", exact=True)).to_be_checked()
    expect(page.get_by_label("Comment")).to_have_value(COMMENT)
    expect(page.get_by_label("Your name")).to_have_value(name)


def test_a_refused_form_comes_back_as_typed_even_from_another_viewer(study):
    page, review = study.page, study.reviews["t", "plain"]
    page.goto(review)
    fill(page, "first", token="wrong")
    expect_refusal(page, "not this viewer's token", "first")
    fill(page, " ")
    expect_refusal(page, "needs your name", "")
    fill(page, "first")
    stale = page.locator("[name=csrf]").input_value()
    with study.runner.serving("view", "--token", "sesame") as restarted:
        page.goto(review.replace(study.url, restarted))
        fill(page, "first")
        page.locator("[name=csrf]").evaluate("(field, value) => field.value = value", stale)
        expect_refusal(page, "stale", "first")
        page.get_by_role("button", name="Record rating").click()
        expect(page.locator(".lead")).to_contain_text("plain")
    assert len(COMMENT) == 3990
    assert [r["comment"] for r in study.runner.records("rating") if r["author"] == "first"] == [
        COMMENT.strip()
    ]


def test_a_rating_sent_twice_is_recorded_once_and_cannot_be_changed(study):
    page, review = study.page, study.reviews["t", "guided"]
    page.goto(review)
    csrf = page.locator("[name=csrf]").input_value()
    form = {"csrf": csrf, "token": "sesame", "reviewer": "second", "rating": "3", "comment": "kept"}
    assert all("Rating recorded" in page.request.post(review, form=form).text() for _ in range(2))
    assert "that rating stands" in page.request.post(review, form=form | {"rating": "5"}).text()
    assert [r["rating"] for r in study.runner.records("rating") if r["author"] == "second"] == [3]
    lost = page.request.post(f"{review[:-2]}zz", form=form)
    assert lost.status == 404 and "kept</textarea>" in lost.text()
