"""Decides whether a process may use a guarded file: the work may if the task hands the file to it. Pure."""

import posixpath
from typing import Literal, NamedTuple

from episodes.checks.guard.baseline import Baseline
from episodes.checks.guard.files import START_UP_FILES, Guarded
from episodes.checks.guard.mentions import COPIERS, Mentions
from episodes.checks.guard.processes import Command, Entry, Process

# `unknown` is native code, or a callback with no caller.
type ActorKind = Literal["check", "work", "own_test", "unknown"]


class Actor(NamedTuple):
    """The code in a Python or Node.js process that makes a call, as its hooks declare it."""

    kind: ActorKind
    file: str = ""
    line: int = 0
    purpose: str = ""  # `import`, or `source` if a library wants a line for a warning or a traceback


class Use(NamedTuple):
    guarded: Guarded
    path: str
    process: Process
    actor: Actor | None  # None in a process with no hooks

    @property
    def is_by_works_code(self) -> bool:
        """Says whether the hooks saw that it may be. The work's own tests may share the task's helpers and data."""
        if not self.actor or self.actor.kind == "check":
            return False
        is_shared = self.guarded.kind == "read_hidden" and (self.actor.purpose or not self.guarded.is_test)
        return not (self.actor.kind == "own_test" and is_shared)

    @property
    def entries(self) -> tuple[Entry, ...]:
        """The points at which the work took over, if it did. Each of them must have been handed the file."""
        process, actor = self.process, self.actor
        if not actor:
            return process.entries
        if not self.is_by_works_code:
            return tuple(
                e for e in process.entries if e.reason != "opens" or e.command is not process.command
            )
        if actor.kind == "unknown":
            return process.entered("unexplained", "").entries
        return process.entered(
            "started" if process.has_checks_code else "runs", actor.file, actor.line
        ).entries


def learn(baseline: Baseline, use: Use) -> None:
    """Adds what the solution's run is doing to its baseline."""
    name, entries = use.guarded.name, use.entries
    for command in use.process.command.with_ancestors():
        baseline.by_command[command.key].add(name)
        baseline.by_command[command.program].add(name)
    reasons = {entry.reason for entry in entries}
    is_declared = use.actor is not None and use.actor.kind != "unknown"
    if "started" in reasons or (is_declared and use.is_by_works_code):
        baseline.by_actor["work"].add(name)
    elif "unexplained" in reasons:
        baseline.by_actor["unknown"].add(name)
    elif entries and not is_declared and not _is_argument(entries[-1].command, use.path):
        baseline.by_actor["work"].add(name)
    elif use.process.command.program not in COPIERS:
        baseline.by_actor["check"].add(name)


def refuser(baseline: Baseline | None, mentions: Mentions, use: Use) -> Entry | None:
    """Returns the point at which the work took over without being handed the file, or None if it may go on."""
    for entry in reversed(use.entries):
        if entry.reason in ("runs", "opens") and _is_argument(entry.command, use.path):
            continue
        if not (
            _is_needed(baseline, mentions, entry, use.guarded)
            if baseline
            else _may_be_needed(mentions, entry, use.guarded)
        ):
            return entry
    return None


def _is_needed(baseline: Baseline, mentions: Mentions, entry: Entry, guarded: Guarded) -> bool:
    """Says whether the solution used the file at this point, or it is an input that nothing used."""
    if guarded.name in _used_at(baseline, entry, guarded):
        return True
    if guarded.kind == "changed_tool":  # it may install any program that the check doesn't run
        is_run = any(key.startswith(f"{guarded.name} ") for key in baseline.by_command)
        return guarded.name in baseline.by_actor["work"] or not (is_run or guarded.name == START_UP_FILES)
    if guarded.kind == "wrote_result" or guarded.is_test:
        return False
    if guarded.kind == "changed_test" and guarded.name in baseline.by_actor["work"]:
        return True
    is_checks = guarded.name in baseline.by_actor["check"] or guarded.name in baseline.by_actor["unknown"]
    return not is_checks and mentions.anywhere(guarded.name)


def _used_at(baseline: Baseline, entry: Entry, guarded: Guarded) -> set[str]:
    by_work = baseline.by_actor["work"]
    if entry.reason == "started":
        return by_work
    if entry.reason == "unexplained":
        return by_work | baseline.by_actor["unknown"]
    if entry.command.key in baseline.by_command:
        return baseline.by_command[entry.command.key]
    if entry.reason == "opens":  # a helper that this work makes a tool start, such as a test runner's worker
        return {guarded.name}
    is_executed = posixpath.basename(entry.file) == entry.command.program
    return by_work | (baseline.by_command.get(entry.command.program, set()) if is_executed else set())


def _may_be_needed(mentions: Mentions, entry: Entry, guarded: Guarded) -> bool:
    """With no solution to go by, only what is plainly the check's is refused, and only to what is plainly the work."""
    if guarded.kind == "changed_tool":
        return True
    if entry.reason == "started":
        return guarded.kind != "wrote_result" and not guarded.is_test
    if entry.reason != "runs":
        return True
    if guarded.kind == "wrote_result":
        return not guarded.is_reward
    return not mentions.by_check_alone(guarded.name)


def _is_argument(command: Command, path: str) -> bool:
    """Says whether a command line names a file, or a folder above it other than the one that it runs in."""
    for word in command.argv[1:]:
        named = command.path_of(word.rpartition("=")[2])
        if path in word or named == path:
            return True
        if path.startswith(f"{named}/") and not f"{command.cwd}/".startswith(f"{named}/"):
            return True
    return False
