"""Two runs, or two arms, side by side. A side is a run's id, or `EPISODE:ARM`."""

from itertools import islice

from flask import request

from episodes.analysis import rates
from episodes.store import find, status
from episodes.transcript import read
from versions import diff
from versions.errors import InputError, NotFound
from versions.objects import Json
from viewer.pages import episode, reports, run, versions
from viewer.site import Page, page, site


def _side(reference: str) -> Json:
    store = site().store
    if ":" not in reference:
        shown = run.found(reference)
        events = (
            pair for pair in enumerate(read.of(store.objects, shown).events(), 1) if pair[1].kind != "context"
        )
        return run.facts(shown) | {"version": shown["version"], "events": list(islice(events, 60))}
    prefix, _, name = reference.partition(":")
    found = find.episode(store, prefix)
    if not (arm := {pair: label for pair, label in episode.arms_of(found).items() if label == name}):
        raise NotFound(f"episode {found['episode']} has no arm `{name}`")
    totals = next((t for t in rates.by_arm(store, found["episode"]) if t["arm"] == name), None)
    tasks = episode.document(found["plan_doc"])["tasks"][:200]
    marks = episode.cells(found, tasks, live=False)
    cells = {task: marks.get((task, *next(iter(arm))), []) for task in tasks}
    return {
        "version": found["version"],
        "episode": found["episode"],
        "arm": name,
        "totals": totals,
        "cells": cells,
        "values": episode.values(found, arm),
    }


@page("/compare", "compare.html")
def compare() -> Page:
    store, asked = site().store, [request.args.get(name, "").strip() for name in "ab"]
    recent = [find.episode(store, state["episode"]) for state in status.newest(store, 10)]
    context: Json = {
        "asked": asked,
        "choices": [f"{e['episode']}:{arm}" for e in recent for arm in episode.arms_of(e).values()],
    }
    if not all(asked):
        return Page(lambda: {"arms": context["choices"]}, context)
    a, b = sides = [_side(reference) for reference in asked]
    if a["version"] != b["version"]:
        context |= versions.differences(a["version"], b["version"]) | {
            "refused": [find.version(store, side["version"]) for side in sides]
        }
        return Page(lambda: {"comparable": False, "differences": [d for d, _ in context["patches"]]}, context)
    if ("arm" in a) != ("arm" in b):
        raise InputError("compare a run with a run, or an arm with an arm")
    if "arm" in a:
        context |= episode.strips(
            {f"{side['arm']} · {side['episode'][:6]}": side["values"][side["arm"]] for side in sides}
        )
        context["comparison"] = reports.of_two_arms(a, b)
    elif all(trees := [side["run"].get("workspace_tree") for side in sides]):
        context["patches"] = [
            (d, diff.patch(store.objects, d))
            for d in islice(diff.of_trees(store.objects, trees[0], trees[1]), 25)
        ]
    return Page(
        lambda: {
            "comparable": True,
            **{n: s.get("doc") or s["totals"] for n, s in zip("ab", sides, strict=True)},
        },
        context | {"sides": sides},
    )
