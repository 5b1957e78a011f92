"""The `transcript` check: which tools and skills the model used, and which commands it ran."""

import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pydantic import field_validator

from episodes.checks.case import Case, result
from episodes.records.check_result import CheckResult
from episodes.records.run import Execution
from versions.config.check_spec import CheckKeys
from versions.config.values import Words
from versions.model.manifest import FrozenCheck

_MAX_PATTERNS = 100


class Keys(CheckKeys):
    NEEDS_ONE_OF = ("uses", "never_uses", "runs", "never_runs")

    uses: Words = []
    never_uses: Words = []
    runs: Words = []
    never_runs: Words = []

    @field_validator("uses", "never_uses", "runs", "never_runs")
    @classmethod
    def _has_words(cls, patterns: list[str]) -> list[str]:
        if len(patterns) > _MAX_PATTERNS or not all(pattern.strip() for pattern in patterns):
            raise ValueError(f"should list up to {_MAX_PATTERNS} patterns, none of them empty")
        return patterns

    @field_validator("runs", "never_runs")
    @classmethod
    def _are_single_commands(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if {"&&", "||", "|", ";", ">", ">>", "<"} & set(shlex.split(pattern)):
                raise ValueError(f"{pattern[:60]!r} should be one program with its first arguments")
        return patterns


class TranscriptCheck(FrozenCheck):
    uses: list[str]
    never_uses: list[str]
    runs: list[str]
    never_runs: list[str]


def grade(check: TranscriptCheck, case: Case) -> list[CheckResult]:
    if case.is_the_solution:
        return [result(check, True, "it doesn't apply to the solution, which has no model")]
    has_traffic = case.execution is not None and "traffic_blob" in case.execution
    names, commands = _done(case, case.execution) if case.execution and has_traffic else ([], [])
    faults = "; ".join(_faults(check, names, commands))
    return [
        result(
            check, not faults, faults if has_traffic else f"{faults or 'it passes'}, as no model took part"
        )
    ]


def _done(case: Case, execution: Execution) -> tuple[list[str], list[list[str]]]:
    """Returns the tools and skills that were used, and the words of each command that was run."""
    from episodes.checks.kinds import command_patterns
    from episodes.harnesses.interface import LaunchContext
    from episodes.transcript import read, tool_use

    kind, model = case.assignment["harness"]["kind"], case.assignment["agent"]["model"]
    transcript = read.of_execution(case.objects, execution, kind, model)
    used = tool_use.measure(LaunchContext(case.objects, case.assignment), transcript)
    scripts = set(tool_use.commands(transcript))
    return (
        [each["name"] for each in used if each["count"] and each["kind"] != "server"],
        [words for script in scripts for words in command_patterns.commands_in(script)],
    )


def _faults(check: TranscriptCheck, names: list[str], commands: list[list[str]]) -> Iterator[str]:
    from episodes.checks.kinds import command_patterns

    def is_used(pattern: str) -> bool:
        # Harnesses differ in the case of their tools, and in which punctuation they keep.
        return any(fnmatchcase(_plain(name), _plain(pattern)) for name in names)

    def is_run(pattern: str) -> bool:
        wanted = shlex.split(pattern)
        return any(command_patterns.matches(wanted, words) for words in commands)

    yield from (f"it never used `{pattern}`" for pattern in check["uses"] if not is_used(pattern))
    yield from (f"it used `{pattern}`" for pattern in check["never_uses"] if is_used(pattern))
    yield from (f"it never ran `{pattern}`" for pattern in check["runs"] if not is_run(pattern))
    yield from (f"it ran `{pattern}`" for pattern in check["never_runs"] if is_run(pattern))


def _plain(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
