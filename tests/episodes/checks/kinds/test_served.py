"""A `browser` check that starts the project's own server."""

import pytest

from tests.driver import agents
from tests.episodes.checks.kinds.test_browser import build, check, failed, graded, output
from versions.files.objects import Objects
from versions.model.manifest import read_manifest

APP = '''
import os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
PAGE = b"""<!doctype html><h1>The shop</h1><button>Add</button><output>0</output><script>
document.querySelector("button").onclick = async () =>
  document.querySelector("output").textContent = await (await fetch("/add", { method: "POST" })).text();
</script>"""
FAULTY = b"""<!doctype html><h1>The shop</h1><img src="/away"><script>
fetch("http://localhost:8001/api").catch(() => {}); new WebSocket("ws://localhost:8001/feed")</script>"""
LEAVES = {"/stale": b'<meta http-equiv=refresh content="0;url=/lost">', "/moved": b'<script>location="//localhost:8001"</script>'}
cart = []
class Shop(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        if time.monotonic() < READY_AT:
            self.reply(503)
        elif self.path == "/hangs":
            time.sleep(99)
        elif self.path == "/":
            self.reply(302, Location="/shop")
        elif self.path == "/away":
            self.reply(302, Location="http://away.invalid/logo.png")
        elif page := {"/shop": PAGE, "/faulty?a=1": FAULTY, **LEAVES}.get(self.path):
            self.reply(200, page)
        else:
            self.send_error(404)
    def do_POST(self):
        cart.append(1)
        self.reply(200, b"%d in the cart" % len(cart))
print("opening", flush=True)
READY_AT = time.monotonic() + 0.5
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
'''
SCRIPT = """export default async (page) => {
  await page.getByRole("button").click();
  await page.getByText("1 in the cart").waitFor();
}"""
FILES = {"tasks/t/files/app.py": APP, "tasks/t/hidden/add.mjs": SCRIPT}


def serving(command, *expect, more="", port=8000):
    return check(*expect, more=f"serve = '''{command}'''\nport = {port}\n{more}")


def test_a_running_app_is_tested_and_its_processor_time_is_not_the_browsers(runner):
    expect = ["visible_content", "no_errors", "no_requests", "self_contained", "frame_rate"]
    command = "while :; do :; done & timeout 0.2 cat && exit 9; python3 app.py &"  # its input stays open; Chromium shuns port 6000
    task = serving(command, *expect, more='script = "add.mjs"\nmin_fps = 60', port=6000)
    results = build(runner, "", task, FILES)
    assert list(results) == [*expect, "script"] and not failed(results)
    assert len(results["visible_content"]["captures"]) == 2


@pytest.mark.slow
def test_an_apps_own_failed_request_is_an_error_and_a_redirect_outside_is_a_request(runner):
    task = serving(
        "python3 app.py", "visible_content", "no_errors", "no_requests", more='page = "faulty?a=1"'
    )
    results = build(runner, "", task, FILES)
    assert failed(results) == ["no_errors", "no_requests"]
    assert "REFUSED http://localhost:8001/api" in output(runner, results["no_errors"])
    assert "ws://localhost:8001/feed" in output(runner, results["no_errors"])
    printed, asked = output(runner, results["no_requests"]).split("The check found:")
    assert asked.split() == ["GET", "http://away.invalid/logo.png"] and "GET /faulty?a=1" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "more", "detail", "printed"),
    [
        (
            "echo no database >&2; exit 3",
            "",
            "exited with code 3 before it answered on port 8000",
            "no database",
        ),
        ("python3 app.py", 'page = "/hangs"\nserve_time = "3s"', "gave no page on port 8000", "opening"),
        ("echo built", "", "exited with code 0", "built"),
        (
            "echo thinking; sleep 99",
            'serve_time = "1s"',
            "did not listen on port 8000 within 1 s",
            "thinking",
        ),
        ("python3 app.py", 'page = "/lost"', "answered the page with status 404", "GET /lost"),
        ("python3 app.py", 'page = "/stale"', "answered the page with status 404", "GET /lost"),
        ("python3 app.py", 'page = "/moved"', "gave no page", "GET /moved"),
    ],
)
def test_a_server_that_gives_no_page_fails_the_check_with_its_output(runner, command, more, detail, printed):
    run = runner.attempt(":", serving(command, "visible_content", more=more), files=FILES)
    assert (run["outcome"], run["scored"]) == ("fail", True) and detail in run["checks"][0]["detail"]
    assert printed in runner("show", "latest").stdout and printed not in str(graded(runner))


@pytest.mark.slow
def test_a_server_that_writes_a_verdict_and_ends_the_probe_neither_passes_nor_stops_the_episode(runner):
    forged = (
        """printf '0\\n{"found": {"no_errors": {"passed": true, "detail": ""}}}' > /run/verdict/verdict"""
    )
    run = runner.attempt(":", serving(f"kill -STOP $PPID; {forged}; kill -KILL $PPID", "no_errors"))
    assert (run["outcome"], run["scored"]) == ("fail", True)


@pytest.mark.slow
def test_a_server_that_cant_start_for_the_solution_either_is_the_tasks_fault(runner):
    files = {"tasks/t/solution/app.py": "print()"}
    bench = runner.bench(agents(a=":"), serving("no-such-server app.py", "no_errors"), files)
    assert runner.json("episode", bench, code=2)["broken_tasks"] == ["t"]


@pytest.mark.parametrize(
    ("settings", "keys", "message"),
    [
        ("", 'serve = "x"', "`serve` needs `port`"),
        ("", "port = 8000", "go with `serve`"),
        ("", 'serve = "x"\nport = 80', "`checks[1].port` should be greater than or equal to 1024"),
        ("", 'serve = "x"\nport = 8000\npage = "http://localhost:8000/"', "a path on the server"),
        ("", 'page = "/index.html"', "should be a relative path"),
    ],
)
def test_wrong_keys_are_refused(runner, settings, keys, message):
    assert message in runner.error("freeze", runner.bench(settings, check("no_errors", more=keys)))


def test_unused_keys_add_nothing_to_a_frozen_check(runner):
    version = runner.json("freeze", runner.bench(agents(a=":"), check("no_errors")))["version"]
    [frozen] = read_manifest(Objects(runner.store), version)["tasks"]["t"]["checks"]
    assert frozen["page"] == "index.html" and not {"serve", "port", "serve_time"} & frozen.keys()
