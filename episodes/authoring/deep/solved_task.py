"""`SolvedTask`: a task beside its solution, as text, with a way to grade variants of both."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from episodes.attempt import grade, solution
from episodes.harnesses import reference
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.workspace import changes
from versions.files import tree
from versions.files.objects import Objects
from versions.tests_layout import is_dependency, tests_pattern

MAX_FILE_BYTES = 1 << 20
_MAX_TEXT_BYTES = 64 << 20  # of one tree
_SLACK_MS, _SLOWER = 10_000, 5  # a variant that takes longer than this has failed

type Edits = Mapping[str, str | None]  # a file's new text by path, or None to remove it


class Change(NamedTuple):
    path: str
    before: str | None  # None if the solution adds the file
    after: str


def text_of(objects: Objects, entry: tree.Entry | None) -> str | None:
    """Returns a text file so that it encodes to the same bytes, or None for anything else."""
    if not entry or not entry.is_file or entry.size > MAX_FILE_BYTES:
        return None
    data = objects.get(entry.hash)
    return None if b"\0" in data else os.fsdecode(data)


def texts(objects: Objects, root: str | None) -> Iterator[tuple[str, str]]:
    """Yields the path and text of a project's own files."""
    left = _MAX_TEXT_BYTES
    for path, entry in tree.walk(objects, root):
        if left > 0 and not is_dependency(name := os.fsdecode(path)) and (text := text_of(objects, entry)):
            left -= entry.size
            yield name, text


@dataclass
class SolvedTask:
    objects: Objects
    name: str
    assignment: Assignment
    changes: list[Change]  # the text files that the solution writes, other than tests
    removed: list[str]  # the text of each file that it removes
    results: list[CheckResult]  # of its checks

    @classmethod
    def solve(cls, objects: Objects, name: str, assignment: Assignment) -> "SolvedTask | None":
        """Returns None unless the solution passes."""
        with solution.applied(objects, assignment) as case:
            results = list(grade.each_result(case, assignment)) if case else []
            if not case or not all(each["passed"] for each in results if each["blocker"]):
                return None
            made = list(changes.made(objects, case.assignment["start_tree"], case.workspace))
            written = [
                Change(path, text_of(objects, change.before), after)
                for change in made
                if not is_dependency(path := os.fsdecode(change.path))
                and not tests_pattern(path)
                and (after := text_of(objects, change.after))
            ]
        removed = [text_of(objects, change.before) or "" for change in made if not change.after]
        return cls(objects, name, assignment, written, removed, results)

    @cached_property
    def prompt(self) -> str:
        return self.objects.text(self.assignment["prompt_blob"], 16 << 20)

    @cached_property
    def start(self) -> dict[str, str]:
        return dict(texts(self.objects, self.assignment["start_tree"]))

    @cached_property
    def hidden(self) -> dict[str, str]:
        return dict(texts(self.objects, self.assignment["hidden_tree"]))

    @property
    def commands(self) -> list[str]:
        return [" ".join(check.get("run", ())) for check in self.assignment["checks"]]

    def passes_with(
        self, edits: Edits, hidden: Edits | None = None, reword: Callable[[str], str] = str
    ) -> bool:
        """Says whether the solution does as well after edits to its files, the hidden files and the checks' commands."""
        limits = self.assignment["limits"]
        slowest = max(each.get("wall_ms", 0) for each in self.results)
        variant = self.assignment | {
            "solution_tree": self._solution_then(edits),
            "checks": [
                each | {"run": [*map(reword, each["run"])]} if "run" in each else each
                for each in self.assignment["checks"]
            ],
            "limits": limits | {"check_time_ms": min(limits["check_time_ms"], _SLACK_MS + _SLOWER * slowest)},
        }
        if hidden:
            variant["hidden_tree"] = self._edited(self.assignment["hidden_tree"], hidden)
        with solution.applied(self.objects, variant) as case:
            return case is not None and all(
                now["passed"] >= was["passed"] and (now.get("reward") or 0) >= (was.get("reward") or 0)
                for was, now in zip(self.results, grade.each_result(case, variant), strict=False)
            )

    def _edited(self, root: str | None, edits: Edits) -> str:
        def entry(path: str, text: str) -> tree.Entry:
            was = tree.find(self.objects, root, os.fsencode(path))
            return tree.file(self.objects, os.fsencode(text), bool(was and was.kind == tree.EXECUTABLE))

        entries = {
            os.fsencode(path): None if text is None else entry(path, text) for path, text in edits.items()
        }
        return tree.edit(self.objects, root, entries).hash

    def _solution_then(self, edits: Edits) -> str:
        """Returns a solution that applies the task's own, and then makes the edits. It works on a machine too."""
        objects, own = self.objects, self.assignment["solution_tree"]
        files: dict[bytes, tree.Entry | None] = {}
        if script := tree.find(objects, own, b"solve.sh"):
            files[b".first"] = tree.file(
                objects, reference.runnable(objects.get(script.hash)), executable=True
            )
            steps = ["/solution/.first"]
        else:
            own, files[b"files"] = None, tree.root(objects, own)
            steps = ["cp -R --remove-destination /solution/files/. ."]
        for number, (path, text) in enumerate(edits.items()):
            target = shlex.quote(f"./{path}")
            if text is None:
                steps.append(f"rm -f {target}")
            else:
                files[b".edit%d" % number] = tree.file(objects, os.fsencode(text))
                steps.append(f'mkdir -p "$(dirname {target})"; cat /solution/.edit{number} > {target}')
        files[b"solve.sh"] = tree.file(objects, os.fsencode("\n".join(["#!/bin/sh -e", *steps, ""])))
        return tree.edit(objects, own, files).hash
