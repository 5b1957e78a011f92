"""Prints the output of `runner episode --dry-run`: the planned attempts, and their likely time and cost."""

from episodes.analysis.stats.power import Detectable
from episodes.running.dry_run import Forecast
from episodes.running.planning.estimate import Estimate
from runner import terminal
from versions.units import plural, show_cost, show_share, show_time


def show(forecast: Forecast) -> None:
    estimates = forecast["estimates"]
    if not estimates:
        reused = f" It has {plural(len(forecast['reused']), 'reused run')}." if forecast["reused"] else ""
        terminal.out(f"The episode has no attempt left to make.{reused}")
        return
    rows = [
        (e["task"], e["arm"], e["attempts"], show_time(e["time_ms"]), show_cost(e["cost_usd"]), _basis(e))
        for e in estimates
    ]
    terminal.table(
        ("task", "arm", "attempts", "time", "cost", "rests on"), rows, ("attempts", "time", "cost")
    )
    terminal.out()
    totals = [
        ("version", forecast["version"]),
        ("attempts", f"{forecast['attempts']:,}, {forecast['jobs']} at a time"),
        *([("reused", plural(len(forecast["reused"]), "earlier run"))] if forecast["reused"] else []),
        ("time", _time(forecast)),
        ("cost", _cost(forecast)),
        ("can detect", _detectable(forecast["detectable"])),
    ]
    terminal.table((), totals)
    terminal.out("\nNothing was run.")
    if any(e["basis"] is None and e["cost_usd"] is None for e in estimates):
        terminal.out(
            "An episode with --attempts 1 gives the estimate something to rest on; --max-cost caps it."
        )


def _basis(estimate: Estimate) -> str:
    if estimate["basis"] is None:
        return "no earlier run" + ("" if estimate["cost_usd"] is None else "; it uses no model")
    where = "with the same input" if estimate["basis"] == "same_input" else "of another version or condition"
    unpriced = ", of unknown cost" if estimate["cost_usd"] is None else ""
    return f"{plural(estimate['earlier_runs'], 'run')} {where}{unpriced}"


def _time(forecast: Forecast) -> str:
    if forecast["estimated_time_ms"] is not None:
        return f"about {show_time(forecast['estimated_time_ms'])}"
    unknown = sum(e["attempts"] for e in forecast["estimates"] if e["time_ms"] is None)
    return f"unknown for {plural(unknown, 'attempt')}"


def _cost(forecast: Forecast) -> str:
    if (total := forecast["estimated_cost_usd"]) is not None:
        return f"about {show_cost(total)}" if total else "nothing"
    unknown = sum(e["attempts"] for e in forecast["estimates"] if e["cost_usd"] is None)
    known = sum(e["cost_usd"] or 0 for e in forecast["estimates"])
    return f"unknown for {plural(unknown, 'attempt')}" + (
        f"; about {show_cost(known)} for the rest" if known else ""
    )


def _detectable(found: Detectable) -> str:
    if found["difference"] is None or found["even_difference"] is None:
        return f"no difference over tasks: too few tasks to tell, as it takes {found['tasks_needed']}"
    points, even = round(100 * found["difference"]), round(100 * found["even_difference"])
    spread = f", or of {even} if every task gains alike" if even < points else ""
    return f"a difference in pass rate of {points} points{spread}, with {show_share(found['power'])} power"
