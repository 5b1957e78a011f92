"""Probes over real HTTP, for a scripted agent in the real jail."""

import json

import pytest

from sandbox.gateway import probes, traffic
from tests.models import KEY, MESSAGE, answer, client_bench, is_probe, plain_server, reading_server

PRICED = "[prices.m]\ninput = 10000\noutput = 0\n"  # MESSAGE costs one dollar
ODD_HEADER = """
request = urllib.request.Request(BASE + "/v1/messages", json.dumps(HELLO).encode(), {"anthropic-beta": "odd"})
urllib.request.urlopen(request)
"""


def test_an_unfamiliar_refusal_stops_the_episode_unscored_until_the_account_is_mended(runner):
    refusal = [(400, {"error": {"message": f"The workspace of {KEY} has been suspended."}})]
    code = "exit(ask(HELLO, '/v1/chat/completions')[0] != 200)"
    with reading_server(lambda path, *_: refusal[0] if refusal else answer(path)) as url:
        message = runner.error("episode", client_bench(runner, url, code, "openai"), "--jobs", 1, code=3)
        refusal.clear()
        runs = runner.json("episode", "--resume", "latest")["runs"]
    assert "The workspace of [the key] has been suspended." in message
    assert [(run["scored"], run["flags"].count("bad_request")) for run in runs] == [(False, 0)] + [
        (True, 0)
    ] * 3
    stored = [path.read_bytes() for path in runner.store.rglob("*") if path.is_file()]
    everything = "".join(data.decode("latin-1") + str(traffic.lines(data)) for data in stored)
    assert "'kind': 'minimal'" in everything and KEY not in everything


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, 402, 500])
def test_an_agent_cannot_stop_the_episode_or_go_unscored_with_a_header(runner, status):
    def respond(path, headers, _):
        return (status, {"error": {"message": "No."}}) if headers["anthropic-beta"] else answer(path)

    with reading_server(respond) as url:
        run = runner.runs(client_bench(runner, url, ODD_HEADER))["a"]
    assert (run["ended"], run["exit_code"], run["scored"], run["flags"]) == (
        "exited",
        1,
        True,
        ["bad_request"],
    )


def test_a_probe_is_paid_for_but_is_in_no_budget_transcript_or_replay(runner):
    def respond(_path, _headers, body):
        return (400, {}) if "odd" in body else (200, MESSAGE)

    code = "first = ask(HELLO | {'odd': 1}); time.sleep(0.5); open('out', 'w').write(str([first, ask()]))"
    with reading_server(respond) as url:
        settings = f"[limits]\nrequests = 2\ncost_usd = 0.5\n{PRICED}"
        done = runner.json("episode", client_bench(runner, url, code, settings=settings), "--attempts", 1)
    [run] = done["runs"]
    assert (run["outcome"], done["cost_usd"]) == ("pass", 2)
    expected = {"requests": 1, "input_tokens": 100, "probes": 1, "probe_cost_usd": 1}
    assert run["usage"].items() >= expected.items()
    assert probes.PROMPT not in json.dumps(runner.json("show", run["id"])) and run["turns"] == 1
    assert runner.json("replay", run["id"])["same"]


def test_a_provider_that_refuses_every_probe_does_not_stop_a_working_episode(runner):
    def respond(path, _headers, body):
        return (400, {"error": {"message": "Error"}}) if is_probe(body) or "odd" in body else answer(path)

    with reading_server(respond) as url:
        run = runner.runs(client_bench(runner, url, "ask(); ask(HELLO | {'odd': 1}); exit(1)"))["a"]
    assert (run["ended"], run["scored"]) == ("exited", True)


def test_a_replay_meets_the_same_failures_with_the_same_advice_on_retrying(runner):
    failures = [
        (429, {}, {"retry-after": "0"}),
        (409, {}, {"x-should-retry": "true"}),
        (200, [b": cut\n\n"], {"content-length": "99"}),
        (200, [b": short\n\n"]),
    ]
    code = """
with open("log", "w") as log:
    for _ in range(5):
        response = send()
        print(response.status, response.headers["retry-after"], response.headers["x-should-retry"], file=log)
        try:
            print(response.read(), file=log)
        except Exception as error:
            print(type(error), file=log)
"""
    with plain_server(lambda number: [*failures, (200, MESSAGE)][number - 1]) as (url, _):
        run = runner.runs(client_bench(runner, url, code))["a"]
    assert run["outcome"] == "pass" and runner.json("replay", run["id"])["same"]
