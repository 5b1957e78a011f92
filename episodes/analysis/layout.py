"""A report as tables of text, which the terminal, Markdown and the viewer all show. Pure."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from episodes.analysis.figures import Comparison, Findings, Report, ReportedArm, Verdict
from versions import units
from versions.objects import Json

MARKED = re.compile(
    r"<!-- coldbench report (?P<id>[0-9a-f]+)(?: baseline=(?P<baseline>(?:[0-9a-f]{2})+))? -->(?P<body>.*?)(?:<!-- end of report -->|\Z)",
    re.DOTALL,
)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _shown(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _p(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 0.0001 else _shown(value, ".4f")


def _span(bounds: list[float] | None, form: str) -> str:
    return f" ({bounds[0]:{form}} to {bounds[1]:{form}})" if bounds else ""


def finding(row: Comparison) -> str:
    if not row["enough_runs"]:
        return "too few runs: no claim"
    if row.get("enough_tasks") is False:
        return "too few tasks: no claim"
    said = {
        "pass_rate": "passes more" if (row["rate_difference"] or 0) > 0 else "passes less",
        "tokens": "tokens differ",
    }
    return ", ".join(said[what] for what in row["differs"]) or "no difference shown"


def tables(report: Findings, judged: Sequence[Verdict] = ()) -> list[Table]:
    found = [
        _arms(report["arms"]),
        _medians(report["arms"]),
        *_comparisons(report["comparisons"]),
        verdicts(judged),
    ]
    return [table for table in found if table.rows]


def _arms(arms: list[ReportedArm]) -> Table:
    k = str(min((max(map(int, arm["pass_at_k"])) for arm in arms if arm["pass_at_k"]), default=1))
    k = k if all(k in arm["pass_at_k"] for arm in arms if arm["pass_at_k"]) else "10"
    rows = [
        [
            a["arm"],
            f"{a['passes']}/{a['scored']}",
            _shown(a["rate"], ".0%") + _span(a["interval"], ".0%"),
            *([_shown(a["with_timeouts"]["rate"], ".0%")] if "with_timeouts" in a else []),
            _shown(a["pass_at_k"].get(k), ".0%"),
            _shown(a["pass_hat_k"].get(k), ".0%"),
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
            _shown(m["backtrack_rate"], ".0%"),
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


def _comparisons(rows: list[Comparison]) -> Iterator[Table]:
    def ratio(row: Comparison) -> str:
        return _shown(row["token_ratio"], ".3f") + _span(row["token_ratio_ci"], ".3f")

    overall = [
        [
            r["arm"],
            r["baseline"],
            _shown(r["rate_difference"], "+.0%") + _span(r["rate_difference_ci"], "+.0%"),
            _p(r["paired_p"]),
        ]
        + [ratio(r), _p(r["paired_tokens_p"]), finding(r)]
        for r in rows
        if r["task"] is None
    ]
    yield Table(
        "Over all tasks",
        ["arm", "baseline", "pass rate (95%)", "paired p", "token ratio (95%)", "tokens p", "after Holm"],
        overall,
    )
    for baseline, arm in dict.fromkeys((row["baseline"], row["arm"]) for row in rows):
        cells = [
            [
                r["task"],
                f"{r['baseline_passes']}/{r['baseline_runs']}",
                f"{r['arm_passes']}/{r['arm_runs']}",
                _p(r["fisher_p"]),
                ratio(r),
            ]
            + [_p(r["mann_whitney_p"]), _shown(r["variance_reduction"], ".0%"), finding(r)]
            for r in rows
            if (r["baseline"], r["arm"]) == (baseline, arm) and r["task"] is not None
        ]
        header = [
            "task",
            baseline,
            arm,
            "Fisher p",
            "token ratio (95%)",
            "Mann-Whitney p",
            "variance cut",
            "after Holm",
        ]
        yield Table(f"{arm} against {baseline}, by task", header, cells)


def verdicts(found: Sequence[Verdict]) -> Table:
    rows = [
        [
            v["verdict"],
            v["text"],
            v["detail"],
            " ".join(run[:8] for run in v["runs"][:8]) + (" …" if len(v["runs"]) > 8 else ""),
        ]
        for v in found
    ]
    return Table("Claims and red lines", ["verdict", "claim or red line", "detail", "runs"], rows)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def markdown_table(table: Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return f"**{_escaped(table.title)}**\n\n" + "".join(
        f"| {' | '.join(map(_escaped, line))} |\n" for line in lines
    )


def markdown(report: Report) -> str:
    baseline = f" baseline={report['baseline'].encode().hex()}" if report["baseline"] else ""
    parts = [
        f"<!-- coldbench report {report['episode'] or report['version']}{baseline} -->\n",
        *map(markdown_table, tables(report, report["verdicts"])),
    ]
    return "\n".join(
        [*parts, *(f"{_escaped(warning)}\n" for warning in report["warnings"]), "<!-- end of report -->"]
    )


def _read_tables(text: str) -> list[list[tuple[str, ...]]]:
    """Rows of cells, whatever a formatter has done to the padding."""
    found = []
    for block in re.findall(r"(?:^[ \t]*\|.*(?:\n|\Z))+", text.replace("\r\n", "\n"), re.MULTILINE):
        rows = [
            tuple(cell.strip().replace("\\", "") for cell in re.split(r"(?<!\\)\|", line.strip())[1:-1])
            for line in block.splitlines()
        ]
        found.append(rows[:1] + rows[2:])
    return found


def stale(text: str, report: Report, marked: bool) -> list[str] | None:
    """Returns how a file's tables differ from the report's, or None if it has none of them."""
    current = {rows[0]: rows[1:] for rows in _read_tables(markdown(report))}
    theirs = [rows for rows in _read_tables(text) if marked or rows[0] in current]
    problems = []
    for header, *rows in theirs:
        problems += [f"the file has: {' | '.join(row)}" for row in rows if row not in current.get(header, ())]
        problems += [
            f"the store has: {' | '.join(row)}" for row in current.get(header, ()) if row not in rows
        ]
    return problems if theirs else None


def csv_rows(report: Report) -> list[list[object]]:
    """Returns one table: a row for each arm, then one for each comparison."""
    flat: list[Json] = [{"row": "arm", **arm, **arm["medians"]} for arm in report["arms"]]
    flat += [{"row": "comparison", **row} for row in report["comparisons"]]
    for row in flat:
        for key in ("interval", "token_ratio_ci", "rate_difference_ci"):
            row |= dict(zip((f"{key}_low", f"{key}_high"), row.pop(key, None) or (None, None), strict=True))
        row |= {
            f"{key.removesuffix('k')}{k}": value
            for key in ("pass_at_k", "pass_hat_k")
            for k, value in row.get(key, {}).items()
        }
        row["differs"] = " ".join(row.get("differs", ()))
    header = list(
        dict.fromkeys(
            [
                "row",
                "task",
                "baseline",
                *(key for row in flat for key, value in row.items() if not isinstance(value, dict)),
            ]
        )
    )
    return [list(header), *([row.get(key) for key in header] for row in flat)]
