"""Reads the rows of a CSV file, whatever its separator and however its columns are spelt."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from versions import text
from versions.errors import InputError

MAX_BYTES = 64 << 20


def read(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row with its line number. The header is the first line with the required columns."""
    content = text.read(path, MAX_BYTES)
    missing = list(required)
    try:
        for delimiter in ",;\t|":
            rows = csv.reader(
                io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t"
            )
            for _, cells in zip(range(20), rows, strict=False):
                header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
                if not (missing := min(missing, [name for name in required if name not in header], key=len)):
                    if len(named := [name for name in header if name]) != len(set(named)):
                        raise InputError(f"{path}: line {rows.line_num} names a column twice")
                    yield from _rows(path, ((rows.line_num, cells) for cells in rows), header, cells)
                    return
    except csv.Error as error:
        raise InputError(f"{path} can't be read as CSV: {error}") from None
    raise InputError(f"{path} has no column `{missing[0]}`", "give the CSV file with its header line")


def _rows(
    path: Path, rows: Iterable[tuple[int, list[str]]], header: list[str], as_written: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    needed = max(position for position, name in enumerate(header, 1) if name)
    for line, cells in rows:
        if any(cell.strip() for cell in cells) and cells != as_written:
            if len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{path}: line {line} has {len(cells)} cells, and the header {needed}")
            yield line, {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
