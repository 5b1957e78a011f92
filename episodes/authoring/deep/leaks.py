"""Finds copies of the solution's new code among what an agent can read."""

from collections.abc import Iterator

from episodes.authoring.deep import reachable, source_code
from episodes.authoring.deep.finding import Finding, finding
from episodes.authoring.deep.solved_task import Change, SolvedTask, text_of
from versions.files import tree

_LINES = 3  # compared at once, so that a line which is common elsewhere counts only in its place
_ENOUGH = 0.7  # of a file's new passages
_SHORTEST = 25  # characters in them all; less can match by chance
_MAX_FINDINGS = 5

type Passage = tuple[str, ...]


def _lines(text: str) -> list[str]:
    """Returns the lines without their indentation. Of a patch, it returns those that it leaves."""
    lines = text.splitlines()
    if "\n@@ " in text:
        lines = [line[1:] for line in lines if line.startswith(("+", " "))]
    return [stripped for line in lines if (stripped := line.strip())]


def _passages(text: str, size: int) -> set[Passage]:
    lines = _lines(text)
    return set(zip(*(lines[start:] for start in range(size)), strict=False))


def _new_passages(task: SolvedTask) -> dict[str, set[Passage]]:
    """Returns, by file, the passages that have a line which no changed file had before."""
    old = {
        line
        for text in (*task.removed, *(change.before or "" for change in task.changes))
        for line in _lines(text)
    }
    script = text_of(task.objects, tree.find(task.objects, task.assignment["solution_tree"], b"solve.sh"))
    found = {}
    for path, before, after in [*task.changes, *([Change("solve.sh", None, script)] if script else [])]:
        if source_code.is_program(path, after) and source_code.behaviour(
            path, before or ""
        ) != source_code.behaviour(path, after):
            size = min(_LINES, len(_lines(after)))
            new = {passage for passage in _passages(after, size) if not old.issuperset(passage)}
            if sum(map(len, {line for passage in new for line in passage})) >= _SHORTEST:
                found[path] = new
    return found


def find(task: SolvedTask) -> Iterator[Finding]:
    wanted = _new_passages(task)
    # Most documents have none of the longest lines, which is quick to see.
    marks = {path: sorted({max(each, key=len) for each in new}, key=len)[-8:] for path, new in wanted.items()}
    seen: set[str] = set()
    for document in reachable.documents(task) if wanted else ():
        for path, new in wanted.items():
            if not any(mark in document.text for mark in marks[path]):
                continue
            shared = new & _passages(document.text, len(next(iter(new))))
            kind = f"{path} {document.remedy}"  # one finding for each file and kind of place
            if len(shared) >= _ENOUGH * len(new) and kind not in seen and len(seen) < _MAX_FINDINGS:
                if document.text in task.start.values() and not document.place.startswith("the starting"):
                    continue
                seen.add(kind)
                yield finding(
                    task.name,
                    "leaked_solution",
                    path,
                    f"{len(shared) / len(new):.0%} of the new code in {path} is in {document.place}",
                    "\n".join(max(sorted(shared), key=lambda passage: sum(map(len, passage)))),
                    document.remedy,
                )
