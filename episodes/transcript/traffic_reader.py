"""Turns recorded model requests and replies into transcript events, reading only what each request adds."""

import re
from dataclasses import astuple, dataclass, field
from itertools import takewhile

from episodes.transcript import conversations
from episodes.transcript.conversations import Conversation, PlacedRequest
from episodes.transcript.events import MAIN, SIDE, Event
from sandbox.gateway import meter
from sandbox.gateway.dialects.shapes import HistoryItem, Tokens, table
from sandbox.gateway.records import Exchange, RecordedReply
from sandbox.gateway.traffic import Traffic

_WRAPPED = re.compile(r"<(system-reminder|environment_context|session_context)>.*</\1>", re.DOTALL)


@dataclass
class _Thread:
    name: str
    seen: int = 0  # entries of its history
    waiting: list[Event] = field(default_factory=list)  # calls with no result yet
    span: Event | None = None
    compaction: Event | None = None  # one that is under way


def settle(call: Event, text: str, failed: bool, at_ms: int) -> None:
    call.text, call.duration_ms = text, max(at_ms - call.start_ms, 0)
    call.status = "failed" if failed else "ok"


def _has_no_id(call: Event) -> bool:
    return call.call.startswith("call-")  # the reader's own numbering


def _answered(kind: str, thread: _Thread, exchange: Exchange, reply: RecordedReply) -> Event:
    return Event(
        kind,
        exchange["start_ms"],
        exchange["end_ms"] - exchange["start_ms"],
        reply["text"],
        thread.name,
        status="unfinished" if exchange["fault"] else "ok",
        reasoning=reply["reasoning"],
        tokens=exchange["tokens"],
        cost_usd=exchange["cost_usd"],
        commentary=reply.get("commentary", ""),
    )


def _merge(compaction: Event, later: Event) -> None:
    """Extends a compaction by a further request, whose summary replaces the one before."""
    compaction.duration_ms, compaction.status = later.end_ms - compaction.start_ms, later.status
    if later.text:
        compaction.text, compaction.reasoning = later.text, later.reasoning
    if counts := [astuple(Tokens(**event.tokens)) for event in (compaction, later) if event.tokens]:
        compaction.tokens = Tokens(*map(sum, zip(*counts, strict=True))).counts()
    if later.cost_usd is not None:
        compaction.cost_usd = (compaction.cost_usd or 0) + later.cost_usd


def _give_keys(events: list[Event], exchange: Exchange) -> None:
    counts: dict[str, int] = {}
    for event in events:
        count = counts[event.kind] = counts.get(event.kind, 0) + 1
        event.key = f"request-{exchange['number']}-{event.kind}{count}"


class Reader:
    def __init__(self, traffic: Traffic, model: str | None = None) -> None:
        """`model` is the agent's own. If it isn't given, it is that of the first request with tools."""
        self._traffic = traffic
        self._threads: dict[Conversation, _Thread] = {}
        self._main_has_tools = False
        self.events: list[Event] = []
        placed = {each.exchange["number"]: each for each in conversations.place(traffic)}
        with_tools = (each.conversation.model for each in placed.values() if each.conversation.has_tools)
        self._model = model or next(with_tools, None)
        for exchange in traffic.exchanges:
            known = len(self.events)
            if exchange["fault"] == meter.REFUSED:
                self.events.append(
                    Event("refusal", exchange["start_ms"], 0, exchange["reason"], status="refused")
                )
            elif exchange["number"] in placed:
                self._exchange(placed[exchange["number"]])
            _give_keys(self.events[known:], exchange)

    def _new_thread(self, conversation: Conversation, exchange: Exchange) -> _Thread:
        own_model = not self._model or conversation.model in (None, self._model)
        if own_model and not conversation.header and not self._main_has_tools and not self._waiting():
            self._main_has_tools = conversation.has_tools
            return _Thread(MAIN)
        if conversation.aside or not (conversation.has_tools or conversation.header):
            return _Thread(SIDE)  # titles and the like
        parent = self._parent(exchange)
        if not parent and not conversation.header:
            return _Thread(MAIN if own_model else SIDE)  # the harness began a new history without a summary
        name = f"sub-{1 + sum(thread.span is not None for thread in self._threads.values())}"
        span = Event(
            "agent",
            exchange["start_ms"],
            thread=parent.thread if parent else MAIN,
            name=name,
            call=parent.call if parent else "",
        )
        self.events.append(span)
        return _Thread(name, span=span)

    def _parent(self, exchange: Exchange) -> Event | None:
        """Returns the call that started a sub-agent: the one that holds its prompt, or else one that waits."""
        prompt = "\n".join(s.text for s in conversations.said(self._traffic, exchange) if s.role == "user")
        taken = {thread.span.call for thread in self._threads.values() if thread.span}
        calls = [event for event in self.events[-200:] if event.kind == "tool" and event.call not in taken]
        lengths = {
            c.call: max(
                (len(v) for v in table(c.arguments).values() if isinstance(v, str) and v in prompt), default=0
            )
            for c in calls
        }
        parent = max(calls, key=lambda call: lengths[call.call], default=None)
        if not parent or lengths[parent.call] < 8:
            parent = next((call for call in self._waiting() if call.call not in taken), None)
        return parent

    def _waiting(self) -> list[Event]:
        return [call for thread in self._threads.values() for call in thread.waiting]

    def _exchange(self, placed: PlacedRequest) -> None:
        exchange, conversation = placed.exchange, placed.conversation
        if conversation not in self._threads:
            self._threads[conversation] = self._new_thread(conversation, exchange)
        thread = self._threads[conversation]
        if thread.span:
            thread.span.duration_ms = exchange["end_ms"] - thread.span.start_ms
        if placed.summarises:
            self._summary(thread, exchange)
        else:
            (self._resume if placed.resumes else self._read_new_history)(thread, exchange)
            thread.seen, thread.compaction = self._traffic.length(exchange), None
            self._reply(thread, exchange)
        self._fault(thread, exchange)

    def _read_new_history(self, thread: _Thread, exchange: Exchange) -> None:
        """Reads what a request adds to its history. One that didn't grow may still bring tool results."""
        start, grew = exchange["start_ms"], self._traffic.length(exchange) > thread.seen
        for said in conversations.said(self._traffic, exchange, thread.seen if grew else 0):
            if said.role == "tool":
                self._result(thread, said, start, grew)
            elif said.role == "user" and grew:
                kind = "context" if _WRAPPED.fullmatch(said.text.strip()) else "user"
                self.events.append(Event(kind, start, 0, said.text, thread.name))
        # A call that the harness dropped, as Gemini CLI does in a loop, must not get the next one's result.
        for call in [call for call in thread.waiting if grew and _has_no_id(call)]:
            thread.waiting.remove(call)
            call.duration_ms = max(start - call.start_ms, 0)

    def _summary(self, thread: _Thread, exchange: Exchange) -> None:
        """Adds a request for a summary to the compaction that is under way, or begins one."""
        for said in conversations.said(self._traffic, exchange, thread.seen):
            if said.role == "tool":
                self._result(thread, said, exchange["start_ms"], grew=False)
        if (reply := exchange.get("reply")) is None:
            return
        event = _answered("compaction", thread, exchange, reply)
        if thread.compaction:
            _merge(thread.compaction, event)
        else:
            thread.compaction = event
            self.events.append(event)

    def _resume(self, thread: _Thread, exchange: Exchange) -> None:
        """Reads a history that starts from a summary. Only the results at its end are new."""
        at_ms = thread.compaction.start_ms if thread.compaction else exchange["start_ms"]
        history = conversations.said(self._traffic, exchange)
        for said in reversed(list(takewhile(lambda said: said.role != "assistant", reversed(history)))):
            if said.role == "tool":
                self._result(thread, said, at_ms, grew=True)
        for call in thread.waiting:  # their results went into the summary, and are lost
            settle(call, "", False, at_ms)
        thread.waiting.clear()

    def _reply(self, thread: _Thread, exchange: Exchange) -> None:
        if (reply := exchange.get("reply")) is None:
            return
        self.events.append(_answered("model", thread, exchange, reply))
        for number, call in enumerate(() if exchange["fault"] else reply["calls"]):
            event = Event("tool", exchange["end_ms"], None, "", thread.name, call["name"], "unfinished")
            event.call = call["id"] or f"call-{exchange['number']}-{number}"
            event.arguments = call["arguments"]
            self.events.append(event)
            thread.waiting.append(event)

    def _fault(self, thread: _Thread, exchange: Exchange) -> None:
        if (fault := exchange["fault"]) and fault != meter.DROPPED:
            reason = exchange.get("reason") or f"HTTP {exchange['status']}: {(exchange['body'] or '')[:500]}"
            end = exchange["end_ms"]
            began = end if "reply" in exchange else exchange["start_ms"]
            self.events.append(Event("error", began, end - began, reason, thread.name, fault, "failed"))

    def _result(self, thread: _Thread, said: HistoryItem, at_ms: int, grew: bool) -> None:
        """Gives a tool's result to its call. Gemini's calls have no ids, so they are matched in order."""
        by_id = (call for call in thread.waiting if call.call == said.call)
        in_order = (call for call in thread.waiting if grew and _has_no_id(call))
        if call := next(by_id, None) or next(in_order, None):
            thread.waiting.remove(call)
            settle(call, said.text, said.failed, at_ms)
