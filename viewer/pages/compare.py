"""Two runs, or two arms, side by side. A side is a run's id, or `EPISODE:ARM`."""

from dataclasses import dataclass
from itertools import islice

from flask import request

from episodes.analysis import layout, rates
from episodes.analysis.cautions import NotComparable
from episodes.analysis.figures import EpisodeArm
from episodes.exchange import published
from episodes.records.kinds import Episode
from episodes.records.run import Run
from episodes.store import find, status
from episodes.store.runs import Effort
from episodes.transcript import read
from episodes.transcript.events import Event
from versions import diff
from versions.errors import InputError, NotFound
from viewer.pages import episode, reports, run, versions
from viewer.pages.episode import Mark
from viewer.site import Page, page, plan_of, site


@dataclass(frozen=True)
class _Arm:
    version: str
    episode: Episode
    arm: str
    key: tuple[str, str]  # its agent and condition
    totals: EpisodeArm | None
    cells: dict[str, list[Mark]]  # by task
    efforts: list[Effort]


def _side(reference: str) -> Run | _Arm:
    if ":" not in reference:
        return run.found(reference)
    store = site().store
    prefix, _, name = reference.partition(":")
    found = find.episode(store, prefix)
    if not (arm := {pair: label for pair, label in episode.arms_of(found).items() if label == name}):
        raise NotFound(f"episode {found['episode']} has no arm `{name}`")
    totals = next((t for t in rates.by_arm(store, found["episode"]) if t["arm"] == name), None)
    key, marks = next(iter(arm)), episode.cells(found, live=False)
    cells = {task: marks.get((task, *key), []) for task in plan_of(found)["tasks"]}
    return _Arm(found["version"], found, name, key, totals, cells, episode.efforts(found, arm)[name])


@page("/compare", "compare.html")
def compare() -> Page:
    store, asked = site().store, [request.args.get(name, "").strip() for name in "ab"]
    recent = [find.episode(store, state["episode"]) for state in status.newest(store, 10)]
    choices = [f"{e['episode']}:{arm}" for e in recent for arm in episode.arms_of(e).values()]
    shown = _compared(_side(asked[0]), _side(asked[1])) if all(asked) else Page(lambda: {"arms": choices}, {})
    return Page(shown.data, shown.context | {"asked": asked, "choices": choices})


def _compared(a: Run | _Arm, b: Run | _Arm) -> Page:
    before, after = (side.version if isinstance(side, _Arm) else side["version"] for side in (a, b))
    if before != after:
        patches, unlisted = versions.differences(before, after)
        refused = [find.version(site().store, version) for version in (before, after)]
        return Page(
            lambda: {"comparable": False, "differences": [difference for difference, _ in patches]},
            {"patches": patches, "unlisted": unlisted, "refused": refused, "episodes": _episodes(a, b)},
        )
    if isinstance(a, _Arm) and isinstance(b, _Arm):
        return _arms(a, b)
    if isinstance(a, _Arm) or isinstance(b, _Arm):
        raise InputError("compare a run with a run, or an arm with an arm")
    return _runs(a, b)


def _episodes(*sides: Run | _Arm) -> list[str]:
    return [side.episode["episode"] if isinstance(side, _Arm) else side["episode"] for side in sides]


def _arms(a: _Arm, b: _Arm) -> Page:
    from episodes.analysis import against  # scipy takes a second to import

    try:
        found = against.two_arms(site().store, (a.episode, a.key), (b.episode, b.key))
    except NotComparable as error:
        refusal = {"comparable": False, "reason": error.message, "differences": []}
        return Page(lambda: refusal, {"reason": error.message, "fix": error.fix})
    overall = next(row for row in found["comparisons"] if row["task"] is None)
    strips = episode.strips(
        {totals["arm"]: side.efforts for totals, side in zip(found["arms"], (a, b), strict=True)}
    )
    data = {"comparisons": found["comparisons"], "warnings": found["warnings"], "arms": found["arms"]}
    return Page(
        lambda: {"comparable": True, "a": a.totals, "b": b.totals, **data},
        {
            "sides": [a, b],
            "found": found,
            "overall": overall,
            "comparison": reports.shown(found, layout.tables(found)),
            **strips,
        },
    )


def _runs(a: Run, b: Run) -> Page:
    objects = site().store.objects

    def first_events(shown: Run) -> list[tuple[int, Event]]:
        numbered = enumerate(read.of(objects, shown).events(), 1)
        return list(islice((pair for pair in numbered if pair[1].kind != "context"), 60))

    context: dict[str, object] = {
        "sides": [run.facts(side) | {"events": first_events(side)} for side in (a, b)]
    }
    if a.get("workspace_tree") and b.get("workspace_tree"):
        changed = islice(diff.of_trees(objects, a["workspace_tree"], b["workspace_tree"]), 25)
        context["patches"] = [(difference, diff.patch(objects, difference)) for difference in changed]
    return Page(
        lambda: {"comparable": True, "a": published.summary(objects, a), "b": published.summary(objects, b)},
        context,
    )
