"""Turns recorded exchanges into events. Each request repeats its history, so only what is new in it counts."""

import re
from dataclasses import dataclass, field
from itertools import islice

from episodes.harnesses import guard
from episodes.transcript.events import MAIN, SIDE, Event
from sandbox.gateway import meter
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import Said, table
from sandbox.gateway.records import Exchange
from sandbox.gateway.traffic import Traffic

# Most harnesses tell the model a command's exit code only in words.
_EXIT_CODE = re.compile(
    r'(?:^Exit Code: |^Exit code:? |^Process exited with code |"exit_code": ?|"returncode": ?|<returncode>)(-?\d+)',
    re.MULTILINE,
)


_WRAPPED = re.compile(r"<(system-reminder|environment_context|session_context)>.*</\1>", re.DOTALL)


@dataclass
class _Thread:
    name: str
    seen: int = 0  # entries of its history
    waiting: list[Event] = field(default_factory=list)  # calls with no result yet
    span: Event | None = None


def settle(call: Event, text: str, failed: bool, at_ms: int) -> None:
    code = _EXIT_CODE.search(text[:300]) or _EXIT_CODE.search(text[-300:])
    failed = failed or bool(code and code[1] != "0")
    call.text, call.duration_ms = text, max(at_ms - call.start_ms, 0)
    call.status = "refused" if guard.REFUSAL in text[:1000] else "failed" if failed else "ok"


class Reader:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._threads: dict[tuple[str, str], _Thread] = {}
        self._main_has_tools = False
        self.events: list[Event] = []
        for exchange in traffic.exchanges:
            if exchange["fault"] == meter.REFUSED:
                self.events.append(
                    Event("refusal", exchange["start_ms"], 0, exchange["reason"], status="refused")
                )
            elif "dialect" in exchange and not exchange["free"]:
                self._exchange(exchange)

    def _said(self, exchange: Exchange, skip: int = 0, most: int | None = None) -> list[Said]:
        entries = islice(self._traffic.history(exchange, skip), most)
        return [said for entry in entries for said in DIALECTS[exchange["dialect"]].said(entry)]

    def _thread(self, exchange: Exchange) -> _Thread:
        """Returns the conversation that a request belongs to.

        A conversation is known by its sub-agent header, or else by how it opens.
        """
        opening = ""
        for said in self._said(exchange, most=8):
            if said.role in ("assistant", "tool"):
                break
            opening += said.text if said.role == "user" else ""
        key = exchange["thread"], "" if exchange["thread"] else opening
        if key not in self._threads:
            self._threads[key] = self._new_thread(
                exchange, "\n".join(s.text for s in self._said(exchange) if s.role == "user")
            )
        return self._threads[key]

    def _new_thread(self, exchange: Exchange, prompt: str) -> _Thread:
        has_tools = bool(DIALECTS[exchange["dialect"]].tools(self._traffic.request(exchange)))
        if not exchange["thread"] and not self._main_has_tools and not self._waiting():
            self._main_has_tools = has_tools
            return _Thread(MAIN)
        if not has_tools and not exchange["thread"]:
            return _Thread(SIDE)  # titles, summaries and the like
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
        if not parent and not exchange["thread"]:
            return _Thread(MAIN)  # it goes on from a compacted history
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

    def _waiting(self) -> list[Event]:
        return [call for thread in self._threads.values() for call in thread.waiting]

    def _exchange(self, exchange: Exchange) -> None:
        thread, start, end = self._thread(exchange), exchange["start_ms"], exchange["end_ms"]
        length = self._traffic.length(exchange)
        # A history that didn't grow was rewritten or continued by id, and may still bring results.
        for said in self._said(exchange, thread.seen if length > thread.seen else 0):
            if said.role == "tool":
                self._result(thread, said, start, grew=length > thread.seen)
            elif said.role == "user" and length > thread.seen:
                kind = "context" if _WRAPPED.fullmatch(said.text.strip()) else "user"
                self.events.append(Event(kind, start, 0, said.text, thread.name))
        thread.seen = length
        if thread.span:
            thread.span.duration_ms = end - thread.span.start_ms
        reply = exchange.get("reply")
        if reply is not None:
            status = "unfinished" if exchange["fault"] else "ok"
            event = Event(
                "model",
                start,
                end - start,
                reply["text"],
                thread.name,
                status=status,
                reasoning=reply["reasoning"],
            )
            event.tokens, event.cost_usd = exchange["tokens"], exchange["cost_usd"]
            self.events.append(event)
        if exchange["fault"] and exchange["fault"] != meter.DROPPED:
            reason = exchange.get("reason") or f"HTTP {exchange['status']}: {(exchange['body'] or '')[:500]}"
            began = start if reply is None else end
            self.events.append(
                Event("error", began, end - began, reason, thread.name, exchange["fault"], "failed")
            )
        for number, call in enumerate(reply["calls"] if reply and not exchange["fault"] else ()):
            event = Event(
                "tool", end, None, "", thread.name, call["name"], "unfinished", arguments=call["arguments"]
            )
            event.call = call["id"] or f"call-{exchange['number']}-{number}"
            self.events.append(event)
            thread.waiting.append(event)

    def _result(self, thread: _Thread, said: Said, at_ms: int, grew: bool) -> None:
        """Gives a tool's result to the call that waits for it.

        Gemini's calls have no ids, so its results are matched in order.
        """
        by_id = (call for call in thread.waiting if call.call == said.call)
        in_order = (call for call in thread.waiting if grew and call.call.startswith("call-"))
        if call := next(by_id, None) or next(in_order, None):
            thread.waiting.remove(call)
            settle(call, said.text, said.failed, at_ms)
