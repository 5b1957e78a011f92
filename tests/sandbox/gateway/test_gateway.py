import json
import socket
import threading
import time

import pytest

from sandbox.gateway import traffic
from tests.models import KEY, MESSAGE, client_bench, plain_server, scripted_server

PRICED = "[prices.m]\ninput = 10000\noutput = 0\n"  # MESSAGE costs one dollar


def ok(_number):
    return 200, MESSAGE


@pytest.mark.parametrize(
    ("api", "calls"),
    [
        ("anthropic", [("/v1/messages?beta=true", "messages")]),
        ("openai", [("/v1/chat/completions", "messages"), ("/v1/responses", "input")]),
        (
            "gemini",
            [
                (f"/v1beta/models/m:{verb}", "contents")
                for verb in ("generateContent", "streamGenerateContent?alt=sse")
            ],
        ),
    ],
)
def test_usage_is_what_was_served_in_every_api(runner, api, calls):
    code = f"""
for path, key in {calls}:
    for stream in (False, True):
        status, text = ask({{"model": "m", "stream": stream, key: HELLO["messages"] * 3}}, path)
        assert status == 200 and '"choices":[]' not in text
"""
    with scripted_server('[[steps]]\nthink = "Some thought."') as (url, model):
        run = runner.runs(client_bench(runner, url, code, api))["a"]
    assert (run["exit_code"], run["flags"], run["usage"]["requests"], run["usage"]["cost_usd"]) == (
        0,
        [],
        2 * len(calls),
        None,
    )
    for name in ("input", "cached", "output"):
        assert run["usage"][f"{name}_tokens"] == sum(getattr(tokens, name) for tokens in model.served) > 0


def test_the_key_reaches_the_provider_and_nothing_else(runner):
    def quoting(number):
        return (400, [b"bad " + KEY[:9].encode(), KEY[9:].encode()]) if number == 1 else ok(number)

    with plain_server(quoting, healthy=True) as (url, seen):
        code = f"print(ask(), ask(), os.environ)\nurllib.request.urlopen('{url}', b'{{}}')"
        done = runner("episode", client_bench(runner, url, code), "--attempts", 1, "--json")
    assert [headers["x-api-key"] for _, headers, _ in seen] == [KEY, KEY]
    [run] = json.loads(done.stdout)["runs"]
    assert "bad [the key]" in run["answer"] and (run["exit_code"], run["scored"]) == (1, True)
    stored = [path.read_bytes() for path in runner.store.rglob("*") if path.is_file()]
    assert not any(
        KEY in text for data in stored for text in (data.decode("latin-1"), str(traffic.lines(data)))
    )
    assert KEY not in done.stdout + done.stderr


def test_refusals_never_reach_the_provider_and_flag_the_run(runner):
    code = """
print(ask(HELLO | {"model": "big"})[0], ask(HELLO | {"tools": [{"type": "web_fetch_20250910"}]})[0])
print(ask(HELLO, "/v1/chat/completions")[0], ask(b"{")[0], ask(b"[" * 9999)[0])
"""
    with plain_server(ok) as (url, seen):
        run = runner.runs(client_bench(runner, url, code))["a"]
    assert seen == [] and run["answer"].split() == ["400"] * 5
    assert run["flags"] == ["bad_request", "refused_model", "refused_path", "refused_tool"] and run["scored"]
    assert "this agent's model is m, not big" in runner("show", "latest").stdout


def test_sixty_four_streams_are_passed_on_as_they_come(runner):
    everyone, rest = threading.Barrier(64), threading.Event()

    def stream():
        everyone.wait(20)
        yield b"data: first\n\n"
        rest.wait(20)
        if rest.is_set():
            yield b"data: %s\n\n" % json.dumps(MESSAGE).encode()

    code = """
streams = [send() for _ in range(64)]
assert all(stream.readline() == b"data: first\\n" for stream in streams)
ask()
assert all(b"usage" in stream.read() for stream in streams)
"""
    with plain_server(lambda number: (200, stream()) if number <= 64 else rest.set() or ok(number)) as (
        url,
        _,
    ):
        run = runner.runs(client_bench(runner, url, code))["a"]
    assert (run["exit_code"], run["usage"]["input_tokens"]) == (0, 6500)


@pytest.mark.parametrize("limit", ["requests = 3", "tokens = 300", "cost_usd = 2.5"])
def test_a_budget_stops_the_agent_and_counts_against_it(runner, limit):
    with plain_server(ok) as (url, seen):
        run = runner.runs(
            client_bench(runner, url, "while True: ask()", settings=f"[limits]\n{limit}\n{PRICED}")
        )["a"]
    assert (run["ended"], run["outcome"], run["scored"], len(seen), run["usage"]["cost_usd"]) == (
        "budget",
        "error",
        True,
        3,
        3,
    )


def test_max_cost_stops_the_episode_resumably(runner):
    with plain_server(ok) as (url, seen):
        assert "price" in runner.error("episode", client_bench(runner, url, "ask()"), "--max-cost", 2)
        stopped = runner.json(
            "episode", client_bench(runner, url, "ask()", settings=PRICED), "--max-cost", 2, "--jobs", 1
        )
        assert (stopped["ending"], len(seen)) == ("max_cost", 2)
        assert [run["scored"] for run in runner.json("episode", "--resume", "latest")["runs"]] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "failure", [(429, {}), (404, {}), (503, {}), (200, [b'data: {"type": "message_start"}\n\n'])]
)
def test_a_failing_provider_is_unscored_and_retried(runner, failure):
    with plain_server(lambda number: failure if number == 1 else ok(number)) as (url, _):
        first, second = runner.json("episode", client_bench(runner, url, "ask()"), "--attempts", 1)["runs"]
    assert (first["ended"], first["scored"], second["retry_of"], second["outcome"]) == (
        "provider_error",
        False,
        first["id"],
        "pass",
    )
    if failure[0] == 200:
        assert first["flags"] == ["usage_unknown"] and first["usage"]["input_tokens"] is None


def test_a_failure_that_the_agent_outlives_or_causes_is_scored(runner):
    with plain_server(lambda number: [(500, {}), ok(0), (400, {})][number - 1], healthy=True) as (url, _):
        run = runner.runs(
            client_bench(runner, url, "ask(); ask(); ask(); exit(1)", settings="limits.requests = 2")
        )["a"]
    assert (run["ended"], run["scored"], run["usage"]["requests"], run["usage"]["failed_requests"]) == (
        "exited",
        True,
        1,
        2,
    )


def test_hanging_up_before_the_usage_does_not_hide_it(runner):
    def stream():
        for _ in range(5):
            yield b"data: {}\n\n"
            time.sleep(0.05)
        yield b"data: %s\n\n" % json.dumps(MESSAGE).encode()

    with plain_server(lambda _: (200, stream())) as (url, _):
        run = runner.runs(client_bench(runner, url, "send().close(); time.sleep(1.5)"))["a"]
    assert (run["usage"]["input_tokens"], run["flags"]) == (100, [])


@pytest.mark.slow
def test_flooding_the_record_is_a_budget(runner):
    with plain_server(ok) as (url, seen):
        run = runner.runs(
            client_bench(runner, url, "for n in range(20): ask(HELLO | {'system': str(n % 10) * 30_000_000})")
        )["a"]
    assert (run["ended"], run["scored"], len(seen)) == ("budget", True, 5)


def test_a_dead_provider_uses_up_the_retries_and_exits_3(runner):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        bench = client_bench(
            runner, f"http://127.0.0.1:{unused.getsockname()[1]}", "ask()", settings="retries = 1"
        )
        assert [run["ended"] for run in runner.json("episode", bench, "--attempts", 1, code=3)["runs"]] == [
            "provider_error"
        ] * 2


def test_a_missing_key_stops_before_the_start_and_a_wrong_one_at_once(runner):
    with plain_server(lambda _: (401, {})) as (url, seen):
        bench = client_bench(runner, url, "ask(); time.sleep(300)")
        assert "TEST_KEY" in runner.error("episode", bench, "--jobs", 1, code=3)
        assert len(seen) == len(runner.records("started")) == 1
        runner.env["TEST_KEY"] = ""
        assert "$TEST_KEY is not set" in runner.error("episode", bench, code=3)
        assert len(runner.records("episode")) == 1


def test_a_rehearsal_needs_no_key_and_is_labelled(runner):
    with plain_server(ok) as (url, seen):
        bench = client_bench(runner, url, "print(ask()[0])")
        del runner.env["TEST_KEY"]
        run = runner.runs(bench, "--rehearse")["a"]
    assert (run["answer"], run["flags"], seen) == ("200\n", ["scripted_model"], [])


def test_a_replay_needs_no_provider_and_names_the_first_difference(runner):
    with plain_server(ok) as (url, _):
        steady = runner.runs(client_bench(runner, url, "open('f', 'w').write(ask()[1])"))["a"]
        erratic = runner.runs(client_bench(runner, url, "ask(); open('dice', 'wb').write(os.urandom(9))"))[
            "a"
        ]
    del runner.env["TEST_KEY"]
    before = runner.records()
    assert runner.json("replay", steady["id"])["replayed_workspace_hash"] == steady["workspace_hash"]
    assert "dice" in runner.json("replay", erratic["id"], code=1)["first_difference"]
    assert runner.records() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "side",
    [lambda: (529, {}), lambda: time.sleep(9) or ok(1), lambda: (200, [b": nothing\n\n"])],
    ids=["failed", "left open", "empty"],
)
def test_a_side_request_that_got_no_reply_takes_no_others_in_a_replay(runner, side):
    code = """
import threading
title = HELLO | {"messages": [{"role": "user", "content": "title"}]}
threading.Thread(target=ask, args=[title], daemon=True).start()
time.sleep(0.5)
while (answer := ask())[0] != 200: pass
open("out", "w").write(answer[1])
"""
    with plain_server(lambda n: side() if n == 1 else (529, {}) if n == 2 else ok(n)) as (url, _):
        run = runner.runs(client_bench(runner, url, code))["a"]
    replayed = runner.json("replay", run["id"])
    assert replayed["same"] and replayed["ended"] == "exited"


def test_a_key_that_is_escaped_or_in_pieces_reaches_no_record(runner):
    key = "madeup/0123456789abcdef=="
    escaped = key.replace("=", "\\u003D").replace("/", "\\/").encode()
    pieces = [{"type": "content_block_delta", "delta": {"text": text}} for text in (key[:9], key[9:])]
    stream = [b"data: %s\n\n" % json.dumps(event).encode() for event in [*pieces, {"type": "message_stop"}]]
    refusal = [b'{"error": {"message": "bad ' + escaped[:-3], escaped[-3:] + b'"}}']
    with plain_server(lambda n: (200, stream) if n == 1 else (401, refusal)) as (url, _):
        bench = client_bench(runner, url, "ask(); print(json.loads(ask()[1]))")
        runner.env["TEST_KEY"] = key
        assert "bad [the key]" in runner.error("episode", bench, "--attempts", 1, code=3)
    stored = [path.read_bytes() for path in runner.store.rglob("*") if path.is_file()]
    everything = "".join(data.decode("latin-1") + str(traffic.lines(data)) for data in stored)
    assert key not in everything and "madeup\\" not in everything


def test_the_agent_has_no_say_in_what_the_key_is_taken_for(runner):
    code = """
betas = {"anthropic-beta": "theirs, OAuth-2025-04-20"}
urllib.request.urlopen(urllib.request.Request(BASE + "/v1/messages", json.dumps(HELLO).encode(), betas))
"""
    with plain_server(ok) as (url, seen):
        runner.runs(client_bench(runner, url, code))
    assert seen[0][1]["anthropic-beta"] == "theirs"
