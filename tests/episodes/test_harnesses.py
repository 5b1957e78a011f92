"""The five real programs, fetched from their registries, in the real jail. Only the model is scripted."""

import json
import shutil

import pytest

from episodes import harnesses
from episodes.transcript import activity
from episodes.transcript.events import Event
from tests.driver import SHARED_DATA
from tests.models import KEY, scripted_server

REAL = {
    "claude-code": ("2.1.358", "anthropic", "claude-sonnet-4-6"),
    "codex": ("0.177.3", "openai", "gpt-6.2-sol"),
    "gemini-cli": ("0.72.0", "gemini", "gemini-3.1-pro-preview"),
    "opencode": ("1.19.5", "anthropic", "claude-sonnet-4-6"),
    "mini-swe-agent": ("2.4.6", "anthropic", "claude-sonnet-4-6"),
}
PROMPT = '-Write "hello" into $out.\n'
DELEGATE = '[[steps]]\ndelegate = "Please run the errand."\n'
SCRIPT = """
[[steps]]
think = "Both at once."
run = ["for i in $(seq 99); do test -f errand && break; sleep 0.05; done; sleep 0.5", "exit 3"]
[[steps]]
fail = [500]
run = "echo hello > out"
[[steps]]
say = "All done."
[[conversations]]
when = "run the errand"
[[conversations.steps]]
run = "touch errand"
"""


def real_bench(runner, kind, url, task='[[checks]]\nrun = "grep hello out"\n', more="", files=None):
    release, api, model = REAL[kind]
    runner.env["TEST_KEY"] = KEY
    settings = f"""
        limits.time = "2m"
        harnesses.h = {{ kind = "{kind}", release = "{release}" }}
        agents.a = {{ harness = "h", model = "{model}", provider = "p" }}
        providers.p = {{ api = "{api}", url = "{url}{"/v1" * (api == "openai")}", key_env = "TEST_KEY" }}
    """
    return runner.bench(settings + more, task, {"tasks/t/prompt.md": PROMPT} | (files or {}))


@pytest.fixture(autouse=True)
def _free_the_disk(runner):
    yield
    shutil.rmtree(runner.store, ignore_errors=True)


@pytest.mark.parametrize("kind", REAL)
def test_a_real_harness_is_metered_to_the_token_and_replays(runner, kind):
    delegates = kind != "mini-swe-agent"
    with scripted_server(DELEGATE * delegates + SCRIPT) as (url, model):
        run = runner.runs(real_bench(runner, kind, url))["a"]
    assert (run["outcome"], run["answer"], run["flags"], run["sub_agents"]) == (
        "pass",
        "All done.",
        [],
        delegates,
    )
    assert (run["usage"]["requests"], run["turns"], run["usage"]["failed_requests"]) == (
        len(model.served),
        len(model.served),
        1,
    )
    for name in ("input", "cached", "output"):
        assert run["usage"][f"{name}_tokens"] == sum(getattr(tokens, name) for tokens in model.served)
    assert sum(run["time"].values()) == run["wall_ms"] and run["time"]["retry_ms"] > 0
    events = runner.json("show", run["id"])["transcript"]
    assert any(PROMPT.strip() in event["text"] for event in events if event["kind"] == "user")
    calls = [event for event in events if event["kind"] == "tool"]
    assert ["exit 3" in str(call["arguments"]) for call in calls] == [
        call["status"] == "failed" for call in calls
    ]
    atif = json.loads(runner("show", run["id"], "--atif").stdout)
    assert len(atif["subagent_trajectories"] or []) == delegates
    del runner.env["TEST_KEY"]
    assert runner.json("replay", run["id"])["replayed_workspace_hash"] == run["workspace_hash"]


@pytest.mark.parametrize("kind", [kind for kind in REAL if kind != "mini-swe-agent"])
def test_a_real_harness_can_be_held_to_one_program(runner, kind):
    script = "".join(
        f"[[steps]]\nrun = {json.dumps(command)}\n"
        for command in ("demo 'a; b'", "cat secret", "demo && touch chained")
    )
    task = 'allow_commands = ["demo"]\n[[checks]]\nrun = "test -f ran -a ! -f chained"'
    files = {"tools/demo": "#!/bin/sh\ntouch ran", "tasks/t/files/secret": "leaked"}
    with scripted_server(script) as (url, _):
        run = runner.runs(real_bench(runner, kind, url, task, 'conditions.c.tools = "tools"', files))["a"]
    calls = [event for event in runner.json("show", "latest")["transcript"] if event["kind"] == "tool"]
    assert [call["status"] for call in calls] == ["ok", "refused", "refused"], calls
    assert run["outcome"] == "pass" and "leaked" not in str(calls)


@pytest.mark.parametrize("release", ["latest", "^0.177.0", "0.177.3-alpha.1"])
def test_only_an_exact_stable_release_is_taken(runner, release):
    message = runner.error(
        "freeze", runner.bench(f'harnesses.h = {{ kind = "codex", release = "{release}" }}')
    )
    assert 'fix: write release = "0.' in message


def test_a_broken_local_build_is_found_before_any_request_is_paid_for(runner):
    with scripted_server("") as (url, model):
        bench = real_bench(runner, "codex", url, files={"build/codex": "#!/bin/sh\necho my tools are broken"})
        settings = bench / "benchmark.toml"
        settings.write_text(settings.read_text().replace('release = "0.177.3"', 'path = "build"'))
        assert "my tools are broken" in runner.error("episode", bench, code=3)
    assert model.served == runner.records("episode") == []


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the captured streams are not beside the checkout")
@pytest.mark.parametrize("kind", ["claude-code", "codex", "opencode", "gemini-cli"])
def test_captured_output_gives_the_answer_or_the_error(kind):
    captures = list(SHARED_DATA.glob(f"agent-streams/{kind}-*/*.jsonl"))
    assert captures
    for capture in captures:
        expected = json.loads(capture.with_suffix(".expected.json").read_text())
        seen = [
            o
            for line in capture.read_text().splitlines()
            for o in harnesses.PUBLISHED.get(kind).observe(json.loads(line))
        ]
        if capture.stem.startswith("error-") and not expected["killed"]:
            assert any(o.kind == "notice" and o.text for o in seen), capture.name
        elif capture.stem in ("task", "subagent", "parallel") and kind != "gemini-cli":
            assert [o.text for o in seen if o.kind == "answer"][-1] == expected["final_answer"], capture.name


def test_every_millisecond_is_given_to_one_cause():
    events = [
        Event("model", 100, 50),
        Event("tool", 150, 500),
        Event("model", 200, 100),
        Event("error", 700, 10, name="provider"),
        Event("model", 900, 50),
    ]
    assert activity.split(events, 1000) == {
        "startup_ms": 100,
        "model_ms": 200,
        "retry_ms": 200,
        "tools_ms": 400,
        "other_ms": 100,
    }
