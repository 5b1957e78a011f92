"""Pages through a transcript: selects the steps that the query asks for, and makes links to steps."""

import dataclasses
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from flask import request

from episodes.records.run import Run
from episodes.transcript import outline, read
from episodes.transcript.events import Event
from viewer.components import timeline
from viewer.page_context import link, query_number, site

PER_PAGE = 100
MAX_COUNT = 2000  # steps in one answer


def is_live(run: Run) -> bool:
    return run["state"] != "graded" and site().store.is_running(run["episode"]) and not site().static


@dataclass(frozen=True)
class Steps:
    """One page of a transcript's steps, with an outline of the whole transcript."""

    run: Run
    live: bool
    transcript: read.Transcript
    outline: outline.Outline
    query: str
    start: int  # how many matches come before the first that is shown
    shown: list[tuple[int, Event]]  # each with its number
    chosen: int | None  # the one that `step` names

    per_page = PER_PAGE
    excerpt = 8000  # characters of a step

    @property
    def more(self) -> bool:
        return self.start + len(self.shown) < len(self.outline.matches)

    @property
    def path(self) -> str:
        return f"/runs/{self.run['run']}/transcript"

    @property
    def last_page(self) -> int:
        return max(-(-len(self.outline.matches) // PER_PAGE), 1)

    def link_to_page(self, page: int | str) -> str:
        # A live transcript opens at its end, so even its first page must be named.
        return link(self.path, page=str(page) if self.live else page, q=self.query)

    def link_to_previous(self) -> str:
        return self.link_to_page(min((self.start - 1) // PER_PAGE + 1, self.last_page))

    def link_to_next(self) -> str:
        following = self.start + len(self.shown)
        if site().static:
            return self.link_to_page(following // PER_PAGE + 1)
        key = self.outline.keys[self.outline.matches[following] - 1]
        return link(self.path, q=self.query, **{"from": key})

    def link_to_end(self) -> str:
        return link(self.path, "end", page=self.last_page if site().static else "last", q=self.query)

    def link_to_step(self, step: int) -> str:
        return link_to_step(self.run, step, self.outline.keys[step - 1])

    def link_to_refresh(self, path: str) -> str:
        """Returns the URL that a live page polls. live.js adds the range of steps."""
        step = self.outline.keys[self.chosen - 1] if self.chosen else request.args.get("step")
        return link(path, q=self.query, step=step)

    def bars(self) -> list[tuple[int, Event]]:
        return [(step, event) for step, event in self.outline.conversation if timeline.is_drawn(event)]

    @property
    def elapsed_ms(self) -> int | None:
        """How long the agent has been at work, if it still is."""
        if not self.live or "ended" in self.run:
            return None
        return int((datetime.now(UTC) - datetime.fromisoformat(self.run["at"])).total_seconds() * 1000)

    def timeline(self) -> timeline.Timeline | None:
        return timeline.lay_out(self.bars(), self.elapsed_ms or self.run.get("wall_ms"))

    def slowest(self) -> list[tuple[int, Event, int]]:
        return timeline.slowest(self.bars(), self.elapsed_ms or self.run.get("wall_ms"))


def link_to_step(run: Run, step: int, key: str) -> str:
    """Returns a step's URL. While the agent runs, numbers can shift, so the URL has the step's key."""
    path = f"/runs/{run['run']}/transcript"
    if "ended" in run or site().static:
        return link(path, f"e{step}", page=(step - 1) // PER_PAGE + 1)
    return link(path, "step", step=key)


def transcript_of(run: Run, live: bool) -> read.Transcript:
    transcript = read.read_transcript(site().store.objects, run)
    if live and "ended" not in run and transcript.answer is not None:
        # Raw harness output is shown only if no model answers. One still may, so hide it for now.
        return dataclasses.replace(transcript, shows_output=False)
    return transcript


def from_query(run: Run) -> Steps:
    """Returns the steps that the query's `q`, `step`, `from`, `count` and `page` select."""
    live, query = is_live(run), request.args.get("q", "").strip()
    transcript = transcript_of(run, live)
    whole = outline.build_outline(transcript, query)
    chosen = whole.find(request.args.get("step", "").strip())
    start = _first_index(whole, chosen, live)
    numbers = whole.matches[start : start + min(query_number("count", PER_PAGE), MAX_COUNT)]
    wanted, upto = set(numbers), islice(transcript.events(), max(numbers, default=0))
    shown = [(step, event) for step, event in enumerate(upto, 1) if step in wanted]
    return Steps(run, live, transcript, whole, query, start, shown, chosen)


def _first_index(whole: outline.Outline, chosen: int | None, live: bool) -> int:
    page = request.args.get("page")
    if first := whole.find(request.args.get("from", "")):
        return bisect_left(whole.matches, first)
    if chosen and page != "last":
        return bisect_left(whole.matches, chosen) // PER_PAGE * PER_PAGE
    if page == "last" or (live and not page):
        return max(len(whole.matches) - PER_PAGE, 0)
    return (query_number("page") - 1) * PER_PAGE
