"""A marker is planted in each private place. None may reach a file of an export, or a route of a shared viewer."""

import gzip
import html
import io
import re
from urllib.parse import quote

import pytest
import zstandard

from episodes.exchange.publish import origins
from episodes.exchange.publish.audience import OWNER, Audience
from episodes.store import Store
from tests.driver import Runner, write
from viewer import app
from viewer.page_context import Site

SETTINGS = """
name = "quiet"
attempts = 1
[harnesses.own]
kind = "command"
path = "harness"
run = "/harness/go"
[agents.ours]
harness = "own"
env = { NOTE = "MARK-settings-env-N" }
home = "home"
[conditions.plain]
[conditions.more]
env = { OTHER = "MARK-settings-condition-N" }
"""
CHECKS = """
[[checks]]
run = "echo N; diff /hidden/expected.txt out"
[[checks]]
kind = "tests"
run = "python3 -m unittest -v /hidden/test_it.py"
fail_to_pass = ["test_it.T.test_MARK_hidden_name"]
"""
TEST = """import unittest
class T(unittest.TestCase):
    def test_MARK_hidden_name(self):
        self.assertEqual(open("out").read(), "", "MARK-hidden-" + "message")
"""


def files(n):
    planted = {
        "benchmark.toml": SETTINGS,
        "harness/go": "#!/bin/sh\n# MARK-harnesses-source-N\necho public work | tee out\n",
        "harness/.env": "KEY=MARK-harnesses-env-N",
        "home/notes": "MARK-settings-home-N",
        "tasks/t/prompt.md": "Do it.",
        "tasks/t/task.toml": CHECKS.replace(
            "unittest -v /hidden/test_it.py", "unittest discover -v -s /hidden"
        ),
        "tasks/t/hidden/expected.txt": "MARK-hidden-N\n",
        "tasks/t/hidden/test_it.py": TEST,
        "tasks/t/solution/solve.sh": "echo MARK-solutions-$((6 * 7)) | tee out; touch MARK-solutions-name",
        "tasks/open/prompt.md": "Do it.",
        "tasks/open/task.toml": '[[checks]]\nrun = "echo check N; cat out"\n',
        "tasks/open/solution/solve.sh": "echo MARK-solutions-seen-by-a-check | tee out",
    }
    return {name: re.sub(r"\bN\b", str(n), text) for name, text in planted.items()}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("privacy"))
    bench = write(runner.folder / "quiet", files(1))
    first = runner.json("episode", bench, "--agent", "ours", "--agent", "reference")
    mended = {name: text for name, text in files(2).items() if name.startswith("tasks/")}
    runner("regrade", first["episode"], write(bench, mended), "--reason", "r")
    for run in (next(run for run in first["runs"] if run["agent"] == name) for name in ("ours", "reference")):
        runner("correct", run["id"], "--outcome", "partial", "--reason", "r")
    runner("episode", write(bench, files(2)))
    return runner


def marks(data):
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    elif data.startswith(b"\x28\xb5\x2f\xfd"):
        data = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
    return {found.decode() for found in re.findall(rb"MARK[-_]([a-z]+)", data)}


def exported(runner, *include):
    """The kinds of marker in an export, and what `export` and `verify` say of it."""
    written = runner.json("export", "-".join(("site", *include)), *(f"--include={word}" for word in include))
    paths = [path for path in (runner.folder / written["folder"]).rglob("*") if path.is_file()]
    found = set().union(*(marks(path.read_bytes()) for path in paths))
    verified = runner.json("verify", "--store", written["folder"], "--head", written["head"])
    assert [written[key] for key in ("objects", "withheld")] == [
        verified[key] for key in ("objects", "withheld")
    ]
    return found, written


def test_no_marker_is_exported(planted):
    found, written = exported(planted)
    assert found == set()
    parts = {part["what"] for part in written["withheld_parts"]}
    assert parts == {"hidden", "solutions", "hidden and solutions", "harnesses", "settings"}
    everything = b"".join(path.read_bytes() for path in (planted.folder / "site/runs").rglob("index.html"))
    assert b"public work" in everything and b"check 2" in everything


@pytest.mark.slow
@pytest.mark.parametrize("include", [("hidden", "settings"), ("solutions", "harnesses")])
def test_including_some_kinds_brings_those_markers_and_no_others(planted, include):
    assert exported(planted, *include)[0] == set(include)


def test_no_marker_is_served_to_a_visitor(planted):
    client = app.create(Site(Store(planted.store), Audience())).test_client()
    runs = planted.json("runs")
    parts = (
        "files",
        "diff",
        "transcript",
        "requests",
        "preview",
        "stdout.txt",
        "answer.txt",
        "workspace.tgz",
    )
    parts += ("checks/0.txt", "checks/1.txt", "raw.txt?path=out", "events/1.txt")
    waiting = {"/", "/review", "/runs.csv", *(f"/runs/{run['id']}/{part}" for run in runs for part in parts)}
    waiting |= {f"/compare?a={runs[0]['id']}&b={run['id']}&across=1" for run in runs}
    waiting |= {f"/versions/quiet/files?task=t&part={part}" for part in ("hidden", "solution")}
    seen = set()
    while waiting:
        seen.add(route := waiting.pop())
        response = client.get(route, follow_redirects=True)
        assert response.status_code < 500 and marks(response.data) == set(), route
        links = {
            html.unescape(link) for link in re.findall(r'href="(/[^"#]*)', response.data.decode("latin-1"))
        }
        waiting |= {link for link in links - seen if not re.search(r"^/review/|sort=|compare\?a=\w+&b", link)}
    assert any("against=" in route for route in seen) and len(seen) > 200
    assert client.get(f"/runs.json?q={quote('MARK')}").json["count"] == 0


@pytest.mark.slow
def test_an_object_of_an_unknown_kind_is_withheld_whatever_is_included(runner):
    run = runner.attempt("true")
    with (store := Store(runner.store)).writing():
        rating = {"run": run["id"], "author": "a", "rating": 3, "comment": ""}
        store.append(("rating", rating | {"sketch_blob": store.objects.put(b"MARK-unknown")}))
    found, written = exported(runner, *origins.INCLUDABLE)
    assert (found, written["withheld_parts"]) == (set(), [{"what": "unknown", "objects": 1}])


@pytest.mark.slow
def test_an_export_warns_of_keys_and_expected_answers_and_needs_no_files_folder(runner):
    key = "sk-" + "ant-api03-" + "a1" * 20
    bench = runner.bench(task='[[checks]]\nkind = "answer"\nequals = "42"\n')
    runner("freeze", bench)
    runner("export", "empty")  # nothing has stored the empty tree yet
    run = runner.attempt(f"printf %s%s {key[:3]} {key[3:]}")
    printed = runner("export", "site", "--dry-run")
    assert f"The stdout of run {run['id']} holds what looks like an API key" in printed.stderr
    assert "bench@1 gives the expected answers of t" in printed.stderr and key not in printed.stderr
    assert "published" in printed.stdout and not (runner.folder / "site").exists()


@pytest.mark.slow
def test_what_a_harness_tells_its_model_from_private_files_is_no_part_of_a_visitors_transcript(runner):
    ask = """#!/usr/bin/env python3
import json, os, sys, urllib.request
texts = [open(os.path.expanduser("~/notes")).read(), open(os.environ["RUNNER_PROMPT_FILE"]).read()]
body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
"""
    settings = SETTINGS.partition("[conditions")[0].replace('name = "quiet"', "")
    scripted = 'model = "m"\nprovider = "p"\n[providers.p]\napi = "openai"\nscript = "model.toml"\n'
    more = {
        "harness/go": ask,
        "home/notes": "MARK-settings",
        "model.toml": '[[steps]]\nsay = "A public reply."\n',
    }
    runner("episode", runner.bench(settings + scripted, files=more))
    assert exported(runner)[0] == set()
    page = next(runner.folder.glob("site/runs/*/transcript/index.html")).read_text()
    assert "A public reply." in page and "Do it." in page
    audited = runner.json("audit", "site")
    assert any("match the traffic, which is withheld" in what for what in audited["unchecked"])
    for audience, count in ((OWNER, 1), (Audience(), 0)):
        client = app.create(Site(Store(runner.store), audience)).test_client()
        assert client.get("/runs.json?q=MARK").json["count"] == count
        assert client.get("/runs.json?q=public+reply").json["count"] == 1
        assert len(client.get("/runs/latest/transcript.json?q=MARK").json["events"]) == count
