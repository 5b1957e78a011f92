"""`Table`, a titled table of text, and its conversion to and from Markdown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MOST_RUNS = 8  # in one cell


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class Runs(str):
    """A cell that names runs. Where links are possible, each is one."""

    ids: Sequence[str]
    is_cut: bool

    def __new__(cls, ids: Sequence[str]) -> "Runs":
        shown, is_cut = ids[:_MOST_RUNS], len(ids) > _MOST_RUNS
        cell = super().__new__(cls, " ".join(run[:8] for run in shown) + (" …" if is_cut else ""))
        cell.ids, cell.is_cut = shown, is_cut
        return cell


def escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table, viewer: str | None = None) -> str:
    """With the address of a viewer or a published site, runs become links to their pages."""

    def shown(cell: str) -> str:
        if viewer and isinstance(cell, Runs):
            links = [f"[{run[:8]}]({viewer.rstrip('/')}/runs/{run})" for run in cell.ids]
            return " ".join(links) + (" …" if cell.is_cut else "")
        return escaped(cell)

    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return f"**{escaped(table.title)}**\n\n" + "".join(
        f"| {' | '.join(map(shown, line))} |\n" for line in lines
    )


def read_markdown(text: str) -> list[list[tuple[str, ...]]]:
    """Returns each table as rows of cells, without links, whatever a formatter has done to the padding."""
    found, text = [], re.sub(r"\[([0-9a-f]{8})\]\([^)\s]*\)", r"\1", text.replace("\r\n", "\n"))
    for block in re.findall(r"(?:^[ \t]*\|.*(?:\n|\Z))+", text, re.MULTILINE):
        rows = [
            tuple(cell.strip().replace("\\", "") for cell in re.split(r"(?<!\\)\|", line.strip())[1:-1])
            for line in block.splitlines()
        ]
        found.append(rows[:1] + rows[2:])
    return found
