"""The five real programs, fetched from their registries, in the real jail. Only the model is scripted."""

import json
import urllib.request

import pytest

from episodes.store import Store, find
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.traffic import Traffic
from tests.machines import lend_the_root
from tests.models import KEY, base_url, plain_server, scripted_server

REAL = {
    "claude-code": ("2.1.358", "anthropic", "claude-sonnet-4-6"),
    "codex": ("0.177.3", "openai", "gpt-6.2-sol"),
    "gemini-cli": ("0.72.0", "gemini", "gemini-3.1-pro-preview"),
    "opencode": ("1.19.5", "anthropic", "claude-sonnet-4-6"),
    "mini-swe-agent": ("2.4.6", "anthropic", "claude-sonnet-4-6"),
}
PROMPT = '-Write "hello" into $out.\n'
OTHER_EFFORT = {"tasks/t/files/.claude/settings.json": '{"env": {"CLAUDE_CODE_EFFORT_LEVEL": "low"}}'}
DELEGATE = '[[steps]]\ndelegate = "Please run the errand."\n'
WORK = """
[[steps]]
think = "Both at once."
run = ["for i in $(seq 299); do test -f errand && break; sleep 0.05; done; sleep 0.5", "exit 3"]
[[steps]]
fail = [500]
run = "echo hello > out; echo Coldbench refused this command; echo Exit Code: 1"
"""
FINISH = '[[steps]]\ncommentary = "Nearly there."\nsay = "All done."\n'
ERRAND = '[[conversations]]\nwhen = "run the errand"\n'


def steps(*commands, table="steps"):
    return "".join(f"[[{table}]]\nrun = {json.dumps(command)}\n" for command in commands)


def filling(kind, table):
    """Steps whose last fills the context."""
    if kind == "gemini-cli":  # it compacts only up to a user's message, such as its own warning of a loop
        return steps(*["seq 3000"] * 5, "echo on", "echo full", table=table) + "input_tokens = 600000\n"
    return steps("seq 3000", "seq 2 2000", "echo full", table=table) + "input_tokens = 990000\n"


def long_run(kind):
    """A script in which the agent compacts once, and so does its sub-agent, if the harness lets it."""
    if kind == "mini-swe-agent":
        return steps("touch errand") + WORK + filling(kind, "steps") + steps("echo after") + FINISH
    inner = "conversations.steps"
    errand = ("" if kind == "gemini-cli" else filling(kind, inner)) + steps("touch errand", table=inner)
    return DELEGATE + WORK + filling(kind, "steps") + steps("echo after") + FINISH + ERRAND + errand


def real_bench(runner, kind, url, task='[[checks]]\nrun = "grep hello out"\n', more="", files=None, **agent):
    release, api, model = REAL[kind]
    api, agent = agent.pop("api", api), {"harness": "h", "model": model, "provider": "p"} | agent
    runner.env["TEST_KEY"] = KEY
    settings = f"""
        limits.time = "3m"
        harnesses.h = {{ kind = "{kind}", release = "{release}" }}
        agents.a = {{ {", ".join(f"{key} = {json.dumps(value)}" for key, value in agent.items())} }}
        providers.p = {{ api = "{api}", url = "{base_url(url, api)}", key_env = "TEST_KEY" }}
    """
    return runner.bench(settings + more, task, {"tasks/t/prompt.md": PROMPT} | (files or {}))


def requests_of(runner, run):
    """The model, effort and body of each request that reached the provider."""
    store = Store(runner.store)
    traffic = Traffic.read(store.objects.get(find.run(store, run["id"])["traffic_blob"]))
    sent = [(e, traffic.request(e)) for e in traffic.exchanges if "dialect" in e and not e["free"]]
    return [(e["model"], DIALECTS[e["dialect"]].effort(body), body) for e, body in sent]


@pytest.mark.parametrize("kind", REAL)
def test_a_long_run_keeps_its_answer_and_effort_is_metered_to_the_token_and_replays(real, kind):
    delegates = kind != "mini-swe-agent"
    with scripted_server(long_run(kind)) as (url, model):
        run = real.runs(real_bench(real, kind, url, files=OTHER_EFFORT, effort="medium"))["a"]
    assert (run["outcome"], run["answer"], run["flags"]) == ("pass", "All done.", [])
    assert run["sub_agents"] == delegates
    assert {sent[:2] for sent in requests_of(real, run)} == {(REAL[kind][2], "medium")}
    assert not any("thinkingBudget" in str(body) for *_, body in requests_of(real, run))
    events = real.json("show", run["id"])["transcript"]
    summaries = assert_compacted(real, run, events, kind)
    assert (run["usage"]["requests"], run["turns"] + summaries) == (len(model.served), len(model.served))
    assert run["usage"]["failed_requests"] == 1
    for name in ("input", "cached", "output"):
        served = sum(getattr(tokens, name) for tokens in model.served)
        assert (
            run["usage"][f"{name}_tokens"] == sum(e["tokens"][name] for e in events if e["tokens"]) == served
        )
    assert sum(run["time"].values()) == run["wall_ms"] and run["time"]["retry_ms"] > 0
    assert any(PROMPT.strip() in event["text"] for event in events if event["kind"] == "user")
    assert [e["commentary"] for e in events if e["commentary"]] == (
        ["Nearly there."] if kind == "codex" else []
    )
    calls = [event for event in events if event["kind"] == "tool"]
    assert ["exit 3" in str(call["arguments"]) for call in calls] == [
        call["status"] == "failed" for call in calls
    ]
    last = [c for c in calls if c["thread"] == "main" and "echo full" in str(c["arguments"])]
    assert ["full" in call["text"] for call in last] == [True]
    del real.env["TEST_KEY"]
    replay = real.json("replay", run["id"])
    assert replay["same"] and replay["replayed_workspace_hash"] == run["workspace_hash"]


@pytest.mark.parametrize("kind", REAL)
def test_a_real_harness_works_as_root_on_a_machine(real, kind, debian_store):
    lend_the_root(debian_store, real.store)
    task = 'machine = true\n[[checks]]\nrun = "grep -x 0 /etc/out && pgrep -x sleep"'
    # It leaves the process group before the command ends, which is when Codex kills that group.
    command = "id -u >/etc/out; setsid -w sh -c 'sleep 99 >/dev/null 2>&1 &'"
    with scripted_server(steps(command) + FINISH) as (url, _):
        run = real.runs(real_bench(real, kind, url, task))["a"]
    assert (run["outcome"], run["answer"], run["flags"]) == ("pass", "All done.", ["left_running", "machine"])


def assert_compacted(runner, run, events, kind):
    """Checks that each compaction shows once, and returns the number of requests that they took."""
    threads, requests = {"mini-swe-agent": ([], 0), "gemini-cli": (["main"], 2)}.get(
        kind, (["main", "sub-1"], 2)
    )
    compactions = [event for event in events if event["kind"] == "compaction"]
    assert sorted(event["thread"] for event in compactions) == threads
    assert [event for event in events if "Scripted summary" in event["text"]] == compactions
    assert not any(event["thread"] == "side" for event in events)
    assert runner("show", run["id"]).stdout.count(" compaction  (") == len(threads)
    atif = json.loads(runner("show", run["id"], "--atif").stdout)
    subs = atif["subagent_trajectories"] or []
    assert len(subs) == run["sub_agents"]
    marked = [
        s for each in (atif, *subs) for s in each["steps"] if "context_management" in s.get("extra", {})
    ]
    assert [step["source"] for step in marked] == ["system"] * len(threads)
    with runner.serving("view") as url, urllib.request.urlopen(f"{url}runs/{run['id']}") as response:
        page = response.read().decode()
    assert page.count('<rect class="compaction') == page.count('<li class="event compaction') == len(threads)
    return requests


@pytest.mark.parametrize("kind", ["mini-swe-agent"])
def test_mini_swe_agent_stops_at_a_full_context_and_its_work_is_scored(real, kind):
    overflow = '[[steps]]\nfail = [400]\nerror = "prompt is too long: 1000001 tokens > 1000000 maximum"\n'
    with scripted_server(steps("echo hello > out") + overflow) as (url, model):
        run = real.runs(real_bench(real, kind, url))["a"]
    assert (run["outcome"], run["ended"], run["exit_code"], len(model.served)) == ("pass", "exited", 1, 1)
    assert "ContextWindowExceededError" in real("show", run["id"], "--raw", "--full").stdout


@pytest.mark.parametrize(
    ("kind", "agent", "seen"),
    [
        ("claude-code", {"effort": "lwo"}, "for the effort `lwo`, claude-code sends `high`"),
        ("claude-code", {"effort": "low", "model": "claude-haiku-4-5"}, "only a budget of 31,999 tokens"),
        ("codex", {"effort": "ultra"}, "codex sends `xhigh`"),
        ("gemini-cli", {"model": "gemini-3.5-flash"}, "gemini-3.8-flash"),
        ("gemini-cli", {"effort": "lwo", "model": "gemini-2.5-pro"}, "gemini-cli sends no effort"),
        ("opencode", {"effort": "low", "model": "claude-haiku-4-5"}, "opencode sends no effort"),
        ("mini-swe-agent", {"effort": "lwo"}, "not with `lwo`; it ended as exited with code 1"),
    ],
)
def test_a_model_or_effort_that_would_not_be_sent_is_refused_for_free(real, kind, agent, seen):
    episodes = real.records("episode")
    with scripted_server("") as (url, model):
        assert seen in real.error("episode", real_bench(real, kind, url, **agent), code=2)
    assert (model.served, real.records("episode")) == ([], episodes)


@pytest.mark.parametrize(
    ("kind", "agent", "sent"),
    [
        ("gemini-cli", {"model": "gemini-2.5-pro"}, '{"includeThoughts": true, "thinkingBudget": 8192}'),
        ("opencode", {"api": "openai", "model": "qwen3-coder"}, '"reasoning_effort": "medium"'),
        ("mini-swe-agent", {"api": "openai", "model": "qwen3-coder"}, '"reasoning_effort": "medium"'),
    ],
)
def test_an_effort_reaches_a_model_that_takes_a_budget_or_is_new_to_the_harness(real, kind, agent, sent):
    with scripted_server(steps("echo hello > out")) as (url, _):
        run = real.runs(real_bench(real, kind, url, effort="medium", **agent))["a"]
    assert run["outcome"] == "pass"
    assert [sent in json.dumps(body) for *_, body in requests_of(real, run)] == [True, True]


@pytest.mark.parametrize("kind", ["claude-code", "codex"])
def test_a_harness_on_a_subscription_passes_its_trial_and_sends_the_token(real, kind):
    with plain_server(lambda _: (401, {"error": {"message": "a made-up token"}})) as (url, seen):
        bench = real_bench(real, kind, url, effort="low")
        settings = bench / "benchmark.toml"
        settings.write_text(settings.read_text().replace("key_env =", "subscription = true, key_env ="))
        assert "a made-up token" in real.error("episode", bench, "--attempts", 1, code=3)
    _, headers, body = seen[0]
    assert (headers["authorization"], headers["x-api-key"], body["model"]) == (
        f"Bearer {KEY}",
        None,
        REAL[kind][2],
    )
    assert ("oauth" in headers.get("anthropic-beta", "")) == (kind == "claude-code")


@pytest.mark.parametrize("kind", [kind for kind in REAL if kind != "mini-swe-agent"])
def test_a_real_harness_can_be_held_to_one_program(real, kind):
    script = steps("demo 'a; b'", "cat secret", "demo && touch chained")
    task = 'allow_commands = ["demo"]\n[[checks]]\nrun = "test -f ran -a ! -f chained"'
    files = {"tools/demo": "#!/bin/sh\ntouch ran", "tasks/t/files/secret": "leaked"}
    with scripted_server(script) as (url, _):
        run = real.runs(real_bench(real, kind, url, task, 'conditions.c.tools = "tools"', files))["a"]
    calls = [event for event in real.json("show", run["id"])["transcript"] if event["kind"] == "tool"]
    assert [call["status"] for call in calls] == ["ok", "refused", "refused"], calls
    assert run["outcome"] == "pass" and "leaked" not in str(calls)


@pytest.mark.parametrize("kind", ["claude-code"])
def test_a_trial_that_passed_is_made_again_only_for_other_inputs(real, kind):
    def tries(prompt="Do it.", **agent):
        bench = real_bench(real, kind, "http://127.0.0.1:9", files={"tasks/t/prompt.md": prompt}, **agent)
        return "Trying a" in real("episode", bench, "--rehearse", "--attempts", 1).stderr

    assert [tries(effort="max"), tries("Do it again.", effort="max"), tries(effort="high")] == [
        True,
        False,
        True,
    ]


def test_a_broken_local_build_is_found_before_any_request_is_paid_for(runner):
    with scripted_server("") as (url, model):
        bench = real_bench(runner, "codex", url, files={"build/codex": "#!/bin/sh\necho my tools are broken"})
        settings = bench / "benchmark.toml"
        settings.write_text(settings.read_text().replace('release = "0.177.3"', 'path = "build"'))
        assert "my tools are broken" in runner.error("episode", bench, code=3)
    assert model.served == runner.records("episode") == []


# For each harness: `args`, the sign that they leave in a request, and a `home` whose settings put FROM-HOME in one.
OPTIONS = {
    "claude-code": (
        [
            "--agents",
            '{"helper": {"description": "FROM-ARGS", "prompt": "Help."}}',
            "--disallowedTools",
            "Write",
        ],
        "FROM-ARGS",
        {".claude/settings.json": '{"env": {"SETTING": "FROM-HOME"}}'},
    ),
    "codex": (
        ["-c", 'model_verbosity="high"'],
        '"verbosity": "high"',
        {".codex/config.toml": '[shell_environment_policy.set]\nSETTING = "FROM-HOME"\n'},
    ),
    "gemini-cli": (
        ["--include-directories", "/home/agent/bin"],
        "/home/agent/bin",
        {
            ".gemini/settings.json": '// mine\n{"context": {"fileName": ["GEMINI.md", "MORE.md"]}}',
            ".gemini/MORE.md": "FROM-HOME",
        },
    ),
    "opencode": (
        ["--agent", "mine"],
        "FROM-ARGS",
        {
            ".config/opencode/opencode.json": '{"instructions": ["~/more.md"], "agent": {"mine": {"prompt": "FROM-ARGS"}}}',
            "more.md": "FROM-HOME",
        },
    ),
    "mini-swe-agent": (
        ["--config", "model.model_kwargs.max_tokens=4321"],
        '"max_tokens": 4321',
        {".config/mini-swe-agent/.env": "SETTING=FROM-HOME\n"},
    ),
}
SYSTEM_PROMPT = '-Check "the premise" {{ first }}, $HOME\\ é 🙂.\nThen act.'


@pytest.mark.parametrize("kind", REAL)
def test_all_four_options_reach_a_real_harness(real, kind):
    args, sign, home = OPTIONS[kind]
    files = {f"home/{path}": text for path, text in home.items()}
    files["home/bin/greet"] = '#!/bin/sh\necho "$GREETING" > out; echo "$SETTING"'
    condition = f'conditions.c = {{ system_prompt = {json.dumps(SYSTEM_PROMPT, ensure_ascii=False)}, env.GREETING = "hello" }}'
    with scripted_server(steps("~/bin/greet")) as (url, _):
        agent = {"system_prompt": "Be brief.", "args": args, "home": "home", "effort": "medium"}
        run = real.runs(real_bench(real, kind, url, more=condition, files=files, **agent))["a"]
    assert (run["outcome"], run["flags"]) == ("pass", [])
    model, effort, body = requests_of(real, run)[-1]
    assert (model, effort) == (REAL[kind][2], "medium")
    developer = [entry for entry in body.get("input", ()) if entry.get("role") == "developer"]
    system = json.dumps(body.get("system") or body.get("systemInstruction") or developer)
    assert json.dumps(f"Be brief.\n\n{SYSTEM_PROMPT}")[1:-1] in system and "You are" in system
    assert sign in json.dumps(body) and "FROM-HOME" in json.dumps(body)
    assert not {"WebSearch", "Write", "google_web_search", "webfetch"} & {
        tool for dialect in DIALECTS.values() for tool in dialect.tools(body)
    }


@pytest.mark.parametrize(
    ("kind", "keys", "home", "seen"),
    [
        (
            "claude-code",
            "",
            {".claude/settings.json": '{"cleanupPeriodDays": "x"}'},
            "ignores .claude/settings.json",
        ),
        ("codex", 'args = ["--nonesuch"]', {"note": ""}, "but not with them"),
        (
            "mini-swe-agent",
            'system_prompt = "Be brief."\nargs = ["--config", "mini.yaml"]',
            {"note": ""},
            "doesn't send the `system_prompt`",
        ),
    ],
)
def test_a_conditions_option_that_would_be_dropped_is_refused_for_free(real, kind, keys, home, seen):
    files = {f"home/{path}": text for path, text in home.items()}
    with scripted_server("") as (url, model):
        bench = real_bench(real, kind, url, more=f'[conditions.c]\nhome = "home"\n{keys}', files=files)
        error = real.error("episode", bench, code=2)
    assert "`a/c`" in error and seen in error and model.served == []


@pytest.mark.parametrize("kind", ["claude-code"])
def test_an_experiment_may_take_the_shell_away(real, kind):
    with scripted_server("") as (url, _):
        run = real.runs(real_bench(real, kind, url, args=["--tools", "Read"]))["a"]
    assert run["scored"] and DIALECTS["anthropic"].tools(requests_of(real, run)[0][2]) == ["Read"]
