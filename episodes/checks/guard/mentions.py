"""Finds where a task's own texts name a hidden file, for one that no run of the solution accounts for."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from episodes.records.assignment import Assignment
from versions.files import tree
from versions.files.objects import Objects
from versions.tests_layout import is_test_program

COPIERS = {"cp", "rsync", "tar", "install", "unzip"}  # what they read, the check has not used yet
_MAX_FILES, _MAX_BYTES = 500, 1 << 18
_NAME = re.compile(r"[\w+-][\w.+-]*\w|\w")
_PASSES_TEXT_ON = re.compile(r"\b(echo|printf|export)\b|\w=|<<")


class Mentions:
    def __init__(self, objects: Objects, assignment: Assignment, command: str) -> None:
        self._objects, self._assignment, self._command = objects, assignment, command

    def anywhere(self, path: str) -> bool:
        """Says whether the prompt, the command or a hidden program names a file, or its own folder or suffix."""
        names = path.removeprefix(f"{self._assignment['hidden_at']}/").split("/")
        return not self._names.isdisjoint([*names, f"*{posixpath.splitext(path)[1]}"])

    def by_check_alone(self, path: str) -> bool:
        """Says whether the command gives a file to a program by name, and nothing passes that name on as text.

        A file that is only copied is put there for a program to find, which may be a compiler of the work.
        """
        name = posixpath.basename(path)
        parts = ((part, _NAME.findall(part)) for part in re.split(r"[|;&\n]", self._command))
        uses = [part for part, words in parts if name in words and COPIERS.isdisjoint(words)]
        values = " ".join(value for _, value in self._assignment["env"])
        is_told = name in _names_in([self._prompt, values])
        return bool(uses) and not is_told and not any(map(_PASSES_TEXT_ON.search, uses))

    @cached_property
    def _prompt(self) -> str:
        return self._objects.text(self._assignment["prompt_blob"], _MAX_BYTES)

    @cached_property
    def _names(self) -> set[str]:
        programs = (
            self._objects.text(entry.hash, _MAX_BYTES)
            for path, entry in tree.walk(self._objects, self._assignment["hidden_tree"])
            if entry.is_file and is_test_program(f"tests/{tree.path_text(path)}")
        )
        values = (value for _, value in self._assignment["env"])
        return _names_in([self._prompt, self._command, *values, *islice(programs, _MAX_FILES)])


def _names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in (*_NAME.findall(text), *re.findall(r"\*\.\w+", text))}
