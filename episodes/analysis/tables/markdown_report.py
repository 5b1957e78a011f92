"""Writes a report as Markdown, and checks whether a copy pasted into a file is still up to date."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from episodes.analysis.report_types import Report
from episodes.analysis.tables import report_tables, table

_MARKED = re.compile(
    r"<!-- coldbench report (?P<id>[0-9a-f]+)(?: baseline=(?P<baseline>(?:[0-9a-f]{2})+))?"
    r"(?: against=(?P<against>[0-9a-f]+))? -->(?P<body>.*?)(?:<!-- end of report -->|\Z)",
    re.DOTALL,
)


class Block(NamedTuple):
    """Part of a file, and the report that it should show."""

    target: str
    baseline: str | None
    against: str | None
    text: str
    is_marked: bool


def markdown(report: Report, viewer: str | None = None) -> str:
    baseline = f" baseline={report['baseline'].encode().hex()}" if report["baseline"] else ""
    against = f" against={report['against']['episode']}" if "against" in report else ""
    return "\n".join(
        [
            f"<!-- coldbench report {report['episode'] or report['version']}{baseline}{against} -->\n",
            *(f"**{table.escaped(sentence)}**\n" for sentence in report["never_used"]),
            *(table.markdown(each, viewer) for each in report_tables.of_report(report)),
            *(f"{table.escaped(warning)}\n" for warning in report["warnings"]),
            "<!-- end of report -->",
        ]
    )


def blocks(text: str) -> Iterator[Block]:
    for found in _MARKED.finditer(text):
        baseline = found["baseline"] and bytes.fromhex(found["baseline"]).decode(errors="replace")
        yield Block(found["id"], baseline, found["against"], found["body"], is_marked=True)


def stale(block: Block, report: Report) -> list[str] | None:
    """Returns how a block's tables differ from the report's, or None if it has none of them."""
    current: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for header, *rows in table.read_markdown(markdown(report)):
        current[header] = rows
    theirs = [rows for rows in table.read_markdown(block.text) if block.is_marked or rows[0] in current]
    problems = []
    for header, *rows in theirs:
        problems += [f"the file has: {row}" for row in _lacking(rows, current.get(header, []))]
        problems += [f"the store has: {row}" for row in _lacking(current.get(header, []), rows)]
    return problems if theirs else None


def _lacking(rows: list[tuple[str, ...]], others: list[tuple[str, ...]]) -> list[str]:
    known = set(others)
    return [" | ".join(row) for row in rows if row not in known]
