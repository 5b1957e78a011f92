"""The types that describe how to install an imported project and run its tests."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from versions.tests_layout import DEPENDENCIES

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEPS = f"/workspace/{DEPENDENCIES}"
MAKE_DEPS = f"mkdir -p {DEPS} && echo '*' > {DEPS}/.gitignore"


class TaskKeys(TypedDict, total=False):
    """The keys of task.toml that an imported commit has."""

    repo: str
    commit: str
    setup: str
    env: dict[str, str]
    toolchain: dict[str, Any]
    limits: dict[str, str]
    checks: list[dict[str, str | list[str]]]


@dataclass(frozen=True)
class Environment:
    whole_suite: str  # a command
    some_files: str | None  # a command to which test files are added, if there is one
    runnable: str = ""  # a pattern for the files that it takes
    keys: TaskKeys = field(default_factory=lambda: TaskKeys())
    some_packages: str | None = None  # a command for the packages whose tests the commit changed


def debian(*packages: str, suite: str = "trixie") -> dict[str, Any]:
    """Returns a pinned toolchain with these packages, and what every `setup` and agent needs."""
    return {"debian": sorted(["ca-certificates", "git", *packages]), "suite": suite}
