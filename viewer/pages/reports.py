"""An episode's report, and each benchmark's claims."""

from flask import abort, request

from episodes.analysis import gate, layout
from episodes.store import find, runs
from versions.objects import Json
from viewer import plots
from viewer.site import Page, page, site


def _shown(report: Json) -> Json:
    return {
        "warnings": report["warnings"],
        "tables": layout.tables(report),
        "ratios": plots.ratios(report["comparisons"]),
    }


@page("/episodes/<reference>/report", "report.html")
def episode_report(reference: str) -> Page:
    from episodes.analysis import report  # scipy takes a second to import

    made = report.of(site().store, find.episode(site().store, reference))
    return Page(lambda: made, {"report": made, "shown": _shown(made)})


def of_two_arms(baseline: Json, other: Json) -> Json:
    from episodes.analysis import report

    arms = {
        f"{side['arm']} · {side['episode'][:6]}": [
            run for run in runs.each(site().store, side["episode"]) if runs.arm(run) == side["arm"]
        ]
        for side in (baseline, other)
    }
    apart = ["These arms ran in different episodes, so the host or provider may have changed between them."]
    names = list(arms)
    return _shown(
        report.between(arms, [(names[0], names[-1])], apart * (baseline["episode"] != other["episode"]))
    )


@page("/claims", "claims.html")
def claims() -> Page:
    store = site().store
    names = [
        name for (name,) in store.index.rows("SELECT name FROM versions GROUP BY name ORDER BY max(seq) DESC")
    ]
    chosen = request.args.get("benchmark") or next(iter(names), None)
    if chosen and chosen not in names:
        abort(404, "There is no such benchmark.")
    data = {
        "benchmarks": names,
        "benchmark": chosen,
        "versions": gate.history(store, chosen) if chosen else [],
    }
    return Page(lambda: data, data)
