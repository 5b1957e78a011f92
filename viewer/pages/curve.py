"""A run's curve and forks, and the page of what one of its turns changed."""

from typing import NamedTuple

from flask import abort

from episodes.analysis.stats import rates
from episodes.records.curve import Curve, Point
from episodes.records.run import Run
from episodes.store import find, status
from episodes.transcript import read
from episodes.views import curves, published
from versions.errors import NotFound
from viewer.components import changed_files, steps
from viewer.page_context import Page, page, plan_of, site, visible


class Drawn(NamedTuple):
    point: Point
    x: float  # these three are percentages of the plot
    y: float
    until: float
    step: str  # the address of its turn in the transcript
    passed: str


def template_context(run: Run) -> dict[str, object]:
    """Returns the variables of run_curve.html."""
    store = site().store
    curve = curves.of_run(store.objects, run)
    forks = status.forks_of(store, run["run"])
    return {
        "curve": curve,
        "drawn": _drawn(run, curve) if curve else [],
        "curve_findings": list(curves.findings(curve)) if curve else [],
        "forks": [
            (each, plan_of(each)["agents"][0]["model"], rates.by_arm(store, each["episode"]))
            for each in forks
        ],
        "has_parent": "fork" in run and _exists(run["fork"]["parent"]),
    }


def _exists(run: str) -> bool:
    """A bundle of forks comes without their parent."""
    try:
        return bool(find.run(site().store, run))
    except NotFound:
        return False


def _height(point: Point) -> float:
    """Returns a point's score, or where that is only a verdict, the share of its tests or checks that passed."""
    if point["outcome"] == "pass" or point["score"]:
        return point["score"] or 0
    passed, failed = (
        sum(check[key] or 0 for check in point["checks"]) for key in ("tests_passed", "tests_failed")
    )
    return (
        passed / (passed + failed)
        if failed
        else sum(c["passed"] for c in point["checks"]) / (len(point["checks"]) + 1)
    )


def _drawn(run: Run, curve: Curve) -> list[Drawn]:
    points, events = curve["points"], read.read_transcript(site().store.objects, run).events()
    wanted = {point["step"] for point in points}
    numbers = {event.key: number for number, event in enumerate(events, 1) if event.key in wanted}
    heights = list(map(_height, points))
    low, high = min([0, *heights]), max([1, *heights])
    ends = [*(point["turn"] for point in points[1:]), curve["diverged_at"] or curve["turns"]]
    return [
        Drawn(
            point,
            round(100 * point["turn"] / curve["turns"], 2),
            round(100 * (high - height) / (high - low), 2),
            round(100 * end / curve["turns"], 2),
            steps.link_to_step(run, numbers.get(point["step"], 1), point["step"]),
            curves.checks_in_words(point),
        )
        for point, height, end in zip(points, heights, ends, strict=False)
    ]


@page("/runs/<reference>/curve/<int:turn>", "turn.html")
def turn_diff(reference: str, turn: int) -> Page:
    objects, run = site().store.objects, visible(find.run(site().store, reference))
    curve = curves.of_run(objects, run)
    drawn = _drawn(run, curve) if curve else []
    at = next((at for at, each in enumerate(drawn) if each.point["turn"] == turn), None)
    if at is None:
        abort(404, "This run's curve has no point at that turn.")
    before = (
        curves.workspace_at(objects, run, drawn[at - 1].point["turn"])
        if at
        else published.start_of(objects, run)
    )
    after = curves.workspace_at(objects, run, turn)
    patches, unlisted = changed_files.patches_between(objects, before, after) if before and after else ([], 0)
    context = {
        "run": run,
        "shown": drawn[at],
        "before": drawn[at - 1] if at else None,
        "after": drawn[at + 1 : at + 2],
    }
    return Page(
        lambda: {**drawn[at].point, "files": [difference.path for difference, _ in patches]},
        context | {"patches": patches, "unlisted": unlisted, "is_withdrawn": not after},
    )
