"""What the command line and the viewer both show: a model's requests, and the runs as CSV."""

import csv
import io
import urllib.error
import urllib.request

import pytest

from tests.driver import agents
from tests.models import client_bench, scripted_server

SYSTEM = "Be <b>careful</b>\x1b]0;title\x07 always"
TOOL = {"name": "look", "description": "Looks around"}
HI = {"role": "user", "content": "hi"}
REQUESTS = {
    "anthropic": ("/v1/messages", "messages", {"system": [{"type": "text", "text": SYSTEM}], "tools": [TOOL]}, [HI]),
    "chat": ("/v1/chat/completions", "messages", {"tools": [{"type": "function", "function": TOOL}]}, [{"role": "system", "content": SYSTEM}, HI]),
    "responses": ("/v1/responses", "input", {"instructions": SYSTEM, "tools": [{"type": "function", **TOOL}]}, [HI]),
    "gemini": (
        "/v1beta/models/m:generateContent",
        "contents",
        {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "tools": [{"functionDeclarations": [TOOL]}]},
        [{"role": "user", "parts": [{"text": "hi"}]}],
    ),
}  # fmt: skip


def converse(runner, dialect):
    """Sends two requests that differ in their history, one that is refused, and one with another setting."""
    path, key, own, history = REQUESTS[dialect]
    first = {"model": "m", "temperature": 0.25, key: history, **own}
    bodies = [first, first | {key: [*history, history[-1]]}, first | {"temperature": 1}]
    code = f"ask(HELLO, '/v1/files')\nfor body in {bodies!r}: ask(body, {path!r})"
    with scripted_server('[[steps]]\nsay = "ok"') as (url, _):
        runner.runs(
            client_bench(runner, url, code, dialect if dialect in ("anthropic", "gemini") else "openai")
        )


@pytest.mark.slow
@pytest.mark.parametrize("dialect", REQUESTS)
def test_requests_are_read_in_every_dialect(runner, dialect):
    converse(runner, dialect)
    first, second = runner.json("show", "latest", "--requests")["requests"]
    assert (first["numbers"], second["numbers"]) == ([1, 2], [3])
    assert (first["system"], first["opening"]) == (SYSTEM, ["hi"])
    assert first["settings"] == {"model": "m", "temperature": 0.25}
    assert [(tool["name"], tool["description"]) for tool in first["tools"]] == [("look", "Looks around")]


@pytest.mark.slow
def test_only_the_owner_sees_requests_and_they_stay_text(runner, view, page):
    converse(runner, "anthropic")
    printed = runner("show", "latest", "--requests").stdout
    assert "\x1b" not in printed and printed.count("careful") == 1
    assert all(text in printed for text in ("Requests 1–2 to m", "look  Looks around", "temperature: 0.25"))

    page.goto(f"{view()}runs/latest")
    page.get_by_text("Requests 1–2").click()
    assert page.locator("#request1 pre").first.inner_text() == "Be <b>careful</b> always"
    page.goto(f"{page.url}/requests")
    assert page.locator("details.card").count() == 2

    shared = view("--allow-host", "bench.example")
    for path in ("runs/latest", "runs/latest.json"):
        assert b"careful" not in urllib.request.urlopen(shared + path).read()
    for path in ("runs/latest/requests", "runs/latest/requests.json"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(shared + path)
    for name, more in {"public": [], "whole": ["--include", "traffic"]}.items():
        runner("export", name, *more)
        pages = [path for path in (runner.folder / name / "runs").rglob("*") if path.is_file()]
        assert any(b"careful" in path.read_bytes() for path in pages) == bool(more)


def test_the_commands_csv_is_the_viewers(runner, view):
    bench = runner.bench(agents(formula="printf '=1+1,\"é\"\\n\\033[31m'", quiet="true"))
    episode = runner.json("episode", bench, "--attempts", 1)["episode"]
    runner.runs(bench, "--agent", "quiet")
    url = view()
    for args, query, count in (([], "", 3), (["--episode", episode], f"?episode={episode}", 2)):
        with runner.start("runs", "--csv", *args, text=False) as command:
            printed = command.communicate()[0]
        assert printed == urllib.request.urlopen(f"{url}runs.csv{query}").read()
        rows = list(csv.DictReader(io.StringIO(printed.decode())))
        assert len(rows) == count and any(row["answer"].startswith("'=1+1") for row in rows)
    assert "takes no --json" in runner.error("runs", "--csv", "--json")
    assert "sent nothing" in runner("show", "latest", "--requests").stdout
