"""An episode's report, and each benchmark's claims."""

from collections.abc import Sequence

from flask import abort, request

from episodes.analysis import gate, layout
from episodes.analysis.figures import Findings, Verdict
from episodes.records import labels
from episodes.store import catalog, find, runs
from viewer import plots
from viewer.site import Page, page, site


def _shown(report: Findings, verdicts: Sequence[Verdict] = ()) -> dict[str, object]:
    return {
        "warnings": report["warnings"],
        "tables": layout.tables(report, verdicts),
        "ratios": plots.ratios(report["comparisons"]),
    }


@page("/episodes/<reference>/report", "report.html")
def episode_report(reference: str) -> Page:
    from episodes.analysis import report  # scipy takes a second to import

    made = report.of(site().store, find.episode(site().store, reference))
    return Page(lambda: made, {"report": made, "shown": _shown(made, made["verdicts"])})


def of_two_arms(baseline: tuple[str, str], other: tuple[str, str]) -> dict[str, object]:
    """Compares two arms for the page. Each arm is given as its episode and its name."""
    from episodes.analysis import report

    arms = {
        f"{arm} · {episode[:6]}": [run for run in runs.each(site().store, episode) if labels.arm(run) == arm]
        for episode, arm in (baseline, other)
    }
    apart = "These arms ran in different episodes, so the host or provider may have changed between them."
    names = list(arms)
    return _shown(report.between(arms, [(names[0], names[-1])], [apart] if baseline[0] != other[0] else []))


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
