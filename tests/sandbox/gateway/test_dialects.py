import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.gateway import dialects, meter, policy, traffic
from sandbox.gateway.dialects import APIS
from sandbox.gateway.dialects.shapes import Call, Reply, Tokens
from sandbox.gateway.request import Refusal, parse

KEYS = [
    "type",
    "content",
    "role",
    "text",
    "usage",
    "delta",
    "message",
    "item",
    "response",
    "output",
    "choices",
    "candidates",
    "parts",
    "error",
    "index",
    "tools",
    "call_id",
    "input",
]
KINDS = [
    "message",
    "message_delta",
    "content_block_delta",
    "tool_use",
    "response.completed",
    "error",
    "x_output",
]
anything = st.recursive(
    st.one_of(st.none(), st.integers(), st.sampled_from(KINDS)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)
USER = [{"role": "user", "content": "hi"}]
GEMINI = "/v1beta/models/m:generateContent"


@pytest.mark.parametrize("name", dialects.DIALECTS)
@given(st.text(min_size=1), st.text(), st.text(), st.booleans())
def test_what_is_written_is_read_back(name, text, reasoning, command, streamed):
    calls = [Call("" if name == "gemini" else f"c{n}", "bash", {"command": command}) for n in range(2)]
    reply = Reply(
        text,
        reasoning,
        calls,
        Tokens(100, 40, 0, 20, 0 if name == "anthropic" else 5),
        complete=True,
        model="m",
    )
    events = dialects.DIALECTS[name].write(reply, "m", streamed)
    body = (
        "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
        if streamed
        else json.dumps(events[0])
    )
    assert dialects.DIALECTS[name].read(dialects.events(body.encode())) == reply
    assert not streamed or dialects.DIALECTS[name].read(events[:-1]).tokens is None


@pytest.mark.parametrize("dialect", dialects.DIALECTS.values())
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), anything), min_size=1, max_size=3))
def test_readers_take_any_json(dialect, documents):
    assert isinstance(dialect.read(documents).text, str)
    assert all(isinstance(said.text, str) for said in dialect.said(documents[0]))
    assert all(
        isinstance(name, str) for name in [*dialect.tools(documents[0]), *dialect.provider_side(documents[0])]
    )


@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("/v1/messages", {"tools": [{"type": "web_search_20250305"}]}, "tool"),
        ("/v1/messages", {"mcp_servers": [{"url": "x"}]}, "tool"),
        ("/v1/messages", {"fallbacks": [{"model": "x"}]}, "tool"),
        (
            "/v1/messages",
            {"messages": [{"content": [{"type": "document", "source": {"type": "url"}}]}]},
            "tool",
        ),
        ("/v1/messages", {"model": "other"}, "model"),
        ("/v1/messages", {"Model": "other"}, "malformed"),
        (
            "/v1/messages",
            {"tools": [{"name": "t", "input_schema": {"type": "url"}}, {"type": "bash_20250124"}]},
            None,
        ),
        ("/v1/messages/batches", {}, "path"),
        ("/v1/messages/../files", {}, "path"),
        ("/v1/responses", {"input": "hi", "multi_agent": {"enabled": True}}, "tool"),
        ("/v1/responses", {"input": [{"type": "item_reference"}]}, "tool"),
        ("/v1/alpha/search", {}, "path"),
        (
            "/v1/responses",
            {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
            "tool",
        ),
        ("/v1/responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}, "tool"),
        ("/v1/responses", {"input": [{"content": [{"type": "input_file", "file_url": "http://x"}]}]}, "tool"),
        ("/v1/responses", {"input": "hi", "tools": [{"type": "function"}]}, None),
        ("/v1/chat/completions", {"web_search_options": {}}, "tool"),
        ("/v1/chat/completions", {"messages": [{"content": [{"image_url": {"url": "http://x"}}]}]}, "tool"),
        (
            "/v1/chat/completions",
            {"messages": [{"content": [{"image_url": {"url": "data:image/png"}}]}]},
            None,
        ),
        ("/v1/messages", {"tools": [{"type": "tool_search_tool_regex_20251119"}]}, None),
        ("/v1/responses", {"input": "hi", "tools": [{"type": "tool_search"}]}, None),
        ("/v1/responses", {"input": "hi", "tools": [{"type": "tool_search"}, {"type": "mcp"}]}, "tool"),
        ("/v1/responses", {"input": [{"id": "msg_1"}]}, "tool"),
        ("/v1/messages", {"plugins": [{"id": "web"}]}, "tool"),
        ("/v1/chat/completions", {"preset": "searching"}, "tool"),
        ("/v1/chat/completions", {"tools": [{"web_search": {}}]}, "tool"),
        ("/v1/chat/completions", {"messages": [{"content": [{"file": {"file_data": "https://x"}}]}]}, "tool"),
        (
            "/v1/chat/completions",
            {"messages": [{"content": [{"file": {"file_data": "data:;base64,"}}]}]},
            None,
        ),
        (GEMINI, {"tools": [{"googleSearch": {}}]}, "tool"),
        (GEMINI, {"tools": {"functionDeclarations": [], "url_context": {}}}, "tool"),
        (GEMINI.replace("/m:", "/other:"), {}, "model"),
        (GEMINI, {"contents": USER, "tools": [{"functionDeclarations": []}]}, None),
    ],
)
def test_only_the_agents_model_and_client_side_tools_get_through(path, body, kind):
    try:
        policy.check(
            parse("POST", path, {}, json.dumps({"model": "m", "messages": USER} | body).encode()), "m"
        )
    except Refusal as refusal:
        assert refusal.kind == kind
    else:
        assert kind is None


def test_compaction_is_added_to_anthropics_totals():
    usage = {
        "input_tokens": 10,
        "output_tokens": 1,
        "iterations": [{"type": "compaction", "input_tokens": 9000, "output_tokens": 5}],
    }
    assert dialects.anthropic.read([{"type": "message", "usage": usage}]).tokens == Tokens(
        input=9010, output=6
    )


def test_two_hundred_requests_cost_less_than_the_last(tmp_path):
    chance, recorder = random.Random(1), traffic.Recorder(tmp_path / "traffic")
    body = {"model": "m", "system": chance.randbytes(25_000).hex(), "messages": []}
    for number in range(200):
        body["messages"].append({"role": "user", "content": chance.randbytes(1000).hex()})
        recorder.write(
            {"number": number, "dialect": "anthropic"},
            parse("POST", "/v1/messages", {}, json.dumps(body).encode()),
        )
    data = (tmp_path / "traffic").read_bytes()  # not closed, as after a crash
    recorded = traffic.Traffic.read(data)
    assert recorded.request(recorded.exchanges[-1]) == body and len(data) < len(json.dumps(body))
    assert 0 < len(traffic.lines(data[: len(data) // 2])) < 200


def test_cached_tokens_are_priced_once_and_an_unknown_price_is_null():
    tokens = Tokens(input=1000, cached=100, cache_write=10, output=10)
    assert meter.Pricing(APIS["anthropic"], "claude-sonnet-4-6").cost(tokens) == pytest.approx(
        (890 * 3 + 100 * 0.3 + 10 * 3.75 + 10 * 15) / 1e6
    )
    assert meter.Pricing(APIS["anthropic"], "claude-sonnet-4-6").cost(
        Tokens(10, 0, 10, cache_write_1h=10)
    ) == pytest.approx(60 / 1e6)
    assert meter.Pricing(APIS["openai"], "my-own", "http://127.0.0.1:1/v1").cost(tokens) is None


def test_commentary_is_kept_apart_from_the_answer():
    def message(phase, text):
        return {"type": "message", "phase": phase, "content": [{"text": text}]}

    output = [message("commentary", "Let me count."), message("final_answer", "4")]
    reply = dialects.responses.read([{"type": "response.completed", "response": {"output": output}}])
    assert (reply.commentary, reply.text) == ("Let me count.", "4")


@pytest.mark.parametrize("dialect", dialects.DIALECTS.values())
def test_the_opening_of_a_stream_is_no_content_and_its_text_is(dialect):
    events = dialect.write(Reply("Hello", tokens=Tokens()), "m", streamed=True)
    assert any(map(dialect.has_content, events))
    assert dialect.has_content(events[0]) == (dialect is dialects.gemini)  # whose streams have no opening
    assert not any(map(dialect.has_content, [{"type": "ping"}, {"type": "keepalive"}, {"choices": []}]))


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("anthropic", {"type": "message", "content": []}),
        ("anthropic", {"type": "content_block_delta", "delta": {"type": "text_delta", "text": ""}}),
        ("responses", {"type": "response.output_item.added", "item": {"type": "message", "content": []}}),
        ("responses", {"type": "response.content_part.added", "part": {"type": "output_text", "text": ""}}),
        ("chat", {"choices": [{"message": {"role": "assistant", "content": ""}}]}),
        ("gemini", {"candidates": [{"content": {"parts": [{"text": ""}]}}]}),
    ],
)
def test_an_empty_text_with_no_reason_to_stop_is_no_content(dialect, event):
    assert not dialects.DIALECTS[dialect].has_content(event)
    assert not dialects.DIALECTS[dialect].read([event]).complete
