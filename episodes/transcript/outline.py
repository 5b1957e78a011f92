"""Numbers a transcript's steps, and finds one by its number, its key or what it is."""

import re
from dataclasses import dataclass, field

from episodes.transcript.events import Event
from episodes.transcript.read import Transcript, final_reply
from versions.text import searchable, without_codes

_KEY = re.compile(r"([a-z]+)-([0-9]{1,18})(-\w+)?")


@dataclass
class Outline:
    """Steps are numbered from 1. Nothing that was printed is held, as there may be a gigabyte of it."""

    keys: list[str] = field(default_factory=list)  # of every step, in order
    matches: list[int] = field(default_factory=list)  # the steps that hold the query
    conversation: list[tuple[int, Event]] = field(default_factory=list)
    first_error: int | None = None
    answer: int | None = None

    def find(self, step: str) -> int | None:
        """Returns the number of the step that a number, a key, `error` or `answer` names, if there is one."""
        if step.isascii() and step.isdigit() and len(step) < 10:
            return int(step) if 1 <= int(step) <= len(self.keys) else None
        if step in self.keys:
            return self.keys.index(step) + 1
        return {"error": self.first_error, "answer": self.answer}.get(step) or self._absorbed_into(step)

    def _absorbed_into(self, key: str) -> int | None:
        """Returns the step that absorbed a vanished one, as a compaction absorbs its request for a
        summary."""
        if not (wanted := _KEY.fullmatch(key)):
            return None
        earlier = [
            (int(found[2]), number)
            for number, found in enumerate(map(_KEY.fullmatch, self.keys), 1)
            if found and found[1] == wanted[1] and int(found[2]) <= int(wanted[2])
        ]
        return max(earlier)[1] if earlier else None


def build_outline(transcript: Transcript, query: str = "") -> Outline:
    outline, query = Outline(), query.casefold()
    reply, last_printed = final_reply(transcript.conversation), None
    ends: dict[str, str] = {}  # of each stream's last step, since a very long line goes on in the next
    for number, event in enumerate(transcript.events(), 1):
        outline.keys.append(event.key)
        if not query or _holds(event, query) or _holds_the_rest(event, query, ends):
            outline.matches.append(number)
        if query and event.kind == "output":
            ends[event.name] = without_codes(event.text).casefold()[-len(query) :]
        if event.kind != "output":
            outline.conversation.append((number, event))
        elif event.name == "stdout":
            last_printed = number
        if event.status in ("failed", "refused") and not outline.first_error:
            outline.first_error = number
        if event is reply:
            outline.answer = number
    if transcript.answer is None and last_printed:
        outline.answer = last_printed
    return outline


def _holds(event: Event, query: str) -> bool:
    texts = (event.text, event.commentary, event.reasoning, event.brief_arguments, event.name)
    return any(query in searchable(text).casefold() for text in texts)


def _holds_the_rest(event: Event, query: str, ends: dict[str, str]) -> bool:
    """Says whether the query begins in the stream's last step and ends in this one."""
    if event.kind != "output" or not (end := ends.get(event.name, ""))[1:]:
        return False
    return query in end[1 - len(query) :] + without_codes(event.text).casefold()[: len(query) - 1]
