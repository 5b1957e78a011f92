"""The five real programs, fetched from their registries, in the real jail. Only the model is scripted."""

import json
import shutil

import pytest

from tests.models import KEY, base_url, scripted_server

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
        providers.p = {{ api = "{api}", url = "{base_url(url, api)}", key_env = "TEST_KEY" }}
    """
    return runner.bench(settings + more, task, {"tasks/t/prompt.md": PROMPT} | (files or {}))


@pytest.fixture(autouse=True)
def _free_the_disk(runner):
    yield
    shutil.rmtree(runner.store, ignore_errors=True)


@pytest.mark.parametrize("kind", REAL)
def test_a_real_harness_is_metered_to_the_token_and_replays(runner, kind):
    delegates = kind != "mini-swe-agent"
    with scripted_server(DELEGATE + SCRIPT if delegates else SCRIPT) as (url, model):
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


def test_a_broken_local_build_is_found_before_any_request_is_paid_for(runner):
    with scripted_server("") as (url, model):
        bench = real_bench(runner, "codex", url, files={"build/codex": "#!/bin/sh\necho my tools are broken"})
        settings = bench / "benchmark.toml"
        settings.write_text(settings.read_text().replace('release = "0.177.3"', 'path = "build"'))
        assert "my tools are broken" in runner.error("episode", bench, code=3)
    assert model.served == runner.records("episode") == []
