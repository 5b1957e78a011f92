"""`Event`, one entry of a transcript, such as a message, a model's reply or a tool call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from sandbox.gateway.records import TokenCounts

MAIN, SIDE = "main", "side"  # threads; sub-agents are sub-1, sub-2, ...


@dataclass(slots=True)
class Event:
    """`kind` is one of:

    user        a message to the model, such as the prompt
    context     a message that the harness marked as its own, such as the date
    model       a reply, with its text, commentary, reasoning and tokens
    tool        a call that the model made, with its result in `text`
    agent       a sub-agent, from its first request to its last
    compaction  the requests for a summary from which the same agent goes on, with the summary in `text`
    error       a request that the provider failed or rejected, or an error that the harness reported
    refusal     a request that the gateway refused
    output      what a harness with no events of its own printed
    """

    kind: str
    start_ms: int
    duration_ms: int | None = None
    text: str = ""
    thread: str = MAIN
    name: str = ""  # of the tool, sub-agent or stream
    status: str = "ok"  # or failed, refused, unfinished
    reasoning: str = ""
    call: str = ""  # a tool call's id; for a sub-agent, that of the call that started it
    arguments: Any = None
    tokens: TokenCounts | None = None
    cost_usd: float | None = None
    commentary: str = ""  # what the model said on the way, where it marks that apart from its answer
    # A stable id, such as `request-12-tool1` or `stdout-4096`. Its position is not stable, since a slow
    # request that began earlier can still appear before it.
    key: str = ""

    @property
    def end_ms(self) -> int:
        return self.start_ms + (self.duration_ms or 0)

    @property
    def command(self) -> str | None:
        """The shell command, if this is a call that runs one."""
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        given = arguments.get("command", arguments.get("cmd"))
        if isinstance(given, list):
            return " ".join(map(str, given))
        return given if isinstance(given, str) else None

    @property
    def brief_arguments(self) -> str:
        if self.command or isinstance(self.arguments, str | None):
            return self.command or self.arguments or ""
        return orjson.dumps(self.arguments).decode()


def brief(events: Iterable[Event], limit: int) -> Iterator[Event]:
    """Yields events until their text passes `limit` characters."""
    for event in events:
        yield event
        if (limit := limit - len(event.text)) < 0:
            return
