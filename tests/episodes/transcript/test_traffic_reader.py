"""The rules that tell an agent from its sub-agents, helpers and summaries, on made-up traffic."""

import itertools
import json

import pytest

from episodes.transcript import activity, read
from episodes.transcript.traffic_reader import Reader
from sandbox.gateway.dialects.shapes import Tokens
from sandbox.gateway.request import parse
from sandbox.gateway.traffic import Recorder, Traffic

SUMMARY = "The task is half done, and the tests are next."
MARKED = {"x-claude-code-compaction": "auto"}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def result(call, text):
    return user([{"type": "tool_result", "tool_use_id": call, "content": text}])


TASK = [user("Do the task.")]


class Wire:
    """Records requests a second apart, as the gateway would."""

    def __init__(self, path):
        self._path, self._recorder, self._numbers = path, Recorder(path), itertools.count()

    def ask(self, history, text="", call=None, headers=None, fault=None, commentary="", tool="Bash", **body):
        body = {"model": "m", "system": "Work.", "tools": [{"name": "Bash"}], "messages": history} | body
        request, number = (
            parse("POST", "/v1/messages", headers or {}, json.dumps(body).encode()),
            next(self._numbers),
        )
        exchange = {
            key: getattr(request, key) for key in ("dialect", "free", "thread", "compacting", "model")
        }
        exchange |= {
            "number": number,
            "start_ms": number * 1000,
            "end_ms": number * 1000 + 100,
            "fault": fault,
        }
        if fault:
            exchange["reason"] = "it failed"
        else:
            calls = [{"id": call, "name": tool, "arguments": {"command": call}}] if call else []
            reply = {"text": text, "reasoning": "", "calls": calls, "commentary": commentary}
            exchange |= {"reply": reply, "tokens": Tokens(10, output=1).counts(), "cost_usd": 0.25}
        self._recorder.write(exchange, request)

    def aside(self, history, text="", **more):
        self.ask(history, text, system="Sum up.", tools=[], **more)

    def events(self, model="m"):
        self._recorder.close()
        return Reader(Traffic.read(self._path.read_bytes()), model).events


@pytest.fixture
def wire(tmp_path):
    return Wire(tmp_path / "traffic")


def outline(events):
    return [(e.kind, e.thread, e.text) for e in events if e.kind in ("model", "compaction", "agent")]


def test_a_marked_compaction_keeps_the_agent_and_the_result_of_its_last_call(wire):
    wire.ask(TASK, "Working.", call="c1")
    wire.ask(TASK, "A summary that is asked for again.", headers=MARKED)
    wire.ask([user("A shortened history.")], SUMMARY, headers=MARKED)
    wire.ask([user("It was said that much is done."), assistant("Working."), result("c1", "out")], "42")
    events = wire.events()
    assert outline(events) == [
        ("model", "main", "Working."),
        ("compaction", "main", SUMMARY),
        ("model", "main", "42"),
    ]
    assert [(e.text, e.end_ms) for e in events if e.kind == "tool"] == [("out", 1000)]
    assert [e.text for e in events if e.kind == "user"] == ["Do the task."]
    counts = activity.summary(events, 3100)
    assert (counts["turns"], counts["time"]["model_ms"]) == (2, 1300)


def test_a_summary_that_is_taken_up_only_later_still_keeps_the_agent(wire):
    wire.ask(TASK, call="c1")
    wire.ask(TASK, SUMMARY, headers=MARKED)
    wire.ask([*TASK, assistant(""), result("c1", "out")], call="c2")
    wire.ask([user(SUMMARY)], "42")
    assert {event.thread for event in wire.events()} == {"main"}


@pytest.mark.parametrize("summary", [SUMMARY, "Short.", ""])
def test_an_unmarked_summary_is_known_by_being_quoted(wire, summary):
    wire.ask(TASK, "Working.", call="c1")
    wire.aside([user("Here is the conversation.")], fault="provider")
    wire.aside([user("Here is the conversation.")], summary)
    resumed = [user("What did we do?"), assistant(summary), user("Go on.")]
    wire.ask(resumed, fault="provider")
    wire.ask(resumed, "42")
    events = wire.events()
    assert outline(events) == [
        ("model", "main", "Working."),
        ("compaction", "main", summary),
        ("model", "main", "42"),
    ]
    assert {event.thread for event in events} == {"main"}


def test_two_requests_for_one_summary_are_one_compaction_of_the_agent_whose_history_they_hold(wire):
    wire.ask(TASK, call="run the errand")
    wire.ask([user("run the errand")], "Errand done.")
    wire.aside([*TASK, assistant(""), user("Sum up.")], "A first draft of the summary.")
    wire.aside([*TASK, assistant("A first draft of the summary."), user("Check it.")], f"Checked.\n{SUMMARY}")
    wire.ask([user(SUMMARY), assistant("Got it."), result("run the errand", "Errand done.")], "42")
    events = wire.events()
    [compaction] = [event for event in events if event.kind == "compaction"]
    assert (compaction.thread, compaction.tokens["input"], compaction.cost_usd) == ("main", 20, 0.5)
    assert (read.answer_of(events, ""), activity.summary(events, None)["sub_agents"]) == ("42", 1)


def test_sub_agents_that_compact_at_once_each_keep_their_own_summary(wire):
    headers = {name: {"x-parent-session-id": "p", "x-opencode-session-id": name} for name in "ab"}
    wire.ask(TASK, "Working.", call="c1")
    for name in "ab":
        wire.ask([user(f"Errand {name}.")], headers=headers[name])
    for name in "ab":
        wire.aside([user(f"The conversation of {name}.")], f"{name}: {SUMMARY}")
    for name in "ab":
        wire.ask([user("What did we do?"), assistant(f"{name}: {SUMMARY}")], "Done.", headers=headers[name])
    events = wire.events()
    assert [(e.thread, e.text[0]) for e in events if e.kind == "compaction"] == [
        ("sub-1", "a"),
        ("sub-2", "b"),
    ]
    assert read.answer_of(events, "") == "Working."


def test_a_sub_agent_that_starts_after_a_side_request_is_no_compaction(wire):
    wire.ask(TASK, call="run the errand")
    wire.aside([user("Name this.")], "A title for this long conversation")
    wire.ask([user("run the errand")], "Errand done.")
    assert [e.thread for e in wire.events() if e.kind in ("model", "compaction")] == ["main", "side", "sub-1"]


def test_a_call_without_an_id_that_the_harness_dropped_does_not_take_the_next_result(wire):
    warned = [*TASK, assistant(""), user("That looks like a loop.")]
    wire.ask(TASK, call="call-0")
    wire.ask(warned, call="call-1")
    wire.ask([*warned, assistant(""), result("unknown", "out")], "42")
    assert [(e.status, e.text) for e in wire.events() if e.kind == "tool"] == [
        ("unfinished", ""),
        ("ok", "out"),
    ]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("said", ["Working.", ""])
def test_a_summary_is_not_the_answer_of_a_run_that_ends_on_it(wire, marked, said):
    wire.ask(TASK, said, call="c1")
    if marked:
        wire.ask(TASK, SUMMARY, headers=MARKED)
    else:
        wire.aside([*TASK, assistant(said), user("Sum up.")], SUMMARY)
    assert read.answer_of(wire.events(), printed_answer=SUMMARY) == said


@pytest.mark.parametrize("tools", [[], [{"name": "Bash"}]])
def test_a_request_to_another_model_is_never_the_main_agent(wire, tools):
    wire.ask([user("Route this.")], "Use the big one.", model="other", tools=tools)
    wire.ask(TASK, "42")
    wire.ask([*TASK, assistant("42"), user("Is it right?")], "Looks fine.", model="other", tools=tools)
    events = wire.events()
    assert [thread for _, thread, _ in outline(events)] == ["side", "main", "side"]
    assert read.answer_of(events, "") == "42"


@pytest.mark.parametrize(("text", "answer"), [("42", "42"), ("", "Nearly there.")])
def test_commentary_is_the_answer_only_if_nothing_else_was_said(wire, text, answer):
    wire.ask(TASK, text, call="c1", commentary="Looking.")
    wire.ask([*TASK, assistant(text), result("c1", "out")], commentary="Nearly there.")
    assert read.answer_of(wire.events(), "printed") == answer
