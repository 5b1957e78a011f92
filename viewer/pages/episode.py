"""An episode's pages: scores, pass rates, plots, the grid of attempts, failures and the planned order."""

from flask import Response, request

from episodes.analysis import earlier, excluded_tasks, report_warnings
from episodes.analysis.stats import rates, scale
from episodes.records import labels
from episodes.records.kinds import Episode
from episodes.records.plan import Slot, compared
from episodes.store import find, runs, status
from episodes.store.runs import Effort
from episodes.views import published
from episodes.views.failures import groups
from viewer.components import grid, plots
from viewer.page_context import Page, page, plan_of, query_number, site, visible
from viewer.pages import reports

ORDER_PER_PAGE = 200
GROUPS_PER_PAGE, RUNS_PER_GROUP = 50, 200
LARGEST_GROUPS, NEWEST_FAILURES = 10, 500  # on the episode's page, which must stay quick however large it is


def arms_of(episode: Episode) -> dict[tuple[str, str], str]:
    plan = plan_of(episode)
    pairs = [
        (agent["name"], condition)
        for agent in sorted(plan["agents"], key=lambda a: a["name"])
        for condition in plan["conditions"]
    ]
    return {(a, c): labels.arm_name(a, c, episode["purpose"] == "by_hand") for a, c in pairs}


def efforts(episode: Episode, arms: dict[tuple[str, str], str]) -> dict[str, list[Effort]]:
    """Returns the time and tokens of each scored run, by arm."""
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


def spread(arms: dict[str, tuple[Episode, tuple[str, str]]], measured: scale.Scale) -> plots.Strips | None:
    """Returns the plot of every run's score, if scores lead. `arms` is by name."""
    if not measured.has_scores:
        return None
    scores = {
        name: runs.scores(site().store, name) for name in {found["episode"] for found, _ in arms.values()}
    }
    return plots.strips(
        {
            name: [
                (measured.counted(run.task, run.score), run.passed)
                for run in scores[found["episode"]]
                if run[:2] == arm
            ]
            for name, (found, arm) in arms.items()
        }
    )


@page("/episodes/<reference>", "episode.html")
def episode(reference: str) -> Page | Response:
    store = site().store
    found = find.episode(store, reference)
    plan, state, arms = plan_of(found), status.episode_status(store, found), arms_of(found)
    progress = f"{state['status']} {state['filled']}"
    if (
        request.headers.get("Seen-Progress") == progress
    ):  # a halted episode's page asks whether it was resumed
        return Response(status=204)
    totals, warnings, is_poolable = rates.by_arm(store, found["episode"]), [], True
    if "reused" in plan or "passed_over" in plan:
        warnings = report_warnings.of_reuse(store, found)
        try:
            report_warnings.refuse_unless_graded_alike(store, [found])
        except report_warnings.NotComparable as error:
            totals, is_poolable = [], False
            warnings.insert(0, f"There are no pass rates: {error.message}. To mend that, {error.fix}.")
    is_live = state["status"] in ("running", "queued") and not site().static
    planned = 0 if state["status"] == "finished" else plan["attempts"]
    attempts = grid.build_grid([(found, arm) for arm in arms], plan["tasks"], planned)
    context: dict[str, object] = {
        "state": state,
        "plan": plan,
        "arms": arms,
        "totals": totals,
        "pairs": [
            (arms[a], arms[b]) for a, b in compared([a["name"] for a in plan["agents"]], plan["conditions"])
        ],
        "grid": attempts,
        "here": grid.link_builder(f"/episodes/{found['episode']}", attempts),
        "live": is_live,
        "halted_at": progress if state["status"] in ("abandoned", "stopped") and not site().static else None,
        "warnings": warnings,
        "is_poolable": is_poolable,
        "excluded": [
            (each, excluded_tasks.evidence(store.objects, each) if reports.sees_findings() else "")
            for each in found["excluded"].values()
        ],
        "earlier": [] if site().static or is_live else earlier.candidates(store, found),
        "failures": groups.failures(store, found["episode"], site().audience, NEWEST_FAILURES),
        "most_causes": LARGEST_GROUPS,
        "has_scores": attempts.scale.has_scores,
        "spread": spread({name: (found, arm) for arm, name in arms.items()}, attempts.scale),
        # A viewer fetches the verdict when the rest is shown. An export can't.
        "verdict": reports.report_without_intervals(found)
        if site().static and is_poolable and not request.args
        else None,
    }
    finished = (
        published.summary(store.objects, visible(run)) for run in runs.counted_in(store, found["episode"])
    )
    return Page(
        lambda: {**state, "arms": totals, "warnings": warnings, "plan": plan, "runs": list(finished)},
        context | strips(efforts(found, arms)),
    )


@page("/episodes/<reference>/failures", "failures.html")
def failures(reference: str) -> Page:
    store, current = site().store, query_number("page")
    found = groups.failures(store, find.episode(store, reference)["episode"], site().audience)
    end = current * GROUPS_PER_PAGE
    context: dict[str, object] = {
        "found": found,
        "groups": found["groups"][end - GROUPS_PER_PAGE : end],
        "most_runs": RUNS_PER_GROUP,
        "page": current,
        "more": end < len(found["groups"]),
    }
    return Page(lambda: found, context)


@page("/episodes/<reference>/order", "order.html")
def order(reference: str) -> Page:
    store, current = site().store, query_number("page")
    found = find.episode(store, reference)
    plan, first = plan_of(found), (current - 1) * ORDER_PER_PAGE
    slots = [Slot(*slot) for slot in plan["order"][first : first + ORDER_PER_PAGE]]
    marks = grid.marks(found)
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
