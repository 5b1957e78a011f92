"""The page that compares two runs or two arms. Each side is a run's id, or `EPISODE:ARM`."""

from dataclasses import dataclass
from itertools import islice

from flask import request

from episodes.analysis.report_types import EpisodeArm
from episodes.analysis.report_warnings import NotComparable
from episodes.analysis.stats import rates
from episodes.analysis.tables import report_tables
from episodes.records import labels
from episodes.records.kinds import Episode
from episodes.records.run import Run
from episodes.store import find, listing, status
from episodes.store.listing import Selection
from episodes.store.version_facts import graded_as
from episodes.transcript import read
from episodes.transcript.events import Event
from episodes.views import published
from versions.errors import InputError, NotFound
from viewer.components import changed_files, grid
from viewer.page_context import Page, page, plan_of, site, visible
from viewer.pages import episode, reports, run, versions

MAX_EVENTS = 60  # of each run
MAX_CANDIDATES = 100


@dataclass(frozen=True)
class _Arm:
    episode: Episode
    name: str
    key: tuple[str, str]  # its agent and condition

    def totals(self) -> EpisodeArm | None:
        return next(
            (t for t in rates.by_arm(site().store, self.episode["episode"]) if t["arm"] == self.name), None
        )


def _find_side(reference: str) -> Run | _Arm:
    if ":" not in reference:
        return run.find_run(reference)
    prefix, _, name = reference.partition(":")
    found = find.episode(site().store, prefix)
    arms, plan = episode.arms_of(found), plan_of(found)
    as_reported = {key: labels.short_arm_name(*key, plan["agents"], plan["conditions"]) for key in arms}
    for key, label in (*arms.items(), *as_reported.items()):
        if label == name:
            return _Arm(found, arms[key], key)
    raise NotFound(f"episode {found['episode']} has no arm `{name}`")


@page("/compare", "compare.html")
def compare() -> Page:
    store, asked = site().store, [request.args.get(name, "").strip() for name in "ab"]
    recent = [find.episode(store, state["episode"]) for state in status.newest(store, 10)]
    choices = [f"{e['episode']}:{arm}" for e in recent for arm in episode.arms_of(e).values()]
    if all(asked):
        shown = _compare_sides(_find_side(asked[0]), _find_side(asked[1]), asked)
    else:
        first = _find_side(asked[0]) if asked[0] else None
        shown = Page(lambda: {"arms": choices}, _candidates(first) if isinstance(first, dict) else {})
    return Page(shown.data, shown.context | {"asked": asked, "choices": choices})


def _candidates(first: Run) -> dict[str, object]:
    """Returns runs to compare with `first`: the newest on its task, those of its own episode first."""
    store, by_task = site().store, {"task": first["task"]}
    found = {
        other["run"]: other
        for filters in (by_task | {"episode": first["episode"]}, by_task)
        for other in listing.select(store, Selection(filters), MAX_CANDIDATES + 1)
        if other["run"] != first["run"] and _has_the_same_task(first, other)
    }
    ordered = sorted(
        found.values(), key=lambda o: (o["episode"] != first["episode"], o["outcome"] == first.get("outcome"))
    )
    return {
        "first": first,
        "candidates": list(map(visible, ordered[:MAX_CANDIDATES])),
        "is_cut": len(ordered) >= MAX_CANDIDATES,
    }


def _has_the_same_task(a: Run, b: Run) -> bool:
    objects = site().store.objects
    return a["version"] == b["version"] or graded_as(objects, a) == graded_as(objects, b)


def _compare_sides(a: Run | _Arm, b: Run | _Arm, asked: list[str]) -> Page:
    before, after = (
        side.episode["version"] if isinstance(side, _Arm) else side["version"] for side in (a, b)
    )
    if before != after and not request.args.get("across"):
        return _not_comparable(before, after, "they ran on different versions")
    if isinstance(a, _Arm) and isinstance(b, _Arm):
        try:
            return _compare_arms(a, b, asked)
        except NotComparable as error:
            return _not_comparable(before, after, error.message + (f"; {error.fix}" if error.fix else ""))
    if isinstance(a, _Arm) or isinstance(b, _Arm):
        raise InputError("compare a run with a run, or an arm with an arm")
    return (
        _compare_runs(a, b)
        if _has_the_same_task(a, b)
        else _not_comparable(before, after, "they were not given the same task")
    )


def _not_comparable(before: str, after: str, reason: str) -> Page:
    patches, unlisted = versions.version_differences(before, after)
    refused = [find.version(site().store, version) for version in (before, after)] if before != after else []
    return Page(
        lambda: {
            "comparable": False,
            "reason": reason,
            "differences": [difference for difference, _ in patches],
        },
        {"reason": reason, "patches": patches, "unlisted": unlisted, "refused": refused},
    )


def _compare_arms(a: _Arm, b: _Arm, asked: list[str]) -> Page:
    from episodes.analysis import against  # scipy takes a second to import

    # An arm's earlier self is its baseline, whichever box it was given in.
    sides = sorted((a, b), key=lambda side: status.started(side.episode)) if a.key == b.key else [a, b]
    columns = [(side.episode, side.key) for side in sides]
    found = against.two_arms(site().store, columns[0], columns[1])
    names, tasks = [arm["arm"] for arm in found["arms"]], [row["task"] for row in found["comparisons"]]
    attempts = grid.build_grid(columns, [task for task in tasks if task])
    efforts = {
        name: episode.efforts(side.episode, {side.key: name})[name]
        for name, side in zip(names, sides, strict=True)
    }
    context: dict[str, object] = {
        "found": found,
        "version": b.episode["version"],
        "grid": attempts,
        "spread": episode.spread(dict(zip(names, columns, strict=True)), attempts.scale),
        "here": grid.link_builder(
            "/compare", attempts, a=asked[0], b=asked[1], across=request.args.get("across", "")
        ),
        "comparison": reports.tables_and_plot(found, report_tables.tables(found)),
    }
    return Page(
        lambda: {"comparable": True, "a": a.totals(), "b": b.totals(), **found},
        context | episode.strips(efforts),
    )


def _compare_runs(a: Run, b: Run) -> Page:
    objects = site().store.objects

    def first_events(shown: Run) -> list[tuple[int, Event]]:
        numbered = enumerate(read.read_transcript(objects, shown).events(), 1)
        return list(islice((pair for pair in numbered if pair[1].kind != "context"), MAX_EVENTS + 1))

    context: dict[str, object] = {
        "sides": [run.template_context(side) | {"events": first_events(side)} for side in (a, b)],
        "most_events": MAX_EVENTS,
        "graded_apart": a["task"] == b["task"] and graded_as(objects, a) != graded_as(objects, b),
    }
    if a.get("workspace_tree") and b.get("workspace_tree"):
        context["patches"], context["unlisted"] = changed_files.patches_between(
            objects, a["workspace_tree"], b["workspace_tree"]
        )
    return Page(
        lambda: {"comparable": True, "a": published.summary(objects, a), "b": published.summary(objects, b)},
        context,
    )
