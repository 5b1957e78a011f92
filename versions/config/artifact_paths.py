"""Validates the paths that `[grader]` carries over from the agent's system."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from versions.errors import InputError
from versions.model.manifest import TaskRules

_MOUNTED = ("/dev", "/proc", "/sys", "/run/runner", "/run/runner-reports", "/harness", "/solution")
# Whoever fills these decides what a check runs.
_TOOLS = (
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64")),
    "/bin/sh",
    "/usr/bin/sh",
    "/etc/ld.so.preload",
)
_LIBRARIES = re.compile(r"(/usr(/local)?)?/lib/(\w+-linux-\w+|python3[\d.]*(/(dist|site)-packages)?)")


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def mounted_folders(task: TaskRules) -> list[str]:
    """Returns the folders that each check gets for itself, and that no stored system holds."""
    layers = task["toolchain"]["layers"] if task["toolchain"] else []
    return [*_MOUNTED, task["hidden_at"], *task["writable"], *(layer["at"] for layer in layers)]


def absolute(paths: Iterable[str], workdir: str) -> list[str]:
    """Returns the paths in full and sorted, without those that another holds."""
    full = {"/" + posixpath.normpath(posixpath.join(workdir, path)).lstrip("/") for path in paths}
    return sorted(path for path in full if not any(is_within(path, other) for other in full - {path}))


def require_carriable(paths: Sequence[str], graded: TaskRules, label: str) -> None:
    """Raises if a path isn't stored with the work, or would replace part of the grader that `graded` describes."""
    workdir = graded["workdir"]
    on_path = [each for each in dict(graded["env"]).get("PATH", "").split(":") if each.startswith("/")]
    tools = [*_TOOLS, *(each for each in on_path if not is_within(each, workdir))]
    for path in paths:
        key = f"{label}: `grader.artifacts`: {path}"
        if not (graded.get("machine") or is_within(path, workdir)):
            raise InputError(
                f"{key} is outside the workdir, {workdir}, and nothing else of an ordinary jail is stored",
                "name a path in the workdir, or add machine = true",
            )
        if _LIBRARIES.fullmatch(path) or any(is_within(tool, path) for tool in tools):
            raise InputError(
                f"{key} would replace the grader's own tools", "name only what the agent is asked to make"
            )
        for folder in mounted_folders(graded):
            if is_within(path, folder):
                what = "holds the hidden files" if folder == graded["hidden_at"] else "each jail gets anew"
                raise InputError(
                    f"{key} can't be carried over to {folder}, which {what}", "name another path"
                )
