"""An episode: pass rates, plots, a grid of every attempt, and the saved order."""

from typing import NamedTuple

from episodes.analysis import cautions, rates
from episodes.exchange import published
from episodes.records import labels
from episodes.records.kinds import Episode
from episodes.records.plan import Slot
from episodes.store import find, runs, status
from episodes.store.runs import Effort
from viewer import plots
from viewer.site import Page, number, page, plan_of, site, visible

MAX_MARKS = 600  # on one page
ORDER_PER_PAGE = 200


def arms_of(episode: Episode) -> dict[tuple[str, str], str]:
    plan = plan_of(episode)
    pairs = [
        (agent["name"], condition)
        for agent in sorted(plan["agents"], key=lambda a: a["name"])
        for condition in plan["conditions"]
    ]
    return {(a, c): labels.arm_name(a, c, episode["purpose"] == "by_hand") for a, c in pairs}


def efforts(episode: Episode, arms: dict[tuple[str, str], str]) -> dict[str, list[Effort]]:
    """Returns what each scored run took, by arm."""
    found: dict[str, list[Effort]] = {name: [] for name in arms.values()}
    for effort in runs.efforts(site().store, episode["episode"]):
        if name := arms.get((effort.agent, effort.condition)):
            found[name].append(effort)
    return found


def strips(by_arm: dict[str, list[Effort]]) -> dict[str, plots.Strips | None]:
    times = {
        arm: [(e.wall_ms, e.passed) for e in each if e.wall_ms is not None] for arm, each in by_arm.items()
    }
    tokens = {
        arm: [(e.tokens, e.passed) for e in each if e.tokens is not None] for arm, each in by_arm.items()
    }
    return {"times": plots.strips(times), "tokens": plots.strips(tokens)}


class Mark(NamedTuple):
    """One attempt in a grid."""

    id: str
    attempt: int
    ended: str | None
    mark: str  # its outcome, or void, unscored, running or cut-off
    holds_its_place: bool  # in the plan, so that no other attempt is waiting for it
    is_reused: bool


def cells(episode: Episode, live: bool) -> dict[tuple[str, str, str], list[Mark]]:
    """Returns the marks for each task, agent and condition."""
    found: dict[tuple[str, str, str], list[Mark]] = {}
    for run in runs.briefs(site().store, episode["episode"]):
        if run.outcome is None:
            word = "running" if live else "cut-off"
        else:
            word = labels.standing({"voided": run.voided, "outcome": run.outcome, "scored": bool(run.scored)})
        found.setdefault((run.task, run.agent, run.condition), []).append(
            Mark(
                run.id,
                run.attempt,
                run.ended,
                word,
                run.fills or run.outcome is None,
                run.episode != episode["episode"],
            )
        )
    return found


@page("/episodes/<reference>", "episode.html")
def episode(reference: str) -> Page:
    store, current = site().store, number("page")
    found = find.episode(store, reference)
    plan, state, arms = plan_of(found), status.of(store, found), arms_of(found)
    per_page = max(1, min(60, MAX_MARKS // (len(arms) * plan["attempts"])))
    tasks = plan["tasks"][(current - 1) * per_page : current * per_page]
    live = state["status"] == "running" and not site().static
    totals, warnings, is_poolable = rates.by_arm(store, found["episode"]), [], True
    if "reused" in plan or "passed_over" in plan:
        warnings = cautions.of_reuse(store, found)
        try:
            cautions.refuse_unless_graded_alike(store, [found])
        except cautions.NotComparable as error:
            totals, is_poolable = [], False
            warnings.insert(0, f"There are no pass rates: {error.message}. To mend that, {error.fix}.")
    context: dict[str, object] = {
        "state": state,
        "plan": plan,
        "arms": arms,
        "totals": totals,
        "tasks": tasks,
        "live": live,
        "warnings": warnings,
        "is_poolable": is_poolable,
        "earlier": None if site().static else status.before(store, found),
    }
    context |= {
        "cells": cells(found, live),
        "page": current,
        "more": current * per_page < len(plan["tasks"]),
    }
    finished = (
        published.summary(store.objects, visible(run)) for run in runs.counted_in(store, found["episode"])
    )
    return Page(
        lambda: {**state, "arms": totals, "warnings": warnings, "plan": plan, "runs": list(finished)},
        context | strips(efforts(found, arms)),
    )


@page("/episodes/<reference>/order", "order.html")
def order(reference: str) -> Page:
    store, current = site().store, number("page")
    found = find.episode(store, reference)
    plan, first = plan_of(found), (current - 1) * ORDER_PER_PAGE
    slots = [Slot(*slot) for slot in plan["order"][first : first + ORDER_PER_PAGE]]
    marks = cells(found, store.is_running(found["episode"]))
    rows = [
        (
            first + n,
            slot,
            [run for run in marks.get(slot[:3], ()) if run.attempt == slot.attempt and not run.is_reused],
        )
        for n, slot in enumerate(slots, 1)
    ]
    context: dict[str, object] = {
        "episode": found,
        "plan": plan,
        "rows": rows,
        "arms": arms_of(found),
        "page": current,
        "more": first + len(slots) < len(plan["order"]),
    }
    return Page(lambda: {"seed": plan["seed"], "order": plan["order"]}, context)
