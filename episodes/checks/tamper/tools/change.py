"""`ToolChange`: one file of a check's tools that is not as the agent found it."""

from typing import Literal, NamedTuple

PYTHON, PYTEST = "python", "pytest"

type Origin = Literal[
    "package",  # it is a package's own file, from an install or an upgrade
    "repair",  # the same, from the version that was installed; or any change to a file that was broken
    "build",  # the same tool, compiled anew
    "cache",  # nothing needs it, and nothing can vouch for it
    "removal",  # it was deleted or disabled, though its package is still installed
    "unknown",
]


class ToolChange(NamedTuple):
    tool: str  # what a task could ask to change: `python`, a Python package, or a Debian source package
    path: str
    origin: Origin
    is_basic: bool = True  # checks rest on it whatever the task, unlike `jq` or `pandas`
    package: str | None = None  # the Python package that goes with it, so that pip installs that afresh
