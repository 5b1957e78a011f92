"""The keys of task.toml."""

from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from versions import check_spec, settings
from versions.check_spec import CheckKeys
from versions.errors import InputError
from versions.kinds import Kinds
from versions.objects import Json
from versions.settings import Table
from versions.spec import Limits, Toolchain
from versions.values import Argv, Variable

MAX_BYTES = 16 << 20  # lists of tests can be long
_RESERVED = (
    "bin",
    "dev",
    "etc",
    "harness",
    "hidden",
    "lib",
    "lib64",
    "proc",
    "run",
    "sbin",
    "solution",
    "sys",
)


class Task(Table):
    checks: list[Json] = Field(min_length=1, max_length=100)  # each is read by its kind
    must_change: bool = False
    grade_timeouts: bool | None = None
    limits: Limits | None = None
    toolchain: Toolchain | None = None
    repo: str | None = None
    commit: str | None = Field(None, pattern=r"^[0-9a-f]{7,64}$")
    keep_git: bool = False
    setup: Argv | None = None
    allow_commands: list[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]] | None = Field(None, min_length=1)
    workdir: str = Field("/workspace", pattern=r"^(/\w[\w.-]*)+$")
    hidden_at: str = Field("/hidden", pattern=r"^/\w[\w.-]*$")
    writable: list[Annotated[str, Field(pattern=r"^(/\w[\w.-]*)+$")]] = []
    env: dict[Variable, str] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.repo is None) != (self.commit is None):
            raise ValueError("`repo` and `commit` go together")
        for place in (self.workdir, *self.writable):
            if place.split("/")[1] in _RESERVED or place in ("/usr", "/tmp", "/home", "/opt", self.hidden_at):
                raise ValueError(f"the jail needs {place} for itself")
        return self


class TaskFile(NamedTuple):
    keys: Task
    checks: list[CheckKeys]


def load(path: Path, kinds: Kinds) -> TaskFile:
    task = settings.parse(settings.read_toml(path, MAX_BYTES), Task, path)
    checks = [check_spec.read(table, path, index, kinds.checks) for index, table in enumerate(task.checks)]
    names = Counter(check.frozen(number)["name"] for number, check in enumerate(checks, 1))
    if doubled := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{path}: two checks are named {doubled[0]!r}")
    return TaskFile(task, checks)
