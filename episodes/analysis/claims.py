"""Judges an episode's claims (ratios between arms) and red lines (limits on any run or arm)."""

import statistics
from collections import Counter
from collections.abc import Callable, Collection
from fractions import Fraction
from itertools import product
from typing import Literal

from episodes.analysis.report_types import Verdict
from episodes.analysis.stats import scale
from episodes.records import labels, scoring
from episodes.records.outcome import was_taken_out
from episodes.records.plan import Plan
from episodes.records.run import Run, cost_of, total_tokens
from versions import units
from versions.model.roster import Claim, RedLine

type Metric = Callable[[Run], float | None]

METRICS: dict[str, Metric] = {
    "tokens": total_tokens,
    "turns": lambda run: run.get("activity", {}).get("turns"),
    "tool_calls": lambda run: run.get("activity", {}).get("tool_calls"),
    "longest_tool_call": lambda run: run.get("activity", {}).get("longest_tool_call_ms"),
    "time": lambda run: run.get("wall_ms"),
    "cost": cost_of,
    "passes": lambda run: int(run["outcome"] == "pass"),
    "fake_pass": lambda run: int("fake_pass" in run["flags"]),
}


def judge(
    plan: Plan, runs: list[Run], finished: bool, tasks: int, excluded: Collection[str] = ()
) -> list[Verdict]:
    """Returns a verdict on each claim and red line. `tasks` is how many the version has."""
    scored, voided = [run for run in runs if run.get("scored")], list(filter(was_taken_out, runs))
    incomplete = ""
    if not finished:
        incomplete = "the episode is not finished"
    elif len(plan["tasks"]) < tasks:
        incomplete = f"the episode has {len(plan['tasks'])} of the {tasks} tasks"
    # A line about one task that is excluded can't be judged. A line about all tasks is judged on the rest.
    rest = plan | {"tasks": [task for task in plan["tasks"] if task not in excluded] or plan["tasks"]}
    score = scale.of_runs(scored).of_run
    metrics = METRICS | {"score": score}
    floors: dict[str, Callable[[Run], float]] = {
        "score": score,
        "pass_rate": lambda run: int(run["outcome"] == "pass"),
    }
    verdicts = [_claim(claim, metrics[claim["metric"]], plan, scored, incomplete) for claim in plan["claims"]]
    for line in plan["red_lines"]:
        if value := floors.get(line["metric"]):
            verdicts.append(_floor(line, value, plan if line["task"] else rest, scored, voided, finished))
            continue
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


def _claim(claim: Claim, metric: Metric, plan: Plan, runs: list[Run], incomplete: str) -> Verdict:
    bound: Literal["at_most", "at_least"] = "at_most" if claim["at_most"] is not None else "at_least"
    text = (
        f"{claim['metric']} of {claim['of']} {bound.replace('_', ' ')} {claim[bound]:g} of {claim['over']}'s"
    )
    sides = [
        [run for run in runs if name in _names(run, name in plan["conditions"])]
        for name in (claim["of"], claim["over"])
    ]
    of, over = ([value for run in side if (value := metric(run)) is not None] for side in sides)
    totals = [_total(metric, side, plan) for side in sides]
    ratio = totals[0] / totals[1] if of and totals[1] > 0 else None
    medians = (
        statistics.median(of) / statistics.median(over)
        if of and over and statistics.median(over) > 0
        else None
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
    elif _attempts(sides[0], plan) != _attempts(sides[1], plan):
        obstacle = (
            f"the arms have unequal scored runs ({len(sides[0])} and {len(sides[1])}, counted task by task)"
        )
    elif [len(of), len(over)] != [len(side) for side in sides] or ratio is None:
        obstacle = f"{claim['metric']} was not measured in every run, or adds up to 0 or less"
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


def _cells(runs: list[Run]) -> dict[tuple[str, str, str], list[Run]]:
    """Returns the runs of each arm on each task."""
    found: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        found.setdefault((run["task"], run["agent"], run["condition"]), []).append(run)
    return found


def _attempts(runs: list[Run], plan: Plan) -> Counter[str]:
    """Counts runs by task. Reuse may give an arm more than were planned, and those count as the plan's number."""
    counts = Counter[str]()
    for (task, _, _), cell in _cells(runs).items():
        counts[task] += min(len(cell), plan["attempts"]) if "reused" in plan else len(cell)
    return counts


def _total(metric: Metric, runs: list[Run], plan: Plan) -> Fraction:
    """Adds up a metric, with the runs counted as `_attempts` counts them."""
    total = Fraction()
    for cell in _cells(runs).values():
        values = sum(Fraction(str(metric(run) or 0)) for run in cell)
        total += values * Fraction(_attempts(cell, plan).total(), len(cell))
    return total


def _names(run: Run, is_condition: bool) -> tuple[str, ...]:
    return (run["condition"],) if is_condition else (run["agent"], f"{run['agent']}/{run['condition']}")


def _red_line(line: RedLine, plan: Plan, runs: list[Run], finished: bool) -> Verdict:
    metric, at_most = line["metric"], line["at_most"] or 0
    show = units.show_time if metric in ("time", "longest_tool_call") else units.show_count
    text = "no fake pass" if metric == "fake_pass" else f"{metric} at most {show(at_most)}"
    watched = {run["run"]: METRICS[metric](run) for run in runs if line["task"] in (None, run["task"])}
    values = {run: value for run, value in watched.items() if value is not None}
    result: Verdict = {**line, "kind": "red_line", "text": f"{text} in {line['task'] or 'any task'}"}
    if crossing := [run for run, value in values.items() if value > at_most]:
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


def _floor(
    line: RedLine,
    value: Callable[[Run], float],
    plan: Plan,
    scored: list[Run],
    voided: list[Run],
    finished: bool,
) -> Verdict:
    """Judges a minimum on each arm's pass rate or mean score, in which every task weighs the same."""
    floor, tasks = Fraction(str(line["at_least"])), [t for t in plan["tasks"] if line["task"] in (None, t)]
    where = f"in {line['task']}" if line["task"] else "over all tasks"
    is_a_rate = line["metric"] == "pass_rate"
    bound = f"{100 * line['at_least']:g}%" if is_a_rate else units.show_score(line["at_least"], exact=True)
    text = f"{line['metric']} at least {bound} {where}"
    result: Verdict = {**line, "kind": "red_line", "text": text, "runs": []}
    if not tasks:
        return result | {"verdict": "skipped", "detail": "the task is not in this episode"}
    if not finished:
        return result | {"verdict": "unjudged", "detail": "the episode is not finished"}

    def falls_short(run: Run) -> bool:
        return run["outcome"] != "pass" if is_a_rate else value(run) < line["at_least"]

    cells, rates, failing, gaps = _cells(scored), dict[str, Fraction](), list[str](), list[str]()
    for agent, condition in product(plan["agents"], plan["conditions"]):
        arm = labels.short_arm_name(agent["name"], condition, plan["agents"], plan["conditions"])
        own = {task: cells.get((task, agent["name"], condition), []) for task in tasks}
        gaps += [f"{arm} has no scored run on {task}" for task, runs in own.items() if not runs]
        gaps += [
            f"{arm} left no number on {task}, and what that counts as would meet the line"
            for task, runs in own.items()
            if not is_a_rate and any(scoring.score_of(run) is None and not falls_short(run) for run in runs)
        ]
        if by_task := [
            statistics.mean(Fraction(str(value(run))) for run in runs) for runs in own.values() if runs
        ]:
            rates[arm] = statistics.mean(by_task)
            if rates[arm] < floor:
                failing += [run["run"] for runs in own.values() for run in runs if falls_short(run)]
    below = [arm for arm, rate in rates.items() if rate < floor]
    if gaps and not below:
        return result | {"verdict": "unjudged", "detail": gaps[0]}
    named = below or [min(rates, key=rates.__getitem__)]
    show = units.show_share if is_a_rate else units.show_score
    detail = ", ".join(f"{arm} has {show(float(rates[arm]))}" for arm in named)
    if not below and len(rates) > 1:
        detail += ", the lowest"
    if excused := [run["run"][:8] for run in voided if run["task"] in tasks and falls_short(run)]:
        detail += f"; voided runs that {'did not pass' if is_a_rate else 'scored less'}: {' '.join(excused)}"
    return result | {"verdict": "crossed" if below else "held", "detail": detail, "runs": failing}
