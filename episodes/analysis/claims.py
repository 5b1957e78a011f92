"""Judges the claims and red lines that a plan saved before its first attempt. Pure."""

import statistics
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

from episodes.analysis.figures import Verdict
from episodes.records.plan import Plan
from episodes.records.run import Run, cost_of, total_tokens
from versions import units
from versions.roster import Claim, RedLine

METRICS: dict[str, Callable[[Run], float | None]] = {
    "tokens": total_tokens,
    "turns": lambda run: run.get("activity", {}).get("turns"),
    "tool_calls": lambda run: run.get("activity", {}).get("tool_calls"),
    "longest_tool_call": lambda run: run.get("activity", {}).get("longest_tool_call_ms"),
    "time": lambda run: run.get("wall_ms"),
    "cost": cost_of,
    "passes": lambda run: int(run["outcome"] == "pass"),
    "fake_pass": lambda run: int("fake_pass" in run["flags"]),
}


def judge(plan: Plan, runs: list[Run], finished: bool, tasks: int) -> list[Verdict]:
    """Returns a verdict on each claim and red line. `tasks` is how many the version has."""
    scored, voided = [run for run in runs if run.get("scored")], [run for run in runs if run["voided"]]
    incomplete = ""
    if not finished:
        incomplete = "the episode is not finished"
    elif len(plan["tasks"]) < tasks:
        incomplete = f"the episode has {len(plan['tasks'])} of the {tasks} tasks"
    verdicts = [_claim(claim, plan, scored, incomplete) for claim in plan["claims"]]
    for line in plan["red_lines"]:
        verdicts.append(_red_line(line, plan, scored, finished))
        if crossing := _red_line(line, plan, voided, finished)["runs"]:
            verdicts[-1]["detail"] += f"; voided runs crossed it: {' '.join(run[:8] for run in crossing)}"
    cut = sum("usage_unknown" in run["flags"] for run in scored)
    redone = sum(bool(run.get("redone")) for run in runs)
    for verdict in verdicts:
        if redone:
            verdict["detail"] += f"; {units.plural(redone, 'voided run')} had a new attempt"
        if cut and verdict["metric"] in ("tokens", "cost"):
            verdict["detail"] += f"; usage is a lower bound in {units.plural(cut, 'run')}"
    return verdicts


def _claim(claim: Claim, plan: Plan, runs: list[Run], incomplete: str) -> Verdict:
    bound: Literal["at_most", "at_least"] = "at_most" if claim["at_most"] is not None else "at_least"
    text = (
        f"{claim['metric']} of {claim['of']} {bound.replace('_', ' ')} {claim[bound]:g} of {claim['over']}'s"
    )
    sides = [
        [run for run in runs if name in _names(run, name in plan["conditions"])]
        for name in (claim["of"], claim["over"])
    ]
    of, over = (
        [value for run in side if (value := METRICS[claim["metric"]](run)) is not None] for side in sides
    )
    ratio = Fraction(str(sum(of))) / Fraction(str(sum(over))) if of and sum(over) else None
    medians = (
        statistics.median(of) / statistics.median(over) if of and over and statistics.median(over) else None
    )
    result: Verdict = {
        **claim,
        "kind": "claim",
        "text": text,
        "ratio": None if ratio is None else float(ratio),
        "median_ratio": medians,
        "runs": [],
    }
    if incomplete:
        obstacle = incomplete
    elif Counter(run["task"] for run in sides[0]) != Counter(run["task"] for run in sides[1]):
        obstacle = (
            f"the arms have unequal scored runs ({len(sides[0])} and {len(sides[1])}, counted task by task)"
        )
    elif [len(of), len(over)] != [len(side) for side in sides] or ratio is None:
        obstacle = f"{claim['metric']} was not measured in every run, or adds up to 0"
    else:
        limit = Fraction(str(claim[bound]))
        held = ratio <= limit if bound == "at_most" else ratio >= limit
        detail = f"ratio of totals {float(ratio):.3f}" + (
            "" if medians is None else f", of medians {medians:.3f}"
        )
        if len(of) < 5:
            detail += f"; only {len(of)} runs an arm"
        return result | {
            "verdict": "held" if held else "missed",
            "detail": detail,
            "runs": [] if held else [run["run"] for run in sides[0]],
        }
    return result | {"verdict": "unjudged", "detail": obstacle}


def _names(run: Run, is_condition: bool) -> tuple[str, ...]:
    return (run["condition"],) if is_condition else (run["agent"], f"{run['agent']}/{run['condition']}")


def _red_line(line: RedLine, plan: Plan, runs: list[Run], finished: bool) -> Verdict:
    metric = line["metric"]
    show = units.show_time if metric in ("time", "longest_tool_call") else units.show_count
    text = "no fake pass" if metric == "fake_pass" else f"{metric} at most {show(line['at_most'])}"
    watched = {run["run"]: METRICS[metric](run) for run in runs if line["task"] in (None, run["task"])}
    values = {run: value for run, value in watched.items() if value is not None}
    result: Verdict = {**line, "kind": "red_line", "text": f"{text} in {line['task'] or 'any task'}"}
    if crossing := [run for run, value in values.items() if value > line["at_most"]]:
        worst = "" if metric == "fake_pass" else f", the worst with {show(max(values.values()))}"
        return result | {
            "verdict": "crossed",
            "detail": f"{len(crossing)} of {len(values)} runs{worst}",
            "runs": crossing,
        }
    if line["task"] is not None and line["task"] not in plan["tasks"]:
        return result | {"verdict": "skipped", "detail": "the task is not in this episode", "runs": []}
    if not finished or not values:
        return result | {
            "verdict": "unjudged",
            "detail": f"{metric} was measured in no run" if finished else "the episode is not finished",
            "runs": [],
        }
    return result | {"verdict": "held", "detail": f"in all {len(values)} runs that measured it", "runs": []}
