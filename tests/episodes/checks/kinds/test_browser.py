"""The `browser` check, with real Chromium in the real jail."""

import json
import struct

import pytest

from sandbox import cgroups
from tests.driver import PROJECT, agents
from versions.files.objects import Objects

EXAMPLES = PROJECT / "runner/examples"
FAILS = {
    "good": [],
    "two-files": ["self_contained"],
    "blank-on-phones": ["visible_content"],
    "starts-off": ["animates"],
    "only-dims": ["toggle"],
    "too-wide": ["no_overflow"],
    "sluggish": ["frame_rate"],
    "throws": ["no_errors"],
    "phones-home": ["no_requests"],
}


def check(*expect, more=""):
    return f'[[checks]]\nkind = "browser"\nexpect = {json.dumps(expect)}\n{more}\n'


def graded(runner):
    """The last run's results as the ledger has them, by name."""
    record = [record for record in runner.records() if "checks" in record][-1]
    return {result["name"]: result for result in record["checks"]}


def build(runner, html, task, files=None, script=":"):
    runner.attempt(script, task, files={"tasks/t/files/index.html": f"<!doctype html>{html}"} | (files or {}))
    return graded(runner)


def failed(results):
    return [name for name, result in results.items() if not result["passed"]]


def output(runner, result):
    return Objects(runner.store).get(result["output_blob"]).decode()


@pytest.mark.parametrize(
    "name", [name if name == "good" else pytest.param(name, marks=pytest.mark.slow) for name in FAILS]
)
def test_each_lava_lamp_fails_exactly_what_it_should(runner, name):
    runner.runs(EXAMPLES / "lava-lamp", "--agent", f"scripted-{name}")
    results = graded(runner)
    assert len(results) == 8 and failed(results) == FAILS[name]
    assert not any(result["timed_out"] for result in results.values())
    first, objects = results["self_contained"], Objects(runner.store)
    sizes = {c["name"]: struct.unpack(">II", objects.get(c["image_blob"])[16:24]) for c in first["captures"]}
    assert sizes == {"desktop": (1280, 800), "phone": (390, 844)}
    assert first["browser"].startswith("Chromium ") and b"/fonts/" in objects.get(first["fonts_blob"])


def test_the_shipped_lamps_are_one_build():
    copies = [*EXAMPLES.glob("*/agents/*.html"), *EXAMPLES.glob("*/tasks/lava-lamp/solution/index.html")]
    assert len(copies) == 4 and len({path.read_bytes() for path in copies}) == 1


def test_missing_pages_fail_and_several_checks_are_told_apart(runner):
    task = check("animates", more='name = "a"') + check("animates", more='name = "b"\nblocker = false')
    assert runner.attempt("ln -s /etc/passwd index.html", task)["outcome"] == "fail"
    found = {name: (r["blocker"], r["page"], r["passed"]) for name, r in graded(runner).items()}
    assert found == {"a: animates": (True, "index.html", False), "b: animates": (False, "index.html", False)}


@pytest.mark.slow
def test_a_page_that_loops_times_out_early(runner):
    results = build(runner, "<script>for (;;);</script>", check("no_errors", "animates"))
    assert all(result["timed_out"] and not result["passed"] for result in results.values())
    assert results["no_errors"]["wall_ms"] < 60_000


@pytest.mark.slow
def test_a_page_that_runs_out_of_memory_fails(runner):
    page = "<script>for (const all = []; ; ) all.push(new Array(1e7).fill(1.5))</script>"
    runner.attempt(":", check("no_errors"), 'memory = "700MiB"', {"tasks/t/files/index.html": page})
    assert failed(graded(runner)) == ["no_errors"]


@pytest.mark.slow
def test_blocked_attempts_count_and_the_ledger_quotes_nothing(runner):
    page = """<h1>Hello</h1><script>
    alert("marker"); console.error("marker");
    new WebSocket("ws://socket.invalid/marker");
    new Worker(URL.createObjectURL(new Blob(['fetch("https://worker.invalid/").catch(() => {})'])));
    fetch("leak.txt").then((reply) => reply.text()).then(console.error);
    onload = () => location = "https://away.invalid/";
    </script>"""
    results = build(
        runner,
        page,
        check("no_requests", "no_errors", "visible_content"),
        {"tasks/t/hidden/key": "the hidden key"},
        "ln -s /hidden/key leak.txt",
    )
    assert failed(results) == ["no_requests", "no_errors"]
    asked = output(runner, results["no_requests"])
    assert all(name in asked for name in ("socket.invalid", "worker.invalid", "away.invalid", "leak.txt"))
    errors = output(runner, results["no_errors"])
    assert "marker" in errors and "hidden key" not in errors
    assert "marker" not in json.dumps(results)


@pytest.mark.slow
def test_a_page_cant_answer_for_itself(runner):
    page = """<div style="width: 900px">Wide</div><button>Pause</button><script>
    Object.defineProperty(Element.prototype, "scrollWidth", { get: () => 390 });
    (function tick() { document.title = Math.random(); requestAnimationFrame(tick) })();
    </script>"""
    expect = ["animates", "toggle", "no_overflow"]
    assert failed(build(runner, page, check(*expect))) == expect


@pytest.mark.slow
def test_css_animation_with_a_styled_checkbox_and_a_module(runner):
    page = """<style>
    @keyframes slide { to { translate: 200px } }
    div { width: 80px; height: 80px; background: teal; animation: slide 2s linear infinite alternate paused }
    :checked ~ div { animation-play-state: running }
    input { position: absolute; opacity: 0; width: 0; height: 0 }
    </style><link rel="icon" href="icon.png"><button>Colour</button>
    <input id="on" type="checkbox" checked><label for="on">Lamp</label><div></div>
    <script type="module" src="a b.js"></script>"""
    files = {
        "tasks/t/files/a b.js": 'document.title = "loaded"; export {}',
        "tasks/t/hidden/s.js": 'export default async (page) => (await page.title()) === "loaded"',
    }
    task = check("animates", "toggle", "no_requests", "no_errors", more='script = "s.js"')
    results = build(runner, page, task, files)
    assert "script" in results and not failed(results)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "unloadable"), [("export default () => { throw new Error('oops') }", False), ("oops(", True)]
)
def test_a_failing_script_is_told_from_one_that_cannot_be_loaded(runner, script, unloadable):
    result = build(runner, "Hello", check(more='script = "s.mjs"'), {"tasks/t/hidden/s.mjs": script})[
        "script"
    ]
    assert not result["passed"]
    assert ("could not be loaded" in result["detail"]) == unloadable
    assert "Error" in output(runner, result)


@pytest.mark.skipif("memory" not in cgroups.parents().folders, reason="no memory cgroup is delegated")
def test_too_little_room_for_a_browser_is_found_before_the_episode(runner):
    bench = runner.bench(f'[limits]\nmemory = "32MiB"\n{agents(a="true")}', check("animates"))
    assert "Chromium could not start" in runner.error("episode", bench, code=3)
    assert not [record for record in runner.records() if "checks" in record]
