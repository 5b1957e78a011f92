"""The grid of attempts, with a row per task and a column per arm, filtered, sorted and paged by the query."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from flask import request
from markupsafe import Markup

from episodes.analysis.stats import scale
from episodes.analysis.stats.scale import Scale
from episodes.records import labels, scoring
from episodes.records.kinds import Episode
from episodes.store import runs
from episodes.store.runs import RunScore
from versions.choices import picked
from versions.units import show_score
from viewer.page_context import link, query_number, site

MAX_MARKS = 12  # in a cell; the rest are behind a link
_MARKS_PER_PAGE = 2400
_MAX_SHORT_ROWS = 8  # a longer grid is drawn compactly and offers filters


class Mark(NamedTuple):
    """One attempt in the grid."""

    id: str
    attempt: int
    ended: str | None
    mark: str  # its outcome, or void, unscored, running or cut-off
    fills_slot: bool  # so the plan needs no other attempt in its place
    is_reused: bool
    is_scored: bool
    score: float | None

    def html(self) -> Markup:
        """Returns the mark as a link. A Jinja macro would be too slow for the thousands on a page."""
        word = f"{(self.ended or '').replace('_', ' ')}, not scored" if self.mark == "unscored" else self.mark
        if self.is_scored and scoring.says_more(self.score, self.mark == "pass"):
            word += f", score {show_score(self.score)}"
        title = f"Attempt {self.attempt}: {word}{', reused' if self.is_reused else ''}"
        kind = f"{self.mark} reused" if self.is_reused else self.mark
        href, kind, title = map(html.escape, (link(f"/runs/{self.id}"), kind, title))
        return Markup(f'<a class="mark {kind}" href="{href}" title="{title}" aria-label="{title}"></a>')


@dataclass
class Cell:
    """One arm's attempts at one task."""

    episode: str
    task: str
    arm: tuple[str, str]
    scale: Scale
    marks: list[Mark] = field(default_factory=list)
    waiting: int = 0

    @cached_property
    def passes(self) -> tuple[int, int]:
        return sum(each.mark == "pass" for each in self.marks), sum(each.is_scored for each in self.marks)

    @cached_property
    def rate(self) -> float | None:
        """The mean score, which is the pass rate where there are no rewards."""
        scores = [self.scale.counted(self.task, each.score) for each in self.marks if each.is_scored]
        return fmean(scores) if scores else None

    def html(self) -> Markup:
        parts = [mark.html() for mark in self.marks[:MAX_MARKS]]
        parts += [_WAITING] * min(self.waiting, MAX_MARKS - len(parts))
        if (total := len(self.marks) + self.waiting) > MAX_MARKS:
            agent, condition = self.arm
            listed = link("/runs", episode=self.episode, task=self.task, agent=agent, condition=condition)
            more = Markup(' <a href="{}">and {:,} more</a> <span class="soft">{:,} of {:,} pass</span>')
            parts.append(more.format(listed, total - MAX_MARKS, *self.passes))
        mean = [f"<b>{show_score(self.rate)}</b> "] if self.scale.has_scores else []
        return Markup("".join([*mean, *parts]))


_WAITING = Markup('<i class="mark waiting" role="img" aria-label="waiting"></i>')


@dataclass
class Row:
    task: str
    cells: list[Cell]

    @cached_property
    def rates(self) -> list[float]:
        return [cell.rate for cell in self.cells if cell.rate is not None]

    @property
    def spread(self) -> float:
        return max(self.rates, default=0) - min(self.rates, default=0)


class Grid(NamedTuple):
    rows: list[Row]
    show: str
    sort: str
    counts: dict[str, int]  # how many tasks each value of `show` has
    page: int
    first: int  # the number of this page's first row
    more: bool
    is_long: bool
    has_reused: bool
    scale: Scale


_FILTERS: dict[str, Callable[[Row], bool]] = {
    "all": lambda row: True,
    "disagree": lambda row: row.spread > 0,
    "nobody": lambda row: bool(row.rates) and not any(cell.passes[0] for cell in row.cells),
}
_NO_RATE = math.inf  # sorts after every rate


def marks(episode: Episode) -> dict[tuple[str, str, str], list[Mark]]:
    """Returns the marks for each task, agent and condition."""
    name, found = episode["episode"], dict[tuple[str, str, str], list[Mark]]()
    is_live = site().store.is_running(name) and not site().static
    for run in runs.briefs(site().store, name):
        if run.outcome is None:
            word = "running" if is_live else "cut-off"
        else:
            word = labels.standing({"voided": run.voided, "outcome": run.outcome, "scored": bool(run.scored)})
        fills_slot = run.fills or run.outcome is None
        found.setdefault((run.task, run.agent, run.condition), []).append(
            Mark(
                run.id,
                run.attempt,
                run.ended,
                word,
                fills_slot,
                run.episode != name,
                bool(run.scored),
                run.score,
            )
        )
    return found


def build_grid(
    columns: Sequence[tuple[Episode, tuple[str, str]]], tasks: Sequence[str], planned: int = 0
) -> Grid:
    """Returns the grid for these arms and tasks. `planned` is the final number of attempts per cell."""
    by_episode = {name: marks(episode) for name, episode in {e["episode"]: e for e, _ in columns}.items()}
    measured = scale.of_scores(
        RunScore(*arm, task, mark.mark == "pass", mark.score)
        for episode, arm in columns
        for task in tasks
        for mark in by_episode[episode["episode"]].get((task, *arm), ())
        if mark.is_scored
    )

    def cell(task: str, episode: str, arm: tuple[str, str]) -> Cell:
        own = by_episode[episode].get((task, *arm), [])
        waiting = max(0, planned - sum(mark.fills_slot for mark in own)) if planned else 0
        return Cell(episode, task, arm, measured, own, waiting)

    rows = [Row(task, [cell(task, episode["episode"], arm) for episode, arm in columns]) for task in tasks]
    show, sort = request.args.get("show", "all"), request.args.get("sort", "task")
    picked("choice of tasks", [show], list(_FILTERS))
    shown = sorted(filter(_FILTERS[show], rows), key=_sort_key(sort, len(columns)))
    widest = max((len(each.marks) + each.waiting for row in rows for each in row.cells), default=1)
    per_page = max(1, min(200, _MARKS_PER_PAGE // (len(columns) * min(max(widest, 1), MAX_MARKS))))
    page = query_number("page")
    return Grid(
        shown[(page - 1) * per_page : page * per_page],
        show,
        sort,
        {name: sum(map(keeps, rows)) for name, keeps in _FILTERS.items()},
        page,
        (page - 1) * per_page + 1,
        page * per_page < len(shown),
        len(rows) > _MAX_SHORT_ROWS,
        any(episode["reused_runs"] for episode, _ in columns),
        measured,
    )


def _sort_key(sort: str, columns: int) -> Callable[[Row], float]:
    picked("order of tasks", [sort], ["task", "hardest", "spread", *(f"arm{n + 1}" for n in range(columns))])

    def key(row: Row) -> float:
        if sort == "task":
            return 0
        if sort == "spread":
            return -row.spread
        if sort == "hardest":
            return sum(row.rates) / len(row.rates) if row.rates else _NO_RATE
        rate = row.cells[int(sort.removeprefix("arm")) - 1].rate
        return _NO_RATE if rate is None else rate

    return key


def link_builder(path: str, grid: Grid, **query: str) -> Callable[..., str]:
    """Returns a function that makes this page's URL with another filter, order or page number."""

    def here(show: str = grid.show, sort: str = grid.sort, page: int = 1, anchor: str = "attempts") -> str:
        chosen = {"show": None if show == "all" else show, "sort": None if sort == "task" else sort}
        return link(path, anchor, **query, **chosen, page=page)

    return here
