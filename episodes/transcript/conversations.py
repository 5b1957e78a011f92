"""Sorts recorded requests into conversations, and follows each conversation through its compactions. Pure.

In a compaction, a harness asks for a summary and restarts its history from it. Claude Code and Codex mark
that request. In others it looks like a side request until a new history quotes its reply.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile

from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import HistoryItem
from sandbox.gateway.records import Exchange
from sandbox.gateway.traffic import Traffic

_HEAD = 8  # entries at the start of a history, which hold its instructions, prompt and any summary
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_MIN_QUOTED_LINE = 20  # characters; a shorter one may recur by chance


@dataclass(eq=False)
class Conversation:
    header: str  # the sub-agent that its requests name
    has_tools: bool
    model: str | None  # the first release did not record it
    aside: bool = False  # it sends an agent's history with other instructions and no tools


@dataclass(eq=False)
class PlacedRequest:
    exchange: Exchange
    conversation: Conversation
    summarises: bool = False  # it asks for a summary of its conversation
    resumes: bool = False  # it is the first to go on from a summary


@dataclass(frozen=True)
class _Head:
    """What the beginning of a request tells about it."""

    header: str
    model: str | None
    has_tools: bool
    instructions: tuple[object, ...]
    opening: str  # what the user said before the first reply
    said: list[HistoryItem]


@dataclass
class _Progress:
    """Where a conversation stood at its last request."""

    conversation: Conversation
    head: _Head
    number: int = -1
    length: int = 0
    summarised: bool = False  # a marked request got a summary that has not been taken up yet


def said(traffic: Traffic, exchange: Exchange, skip: int = 0, most: int | None = None) -> list[HistoryItem]:
    """Returns what a request's history says, from the entry `skip` on."""
    entries = islice(traffic.history(exchange, skip), most)
    return [each for entry in entries for each in DIALECTS[exchange["dialect"]].said(entry)]


def place(traffic: Traffic) -> list[PlacedRequest]:
    """Returns each request that was passed on to a model, with its conversation, in the order of arrival."""
    sorter = _Sorter(traffic)
    return [sorter.add(each) for each in traffic.exchanges if "dialect" in each and not each["free"]]


def _head(traffic: Traffic, exchange: Exchange) -> _Head:
    dialect, keys = DIALECTS[exchange["dialect"]], exchange["keys"]
    first = said(traffic, exchange, most=_HEAD)
    body = {key: traffic.parts[number] for key, number in keys.items()}
    body[dialect.HISTORY] = list(islice(traffic.history(exchange), _HEAD))
    before = list(takewhile(lambda each: each.role not in ("assistant", "tool"), first))
    return _Head(
        header=exchange["thread"],
        model=exchange.get("model"),
        has_tools=bool(dialect.tools(body)),
        instructions=(*map(keys.get, _INSTRUCTIONS), *(s.text for s in before if s.role == "system")),
        opening="".join(each.text for each in before if each.role == "user"),
        said=first,
    )


def _quotes(head: _Head, reply: str) -> bool:
    """Says whether a history opens with a reply, which the harness may have trimmed or wrapped."""
    texts = [each.text.strip() for each in head.said if each.role in ("user", "assistant")]
    line = max(map(str.strip, reply.splitlines()), key=len, default="")
    if len(line) >= _MIN_QUOTED_LINE:
        return any(line in text for text in texts)
    return not line or reply.strip() in texts  # a harness goes on even from an empty summary


@dataclass
class _Sorter:
    traffic: Traffic
    _known: dict[tuple[object, ...], _Progress] = field(default_factory=dict)
    _by_opening: dict[str, _Progress] = field(default_factory=dict)  # those with tools
    _by_header: dict[str, _Progress] = field(default_factory=dict)  # the last with tools to send a request
    _toolless: list[tuple[PlacedRequest, _Head]] = field(default_factory=list)  # possible summaries

    def add(self, exchange: Exchange) -> PlacedRequest:
        head, length = _head(self.traffic, exchange), self.traffic.length(exchange)
        if exchange.get("compacting"):
            progress = self._known.get(_key(head)) or self._by_header.get(head.header) or self._find(head)
            progress.summarised |= not exchange["fault"]
            progress.length = max(progress.length, length)
            return PlacedRequest(exchange, progress.conversation, summarises=True)
        resumed = self._resumed(head, length) if head.has_tools else None
        progress = resumed or self._find(head)
        placed = PlacedRequest(exchange, progress.conversation, resumes=bool(resumed))
        progress.head, progress.number, progress.length = head, exchange["number"], length
        if head.has_tools:
            self._known[_key(head)] = self._by_opening[head.opening] = self._by_header[head.header] = progress
        else:
            self._toolless.append((placed, head))
        return placed

    def _find(self, head: _Head) -> _Progress:
        """Returns the conversation with a request's sub-agent header, or else with its opening."""
        key = _key(head)
        known = self._known.get(key)
        aside = bool(
            known
            and known.conversation.has_tools
            and not head.has_tools
            and head.instructions != known.head.instructions
        )
        fresh = _Progress(Conversation(head.header, head.has_tools, head.model, aside), head)
        return self._known.setdefault((*key, head.instructions) if aside else key, fresh)

    def _resumed(self, head: _Head, length: int) -> _Progress | None:
        """Returns the conversation that a request takes up again from a summary, if it does."""
        known = self._known.get(_key(head))
        if known and known.head.opening == head.opening and length >= known.length:
            return None
        last = known or self._by_header.get(head.header)
        if not last:
            return None
        if last.summarised and last.head.model == head.model:
            last.summarised = False
            return last
        for asked, owner in self._unmarked_summaries(head, last):
            # Gemini CLI asks twice, and any request may have been tried again.
            for placed, other in self._toolless:
                same = (other.opening, other.instructions) == (asked.opening, asked.instructions)
                if same and placed.exchange["number"] > owner.number:
                    placed.conversation, placed.summarises = owner.conversation, True
            return owner
        return None

    def _unmarked_summaries(self, head: _Head, last: _Progress) -> Iterator[tuple[_Head, _Progress]]:
        """Yields each request whose reply a new history quotes, with the conversation that it sums up."""
        for placed, asked in reversed(self._toolless):
            exchange = placed.exchange
            # Gemini CLI's sub-agents have no header, but its request opens as the history that it sums up.
            owner = last if head.header else self._by_opening.get(asked.opening, last)
            if (
                exchange["number"] > owner.number
                and owner.head.model == head.model
                and not (placed.summarises or exchange["fault"])
                and _quotes(head, exchange["reply"]["text"] if "reply" in exchange else "")
            ):
                yield asked, owner


def _key(head: _Head) -> tuple[object, ...]:
    return (head.header,) if head.header else (head.model, head.opening)
