"""An episode: pass rates, plots, a grid of every attempt, and the saved order."""

import functools
from typing import Any

from episodes.analysis import rates
from episodes.running.plan import Slot
from episodes.store import find, runs, status
from versions.objects import Json, Objects
from viewer import plots
from viewer.site import Page, number, page, site, visible

MAX_MARKS = 600  # on one page
ORDER_PER_PAGE = 200
_COLUMNS = ("id", "task", "agent", "condition", "attempt", "state", "outcome", "scored", "voided", "ended")


@functools.lru_cache(8)
def _document(objects: Objects, name: str) -> Json:
    return objects.get_json(name)  # type: ignore[no-any-return]


def document(name: str) -> Json:
    """A plan or manifest, parsed once. It must only be read."""
    objects = site().store.objects
    return _document(objects, objects.successor(name))


def arms_of(episode: Json) -> dict[tuple[str, str], str]:
    plan = document(episode["plan_doc"])
    pairs = [
        (agent["name"], condition)
        for agent in sorted(plan["agents"], key=lambda a: a["name"])
        for condition in plan["conditions"]
    ]
    return {
        (a, c): runs.arm({"agent": a, "condition": c, "by_hand": episode["purpose"] == "by_hand"})
        for a, c in pairs
    }


def values(episode: Json, arms: dict[tuple[str, str], str]) -> dict[str, list[Any]]:
    """For each arm, its scored runs' wall time, tokens, and whether they passed."""
    found: dict[str, list[Any]] = {name: [] for name in arms.values()}
    sql = "SELECT agent, condition, wall_ms, tokens, outcome = 'pass' FROM runs WHERE episode = ? AND scored"
    for row in site().store.index.rows(sql, episode["episode"]):
        if row[:2] in arms:
            found[arms[row[:2]]].append(row[2:])
    return found


def strips(by_arm: dict[str, list[Any]]) -> Json:
    return {
        name: plots.strips(
            {
                arm: [(row[column], row[2]) for row in rows if row[column] is not None]
                for arm, rows in by_arm.items()
            }
        )
        for column, name in enumerate(("times", "tokens"))
    }


def cells(episode: Json, tasks: list[str], live: bool) -> dict[tuple[str, str, str], list[Json]]:
    """The marks for each task, agent and condition."""
    found: dict[tuple[str, str, str], list[Json]] = {}
    sql = f"SELECT {', '.join(_COLUMNS)} FROM runs INDEXED BY runs_by_episode WHERE episode = ? AND task BETWEEN ? AND ? ORDER BY attempt, seq"
    for row in site().store.index.rows(sql, episode["episode"], min(tasks), max(tasks)) if tasks else ():
        run = dict(zip(_COLUMNS, row, strict=True))
        finished = "void" if run["voided"] else run["outcome"] if run["scored"] else "unscored"
        run["mark"] = finished if run["state"] == "graded" else "running" if live else "cut-off"
        found.setdefault((run["task"], run["agent"], run["condition"]), []).append(run)
    return found


@page("/episodes/<reference>", "episode.html")
def episode(reference: str) -> Page:
    store, current = site().store, number("page")
    found = find.episode(store, reference)
    plan, state, arms = document(found["plan_doc"]), status.of(store, found), arms_of(found)
    per_page = max(1, min(60, MAX_MARKS // (len(arms) * plan["attempts"])))
    tasks = plan["tasks"][(current - 1) * per_page : current * per_page]
    live = state["status"] == "running" and not site().static
    totals = rates.by_arm(store, found["episode"])
    context = {"state": state, "plan": plan, "arms": arms, "totals": totals, "tasks": tasks, "live": live}
    context |= {
        "cells": cells(found, tasks, live),
        "page": current,
        "more": current * per_page < len(plan["tasks"]),
    }
    published = (runs.published(store.objects, visible(run)) for run in runs.each(store, found["episode"]))
    return Page(
        lambda: state | {"arms": totals, "plan": plan, "runs": list(published)},
        context | strips(values(found, arms)),
    )


@page("/episodes/<reference>/order", "order.html")
def order(reference: str) -> Page:
    store, current = site().store, number("page")
    found = find.episode(store, reference)
    plan, first = document(found["plan_doc"]), (current - 1) * ORDER_PER_PAGE
    slots = [Slot(*slot) for slot in plan["order"][first : first + ORDER_PER_PAGE]]
    marks = cells(found, [slot.task for slot in slots], store.is_running(found["episode"]))
    rows = [
        (first + n, slot, [run for run in marks.get(slot[:3], ()) if run["attempt"] == slot.attempt])
        for n, slot in enumerate(slots, 1)
    ]
    context = {
        "episode": found,
        "plan": plan,
        "rows": rows,
        "arms": arms_of(found),
        "page": current,
        "more": first + len(slots) < len(plan["order"]),
    }
    return Page(lambda: {"seed": plan["seed"], "order": plan["order"]}, context)
