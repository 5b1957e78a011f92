"""Follows the processes of a check, to tell those of the work from the check's own.

A process is the work's from when it runs one of the work's files, or opens one before any file of the check's.
That holds in any language, but takes in tools such as `make` and `diff` too. The baseline clears those.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from sandbox.watch.calls import Call

_MAX_TAGS = 200_000  # past it, the work's processes are no longer told apart
_MAX_KEY = 200

# `started`: the work's code in a test's process started it. `unexplained`: that process did, and its hooks
# didn't see how. `runs`: it runs a file of the work's, or names one as an argument. `opens`: it only opened one.
type Reason = Literal["started", "unexplained", "runs", "opens"]


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    cwd: str
    parent: "Command | None"

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0])[:_MAX_KEY] if self.argv else ""

    @property
    def key(self) -> str:
        """The program and its first operand, by which the same command is found in the solution's run."""
        operand = next((word for word in self.argv[1:] if not word.startswith("-")), "")
        return f"{self.program} {operand if ' ' in operand else posixpath.basename(operand)}"[:_MAX_KEY]

    def names(self, path: str) -> bool:
        """Says whether an argument is this path."""
        return any(self.path_of(word) == path for word in self.argv[1:])

    def path_of(self, word: str) -> str:
        return posixpath.normpath(posixpath.join(self.cwd, word))

    def with_ancestors(self) -> Iterator["Command"]:
        command: Command | None = self
        while command:
            yield command
            command = command.parent


@dataclass(frozen=True)
class Entry:
    """A point on the way to a process at which the work took over."""

    reason: Reason
    command: Command
    file: str  # of the work's
    line: int = 0


@dataclass(frozen=True)
class Process:
    command: Command
    entries: tuple[Entry, ...] = ()  # outermost first; with none, it is the check's
    has_checks_code: bool = False  # it has opened a hidden file or a test, other than for the work
    declares_all: bool = False  # its hooks declare each file that it opens and each program that it starts

    @property
    def is_undecided(self) -> bool:
        return not self.has_checks_code and not (self.entries and self.entries[-1].command is self.command)

    def entered(self, reason: Reason, file: str, line: int = 0) -> "Process":
        return replace(self, entries=(*self.entries[:15], Entry(reason, self.command, file, line)))


class Processes:
    """The state of each process. It is kept by a tag that children inherit, even if they are orphaned."""

    def __init__(self) -> None:
        self._by_tag = [Process(Command((), "/", None))]

    def find(self, tag: int) -> Process:
        return self._by_tag[tag]

    def change(self, call: Call, process: Process) -> None:
        if len(self._by_tag) < _MAX_TAGS or not self.find(call.tag).entries:
            self._by_tag.append(process)
            call.set_tag(len(self._by_tag) - 1)
