"""Finds parts of the job that no test checks: hunks of the solution's code that it passes without."""

import difflib
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from episodes.authoring.deep import source_code
from episodes.authoring.deep.finding import Finding, finding
from episodes.authoring.deep.solved_task import Change, SolvedTask
from versions.files import tree
from versions.files.objects import digest

MAX_HUNKS = 10
_MAX_COMPARED = 100  # hunks of one file, each of which takes a parse of it


class Hunk(NamedTuple):
    path: str
    line: int  # in the solved file
    diff: str
    without: str | None  # the solved file with this hunk left out, or None if that leaves no file


def hunks(task: SolvedTask) -> list[Hunk]:
    """Returns the hunks that add or change what runs, the largest first."""
    found = [
        hunk
        for change in task.changes
        if source_code.is_program(change.path, change.after) and _is_part_of_the_job(task, change)
        for hunk in _of_file(change)
    ]
    return sorted(found, key=lambda hunk: -len(hunk.diff))


def _is_part_of_the_job(task: SolvedTask, change: Change) -> bool:
    """A script that solve.sh writes, and that the prompt doesn't name, may only be its way to make something else."""
    if change.before is not None or re.search(rf"\b{re.escape(PurePath(change.path).stem)}\b", task.prompt):
        return True
    content = digest(change.after.encode(errors="surrogateescape"))
    return any(
        entry.hash == content for _, entry in tree.walk(task.objects, task.assignment["solution_tree"])
    )


def _of_file(change: Change) -> Iterator[Hunk]:
    old, new = (change.before or "").splitlines(True), change.after.splitlines(True)
    solved = source_code.behaviour(change.path, change.after)
    steps = difflib.SequenceMatcher(
        None, [*map(str.rstrip, old)], [*map(str.rstrip, new)], autojunk=False
    ).get_opcodes()
    for _, start, end, first, last in [step for step in steps if step[0] in ("insert", "replace")][
        :_MAX_COMPARED
    ]:
        without = "".join([*new[:first], *old[start:end], *new[last:]])
        # A hunk that adds only comments in place of old code is a removal, perhaps of what has moved.
        if solved not in (
            source_code.behaviour(change.path, text) for text in (without, "".join(new[:first] + new[last:]))
        ):
            lines = [*(f"-{line}" for line in old[start:end]), *(f"+{line}" for line in new[first:last])]
            diff = "\n".join(line.rstrip() for line in lines)
            yield Hunk(change.path, first + 1, diff, None if change.before is None else without)


def find(task: SolvedTask, to_try: list[Hunk]) -> Iterator[Finding]:
    for hunk in sorted(to_try):
        if task.passes_with({hunk.path: hunk.without}):
            place = f"{hunk.path}:{hunk.line}"
            yield finding(
                task.name,
                "weak_tests",
                place,
                f"the solution still passes without its change at {place}",
                hunk.diff,
                "Add a test that fails without it. If the job doesn't need it, take it out of the solution.",
            )
