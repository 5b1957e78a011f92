"""Prints an episode's results when it ends: by task, and then by arm."""

from statistics import fmean

from episodes.analysis import treatments
from episodes.analysis.stats import rates, scale
from episodes.analysis.tables import treatment_tables
from episodes.records import labels, outcome
from episodes.records.run import Run
from episodes.store import Store, runs
from runner import terminal
from versions.units import show_score, show_share

_MAX_TASK_ROWS = 40


def show(store: Store, episode: str) -> int:
    """Returns how many runs there are."""
    totals, measured = rates.by_arm(store, episode), scale.of_scores(runs.scores(store, episode))
    terminal.out()
    _by_task(store, episode, [arm["arm"] for arm in totals], measured)
    any_voided = any(arm["voided"] for arm in totals)
    columns = (
        *(["mean score"] if measured.has_scores else []),
        *("pass rate", *outcome.OUTCOMES, "unscored"),
        *(["voided"] if any_voided else []),
    )
    rows = [
        (
            arm["arm"],
            *([show_score(arm["mean_score"])] if measured.has_scores else []),
            show_share(arm["rate"]),
            *arm["outcomes"].values(),
            arm["unscored"],
            *([arm["voided"]] if any_voided else []),
        )
        for arm in totals
    ]
    terminal.table(("arm", *columns), rows, numbers=columns)
    terminal.out()
    _treatments(store, episode)
    return sum(arm["scored"] + arm["unscored"] + arm["voided"] for arm in totals)


def _treatments(store: Store, episode: str) -> None:
    arms: dict[str, list[Run]] = {}
    for run in (run for run in runs.counted_in(store, episode) if "used_doc" in run):
        arms.setdefault(labels.arm(run), []).append(run)
    if used := treatments.by_arm(store.objects, dict(sorted(arms.items()))):
        table = treatment_tables.use(used)
        terminal.table(table.header, table.rows)
        terminal.out("".join(f"{sentence}\n" for sentence in treatments.never_used(used)))


def _by_task(store: Store, episode: str, arms: list[str], measured: scale.Scale) -> None:
    def cell(values: list[float]) -> str:
        if measured.has_scores:
            return show_score(fmean(values) if values else None)
        return f"{values.count(1)}/{len(values)}"

    by_task: dict[str, dict[str, list[float]]] = {}
    for run in runs.counted_in(store, episode):
        if run["scored"]:
            by_task.setdefault(run["task"], {}).setdefault(labels.arm(run), []).append(measured.of_run(run))
    if 1 < len(by_task) <= _MAX_TASK_ROWS:
        rows = [[task, *(cell(own.get(arm, [])) for arm in arms)] for task, own in sorted(by_task.items())]
        terminal.table(("scores" if measured.has_scores else "passes", *arms), rows, numbers=arms)
        terminal.out()
