"""How a provider is reached, and what compatible servers send back. Every key and token here is made up."""

import json

import pytest

from sandbox.gateway import traffic
from tests.models import KEY, MESSAGE, client_bench, plain_server

TENANT = "tenant-secret-0123456789"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def chunk(content=None, **more):
    return b"data: %s\n\n" % json.dumps({"choices": [{"delta": {"content": content}}]} | more).encode()


def test_auth_headers_and_query_reach_the_provider_and_secrets_reach_nothing_else(runner):
    runner.env["TENANT"] = f"Token {TENANT}"
    provider = """
        auth = "api-key"
        headers = { X-Team = "evals", anthropic-beta = "ours" }
        headers_env = { X-Tenant = "TENANT" }
        query = { api-version = "a b&c" }
    """
    code = """
request = urllib.request.Request(BASE + "/v1/messages?beta=true", json.dumps(HELLO).encode(), {"anthropic-beta": "theirs"})
print(urllib.request.urlopen(request).read(), os.environ)
"""
    with plain_server(lambda _: (200, MESSAGE | {"echo": [KEY, TENANT]})) as (url, seen):
        bench = client_bench(runner, url, code, provider=provider)
        assert runner.runs(bench)["a"]["outcome"] == "pass"
        del runner.env["TENANT"]
        assert "$TENANT is not set" in runner.error("episode", bench, code=3)
    [(path, headers, _)] = seen
    assert path == "/v1/messages?beta=true&api-version=a+b%26c"
    names = ("api-key", "x-api-key", "x-team", "x-tenant", "anthropic-beta")
    assert [headers[name] for name in names] == [KEY, None, "evals", f"Token {TENANT}", "theirs,ours"]
    stored = [path.read_bytes() for path in runner.store.rglob("*") if path.is_file()]
    everything = "".join(data.decode("latin-1") + str(traffic.lines(data)) for data in stored)
    assert "evals" in everything and KEY not in everything and TENANT not in everything


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ('headers = { Authorization = "Bearer x" }', "is published"),
        ('headers = { Ocp-Apim-Subscription-Key = "x" }', "is published"),
        ('query = { key = "x" }', "is published"),
        ('headers = { "a b" = "x" }', "not the name of a header"),
        ('headers = { a = "x\\r\\ny: z" }', "one line"),
        ('headers = { Host = "elsewhere" }', "sets Host itself"),
        ("subscription = true", "command can't use a subscription"),
        ('headers_env = { a = "CLAUDE_CODE_OAUTH_TOKEN" }', "only for claude-code"),
    ],
)
def test_a_provider_that_would_leak_or_misuse_a_secret_is_refused(runner, provider, said):
    assert said in runner.error("freeze", client_bench(runner, "http://127.0.0.1:1", "", provider=provider))


@pytest.mark.slow
def test_other_models_are_let_through_at_their_own_price(runner):
    prices = "[prices.m]\ninput = 10000\noutput = 0\n[prices.small]\ninput = 1000\noutput = 0\n"
    code = "print([ask(HELLO | {'model': model})[0] for model in ('m', 'small', 'big')])"
    with plain_server(lambda number: (200, MESSAGE | {"model": f"served-{number}"})) as (url, _):
        run = runner.runs(client_bench(runner, url, code, settings=prices, agent='other_models = ["small"]'))[
            "a"
        ]
        alone = runner.runs(client_bench(runner, url, code, settings=prices))["a"]
        unpriced = client_bench(runner, url, code, settings=prices, agent='other_models = ["unknown"]')
        assert "price of unknown" in runner.error("episode", unpriced, "--max-cost", 5)
    assert (run["answer"], run["usage"]["cost_usd"], run["served_models"]) == (
        "[200, 200, 400]\n",
        1.1,
        ["served-1"],
    )
    assert alone["version"] == run["version"] and alone["input_hash"] != run["input_hash"]


@pytest.mark.slow
def test_a_change_of_the_served_model_within_an_arm_is_warned_of(runner):
    with plain_server(lambda number: (200, MESSAGE | {"model": "m-may" if number < 3 else "m-june"})) as (
        url,
        _,
    ):
        assert "has changed: m-june, m-may" in runner("episode", client_bench(runner, url, "ask()")).stderr
    warnings = runner.json("report", "latest")["warnings"]
    assert "changed within a: m-june in 1 run, m-may in 2 runs." in warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chunks", "usage"),
    [
        pytest.param(
            [chunk("4", usage=USAGE | {"num_cached_tokens": 90})], {"cached_tokens": 90}, id="Mistral's cache"
        ),
        pytest.param(
            [chunk([{"type": "thinking", "thinking": [{"text": "hm"}]}, {"text": "4"}], usage=USAGE)],
            {},
            id="Mistral's parts",
        ),
        pytest.param(
            [chunk("4", usage=USAGE | {"total_tokens": 140})],
            {"output_tokens": 40, "reasoning_tokens": 30},
            id="only in the total",
        ),
        pytest.param([chunk("4"), chunk(x_groq={"usage": USAGE})], {}, id="Groq"),
        pytest.param(
            [
                b": PROCESSING\n\n",
                chunk("4", usage=USAGE | {"cost": 0.25, "prompt_tokens_details": {"cache_write_tokens": 80}}),
            ],
            {"cost_usd": 0.25, "cache_write_tokens": 80},
            id="OpenRouter",
        ),
        pytest.param(
            [
                chunk(
                    "4",
                    usage=USAGE
                    | {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}},
                )
            ],
            {"cost_usd": 0.5},
            id="OpenRouter with the user's own key",
        ),
    ],
)
def test_a_compatible_servers_stream_passes_unchanged_and_is_metered(runner, chunks, usage):
    """None of them gives a finish_reason, and the request has a tool with no type."""
    stream = [*chunks, b"data: [DONE]\n\n"]
    code = 'sys.stdout.write(ask(HELLO | {"stream": True, "tools": [{"function": {"name": "f"}}]}, "/v1/chat/completions")[1])'
    with plain_server(lambda _: (200, stream)) as (url, _):
        run = runner.runs(client_bench(runner, url, code, "openai"))["a"]
    assert (run["scored"], run["flags"], run["answer"]) == (True, [], b"".join(stream).decode())
    assert run["usage"].items() >= ({"input_tokens": 100, "output_tokens": 10} | usage).items()
    assert [e["text"] for e in runner.json("show", "latest")["transcript"] if e["kind"] == "model"] == ["4"]
