"""Writes CSV in which no cell can act as a spreadsheet formula."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence


def lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in rows:
        csv.writer(line := io.StringIO()).writerow(map(_inert, row))
        yield line.getvalue()


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if formula else cell
