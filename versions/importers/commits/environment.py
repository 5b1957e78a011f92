"""The types that describe how to install an imported project and run its tests."""

from dataclasses import dataclass, field
from typing import TypedDict


class TaskKeys(TypedDict, total=False):
    """The keys of task.toml that an imported commit has."""

    repo: str
    commit: str
    setup: str
    env: dict[str, str]
    toolchain: dict[str, list[str]]
    limits: dict[str, str]
    checks: list[dict[str, str | list[str]]]


@dataclass(frozen=True)
class Environment:
    whole_suite: str  # a command
    some_files: str | None  # a command to which test files are added, if there is one
    runnable: str = ""  # a pattern for the files that it takes
    keys: TaskKeys = field(default_factory=lambda: TaskKeys())
