"""The files that a run changed, and their diffs."""

import base64
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.driver import Runner, agents
from tests.viewer.viewing import browsing, exported
from versions.diff import long_diff

pytestmark = pytest.mark.slow


PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.document.title=1"/>'
FILES = {
    "old.txt": "the same\n",
    "code.py": "".join(f"line {n}\n" for n in range(20)),
    "big.csv": "".join(f"row {n}\n" for n in range(100_000)),
    "dot.png": PNG,
}
WORKS = f"""mv old.txt new.txt; mkdir lib; sed 's/line 7/seven/' code.py >lib/moved.py; rm code.py
sed -i 's/^row 5$/five/; s/^row 99990$/late/' big.csv; cp dot.png copy.png; echo '{SVG}' >logo.svg
seq 2500 >long.txt; for n in $(seq 50); do echo $n >z$n; done"""
IDLES = "mkdir -p .git a/__pycache__; touch .git/HEAD .git/index a/__pycache__/m.pyc"


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("work"))
    files = {f"tasks/t/files/{name}": content for name, content in FILES.items()}
    runs = runner.runs(runner.bench(agents(works=WORKS, idles=IDLES), files=files))
    with runner.serving("view") as url, exported(runner) as site, browsing() as page:
        ids = {name: run["id"] for name, run in runs.items()}
        yield SimpleNamespace(page=page, viewer=url, export=site, **ids)


def test_what_was_left_out_is_named_and_counted(seen):
    seen.page.goto(f"{seen.viewer}runs/{seen.idles}")
    expect(seen.page.locator(".left-out")).to_contain_text("2 files in .git, 1 file in __pycache__")
    expect(seen.page.get_by_text("No file changed.")).to_have_count(0)
    seen.page.goto(f"{seen.viewer}runs/{seen.works}/diff?against={seen.idles}")
    expect(seen.page.locator("main")).to_contain_text(
        re.compile("Files 1 to 25 of 56.*2 files in .git", re.S)
    )


@pytest.mark.parametrize("where", ["viewer", "export"])
def test_renames_images_and_large_files_are_shown_as_such(seen, where):
    page = seen.page
    page.goto(f"{getattr(seen, where)}runs/{seen.works}")
    expect(page.locator("main")).to_contain_text(re.compile("renamed old.txt → new.txt.*And 6 more", re.S))
    page.get_by_role("link", name="Diff against the start").click()

    def card(name):
        return page.locator("details", has=page.locator("summary", has_text=name))

    expect(card("code.py → lib/moved.py").locator(".plus, .minus")).to_have_text(["-line 7", "+seven"])
    for name, width in {"copy.png": 1, "logo.svg": 9}.items():
        expect(card(name).locator("img")).to_have_js_property("naturalWidth", width)
    assert page.title() != "1"
    card("big.csv").get_by_role("link").click()
    expect(page.locator(".plus, .minus")).to_have_text(["-row 5", "+five", "-row 99990", "+late"])
    page.get_by_role("link", name="every changed file").click()
    card("long.txt").locator("summary").click()
    expect(card("long.txt")).to_contain_text("The first 300 of 2,501 lines")
    card("long.txt").get_by_role("link").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".plus").last).to_have_text("+2500")


def test_the_twin_lists_a_rename_as_a_removal_and_an_addition(seen):
    rows = seen.page.request.get(f"{seen.viewer}runs/{seen.works}/diff.json?path=new.txt").json()
    assert [(row["path"], row["change"], row["renamed_from"]) for row in rows] == [
        ("old.txt", "removed", None),
        ("new.txt", "added", "old.txt"),
    ]


@given(st.randoms(use_true_random=True), st.sampled_from([3, 300, 30_000]), st.integers(0, 900))
def test_a_long_diff_turns_one_text_into_the_other(random, kinds, length):
    before = [str(random.randrange(kinds)) for _ in range(length)]
    after = list(before)
    for _ in range(8):
        at, source = random.randint(0, len(after)), random.randint(0, length)
        after[at : at + random.randrange(9)] = [*before[source : source + random.randrange(9)], "new"]
    made, done = [], 0
    for line in long_diff.unified(before, after):
        if hunk := re.match(r"@@ -(\d+)", line):
            start = max(int(hunk[1]) - 1, 0)
            made, done = made + before[done:start], start
            continue
        if line[0] != "+":
            assert before[done] == line[1:]
            done += 1
        if line[0] != "-":
            made.append(line[1:])
    assert made + before[done:] == after
