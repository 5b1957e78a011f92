"""Formats a report as the tables of text that the terminal, Markdown and the viewer all show."""

from collections.abc import Iterator, Sequence

from episodes.analysis.report_types import (
    Against,
    Comparison,
    Findings,
    Flip,
    Report,
    ReportedArm,
    TagRate,
    Totals,
    Verdict,
)
from episodes.analysis.stats.multiple_testing import DIRECTIONS
from episodes.analysis.tables import figures, treatment_tables
from episodes.analysis.tables.table import Runs, Table
from versions import units
from versions.files.objects import Json
from versions.units import show_score, show_share

_OF_SCORES = ("mean_score", "score_interval", "original_mean_score")


def _shown(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _p(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 0.0001 else _shown(value, ".4f")


def _span(bounds: list[float] | None, form: str) -> str:
    return f" ({bounds[0]:{form}} to {bounds[1]:{form}})" if bounds else ""


def tables(report: Findings, judged: Sequence[Verdict] = (), tags: Sequence[TagRate] = ()) -> list[Table]:
    found = [
        _scores(report),
        _arms(report["arms"]),
        treatment_tables.use(report["treatments"]),
        _by_tag(tags, report["has_scores"]),
        ratings(report["arms"]),
        _medians(report["arms"]),
        *_comparisons(report),
        verdicts(judged),
    ]
    return [table for table in found if table.rows]


def of_report(report: Report) -> list[Table]:
    if "against" not in report:
        return tables(report, report["verdicts"], report.get("tags", ()))
    changes, *rest = since(report["against"])
    overall = next(_comparisons(report))
    judged = verdicts(report["verdicts"])._replace(title="Verdict")
    found = [
        changes,
        judged,
        *rest,
        overall,
        _scores(report),
        _arms(report["arms"]),
        treatment_tables.use(report["treatments"]),
        ratings(report["arms"]),
        _medians(report["arms"]),
    ]
    return [table for table in found if table.rows]


def since(against: Against) -> list[Table]:
    """Returns what changed in the arms, and then the tasks that were lost, gained and left out, if any."""
    changes = [[c["arm"], c["path"], c["detail"] or c["change"]] for c in against["changes"]]
    found = [
        Table(
            f"What changed in the agent since episode {against['episode'][:8]} of {against['label']}",
            ["arm", "what", "how"],
            changes or [["every arm", "nothing", "–"]],
        ),
        _flips("lost", against["flipped"]),
        _flips("gained", against["flipped"][::-1]),
        Table("Tasks left out", ["task", "why"], [[t["task"], t["reason"]] for t in against["left_out"]]),
    ]
    return [table for table in found if table.rows]


def _flips(change: str, flips: list[Flip]) -> Table:
    rows = [
        [
            f["task"],
            f["arm"],
            show_score(f["baseline_score"])
            if "score" in f
            else f"{f['baseline_passes']}/{len(f['baseline_runs'])}",
            show_score(f["score"]) if "score" in f else f"{f['passes']}/{len(f['runs'])}",
            Runs(f["baseline_runs"]),
            Runs(f["runs"]),
            f["finding"] if f["conclusion"] in DIRECTIONS else "–",
        ]
        for f in flips
        if f["change"] == change
    ]
    header = [f"task {change}", "arm", "before", "now", "runs before", "runs now", "on this task alone"]
    return Table(f"Tasks {change}", header, rows)


def _scores(report: Findings) -> Table:
    rows = [
        [
            a["arm"],
            figures.with_span(a["mean_score"], a["score_interval"], has_scores=True),
            str(a["scored"]),
            show_score(a["original_mean_score"]),
        ]
        for a in report["arms"]
        if report["has_scores"]
    ]
    return Table("Scores", ["arm", "mean over tasks (95%)", "runs", "uncorrected"], rows)


def _arms(arms: list[ReportedArm]) -> Table:
    k = str(min((max(map(int, arm["pass_at_k"])) for arm in arms if arm["pass_at_k"]), default=1))
    k = k if all(k in arm["pass_at_k"] for arm in arms if arm["pass_at_k"]) else "10"
    rows = [
        [
            a["arm"],
            f"{a['passes']}/{a['scored']}",
            figures.with_span(a["rate"], a["interval"], has_scores=False),
            *([show_share(a["with_timeouts"]["rate"])] if "with_timeouts" in a else []),
            show_share(a["pass_at_k"].get(k)),
            show_share(a["pass_hat_k"].get(k)),
            str(a["unscored"]),
            str(a["voided"]),
            f"{a['original']['passes']}/{a['original']['scored']}",
        ]
        for a in arms
    ]
    late = ["with time-outs graded"] if any("with_timeouts" in arm for arm in arms) else []
    return Table(
        "Completion",
        ["arm", "passed", "rate (95%)", *late, f"pass@{k}", f"pass^{k}", "unscored", "voided", "uncorrected"],
        rows,
    )


def _by_tag(tags: Sequence[TagRate], has_scores: bool) -> Table:
    rows = [
        [t["tag"], t["arm"], str(t["tasks"]), f"{t['passes']}/{t['scored']}"]
        + [figures.with_span(t["mean_score"], t["score_interval"], has_scores)]
        for t in tags
    ]
    figure = f"{'mean score' if has_scores else 'pass rate'} (95%, by task)"
    return Table("By tag", ["tag", "arm", "tasks", "passed", figure], rows)


def ratings(arms: Sequence[Totals]) -> Table:
    rows = [
        [
            arm["arm"],
            f"{given['mean']:.1f}{_span(given['interval'], '.1f')}",
            f"{given['runs']}/{arm['scored']}",
            str(given["ratings"]),
        ]
        for arm in arms
        if (given := arm["rating"])
    ]
    return Table("Blind ratings, from 1 to 5", ["arm", "mean (95%)", "runs rated", "ratings"], rows)


def _medians(arms: list[ReportedArm]) -> Table:
    rows = [
        [
            a["arm"],
            units.show_time((m := a["medians"])["time"]),
            units.show_count(m["tokens"]),
            units.show_cost(m["cost"]),
        ]
        + [
            _shown(m["turns"], "g"),
            _shown(m["tool_calls"], "g"),
            _shown(m["before_after_ratio"], ".2f"),
            show_share(m["backtrack_rate"]),
            _shown(m["entropy"], ".1f"),
        ]
        for a in arms
    ]
    return Table(
        "Medians",
        [
            "arm",
            "time",
            "tokens",
            "cost",
            "turns",
            "tool calls",
            "before/after edit",
            "backtracks",
            "entropy",
        ],
        rows,
    )


def _on_one_task(row: Comparison) -> list[str]:
    if "arm_score" in row:
        return [show_score(row["baseline_score"]), show_score(row["arm_score"]), _p(row["score_p"])]
    return [
        f"{row['baseline_passes']}/{row['baseline_runs']}",
        f"{row['arm_passes']}/{row['arm_runs']}",
        _p(row["fisher_p"]),
    ]


def _comparisons(report: Findings) -> Iterator[Table]:
    rows = report["comparisons"]
    what, test = ("score", "score p") if report["has_scores"] else ("pass rate", "Fisher p")

    def ratio(row: Comparison) -> str:
        return _shown(row["token_ratio"], ".3f") + _span(row["token_ratio_ci"], ".3f")

    overall = [
        [
            r["arm"],
            r["baseline"],
            figures.difference(r) + figures.difference_span(r),
            _p(r["paired_p"]),
        ]
        + [ratio(r), _p(r["paired_tokens_p"]), r["finding"]]
        for r in rows
        if r["task"] is None
    ]
    yield Table(
        "Over all tasks",
        ["arm", "baseline", f"{what} (95%)", "paired p", "token ratio (95%)", "tokens p", "after Holm"],
        overall,
    )
    for baseline, arm in dict.fromkeys((row["baseline"], row["arm"]) for row in rows):
        cells = [
            [r["task"], *_on_one_task(r), ratio(r)]
            + [_p(r["mann_whitney_p"]), show_share(r["variance_reduction"]), r["finding"]]
            for r in rows
            if (r["baseline"], r["arm"]) == (baseline, arm) and r["task"] is not None
        ]
        header = [
            "task",
            baseline,
            arm,
            test,
            "token ratio (95%)",
            "Mann-Whitney p",
            "variance cut",
            "after Holm",
        ]
        yield Table(f"{arm} against {baseline}, by task", header, cells)


def verdicts(found: Sequence[Verdict]) -> Table:
    rows = [[v["verdict"], v["text"], v["detail"], Runs(v["runs"])] for v in found]
    return Table("Claims and red lines", ["verdict", "claim or red line", "detail", "runs"], rows)


def csv_rows(report: Report) -> list[list[object]]:
    """Returns one table: a row for each arm, then one for each comparison, tag and treatment."""
    flat: list[Json] = [{"row": "arm", **arm, **arm["medians"]} for arm in report["arms"]]
    flat += [{"row": "comparison", **row} for row in report["comparisons"]]
    flat += [{"row": "tag", **row} for row in report.get("tags", ())]
    flat += [
        {"row": "treatment", "arm": arm["arm"], **row} for arm in report["treatments"] for row in arm["each"]
    ]
    intervals = ["interval", "token_ratio_ci", "rate_difference_ci", "task_interval", "rating_interval"]
    if report["has_scores"]:
        intervals += ["score_interval", "score_difference_ci"]
    else:
        flat = [{key: value for key, value in row.items() if key not in _OF_SCORES} for row in flat]
    for row in flat:
        given = row.pop("rating", None) or dict.fromkeys(("mean", "runs", "ratings"))
        row |= {f"rating_{key}": value for key, value in given.items()}
        for key in intervals:
            row |= dict(zip((f"{key}_low", f"{key}_high"), row.pop(key, None) or (None, None), strict=True))
        row |= {
            f"{key.removesuffix('k')}{k}": value
            for key in ("pass_at_k", "pass_hat_k")
            for k, value in row.get(key, {}).items()
        }
        row["differs"] = " ".join(row.get("differs", ()))
    keys = (key for row in flat for key, value in row.items() if not isinstance(value, dict))
    header = dict.fromkeys(["row", "task", "baseline", *keys])
    return [list(header), *([row.get(key) for key in header] for row in flat)]
