"""An episode's report, and each benchmark's claims."""

from flask import abort, request

from episodes.analysis import earlier, gate
from episodes.analysis.report_types import Findings, Report
from episodes.analysis.tables import report_tables
from episodes.analysis.tables.table import Table
from episodes.exchange.publish import origins
from episodes.records.kinds import Episode
from episodes.store import catalog, find
from viewer.components import plots
from viewer.page_context import Page, page, site


def tables_and_plot(report: Findings, tables: list[Table]) -> dict[str, object]:
    return {"tables": tables, "ratios": plots.ratios(report["comparisons"])}


def sees_findings() -> bool:
    """Says whether the reader may see what the checks said of a broken or flaky task's solution."""
    return site().audience.sees(origins.OF_A_FINDING)


def report_without_intervals(episode: Episode) -> Report:
    from episodes.analysis import report  # scipy takes a second to import

    return report.build_report(site().store, episode, intervals=False, with_tests=sees_findings())


@page("/episodes/<reference>/verdict", "verdict.html")
def verdict(reference: str) -> Page:
    made = report_without_intervals(find.episode(site().store, reference))
    overall = [row for row in made["comparisons"] if row["task"] is None]
    return Page(
        lambda: {
            "comparisons": overall,
            "verdicts": made["verdicts"],
            "warnings": made["warnings"],
            "treatments": made["treatments"],
            "never_used": made["never_used"],
        },
        {"report": made},
    )


@page("/episodes/<reference>/report", "report.html")
def episode_report(reference: str) -> Page:
    from episodes.analysis import against, report  # scipy takes a second to import

    store = site().store
    episode = find.episode(store, reference)
    if before := request.args.get("against", "").strip():
        made = against.compare_episodes(store, episode, find.episode(store, before), site().audience)
    else:
        made = report.build_report(store, episode, with_tests=sees_findings())
    shown = tables_and_plot(made, report_tables.of_report(made))
    return Page(
        lambda: made,
        {"report": made, "shown": shown, "earlier": earlier.candidates(store, episode) if before else []},
    )


@page("/claims", "claims.html")
def claims() -> Page:
    store = site().store
    names = catalog.benchmarks(store)
    chosen = request.args.get("benchmark") or next(iter(names), None)
    if chosen and chosen not in names:
        abort(404, "There is no such benchmark.")
    data: dict[str, object] = {
        "benchmarks": names,
        "benchmark": chosen,
        "versions": gate.history(store, chosen) if chosen else [],
    }
    return Page(lambda: data, data)
