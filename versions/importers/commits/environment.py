"""What a project needs for its tests to run."""

from dataclasses import dataclass, field

from versions.objects import Json


@dataclass(frozen=True)
class Environment:
    whole_suite: str  # a command
    some_files: str | None  # a command to which test files are added, if there is one
    runnable: str = ""  # a pattern for the files that it takes
    keys: Json = field(default_factory=dict)  # of task.toml
