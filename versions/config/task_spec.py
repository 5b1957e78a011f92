"""Loads and validates a task.toml, filling in what it inherits from benchmark.toml."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from versions.config import check_spec, toml_tables
from versions.config.benchmark_spec import Limits, Shared, Toolchain
from versions.config.check_spec import CheckKeys
from versions.config.kinds import Kinds
from versions.errors import InputError

MAX_BYTES = 16 << 20  # lists of tests can be long
_MOUNTED = ("dev", "harness", "proc", "solution", "sys")
_RESERVED = (*_MOUNTED, "bin", "etc", "hidden", "lib", "lib64", "run", "sbin")


class Task(Shared):
    grade_timeouts: bool | None = None
    limits: Limits | None = None
    toolchain: Toolchain | None = None


class TaskFile(NamedTuple):
    keys: Task
    checks: list[CheckKeys]
    has_own_skills: bool = False  # so their path starts from the task's folder


def is_reserved(task: Task, folder: str) -> bool:
    """Says whether a folder can't be a task's `workdir`, or `writable`."""
    top = folder.split("/")[1]
    if task.machine:
        return (
            top in _MOUNTED
            or f"/{top}" == task.hidden_at
            or folder == "/run"
            or folder.startswith("/run/runner")
        )
    return top in _RESERVED or folder in ("/usr", "/tmp", "/home", "/opt", task.hidden_at)


def load(path: Path, kinds: Kinds, shared: Shared | None = None) -> TaskFile:
    """Reads a task.toml over what its benchmark.toml gives every task. With shared checks, it may be absent."""
    shared, benchmark = shared or Shared.model_construct(), path.parent.parent.parent / "benchmark.toml"
    own = toml_tables.parse(
        {} if shared.checks and not path.exists() else toml_tables.read_toml(path, MAX_BYTES), Task, path
    )
    given = Shared.model_fields.keys() & shared.model_fields_set
    inherited = {key: getattr(shared, key) for key in given - own.model_fields_set}
    if shared.repo and "repo" in inherited and (local := benchmark.parent / shared.repo).exists():
        inherited["repo"] = str(local.resolve())
    merged = {"env": shared.env | own.env, "mcp": shared.mcp | own.mcp, "tags": [*shared.tags, *own.tags]}
    task = own.model_copy(update=inherited | merged)
    if (task.repo is None) != (task.commit is None):
        raise InputError(f"{path}: `repo` and `commit` go together")
    for place in (task.workdir, *task.writable):
        if is_reserved(task, place):
            raise InputError(f"{path}: the jail needs {place} for itself")
    if task.boot and not task.machine:
        raise InputError(f"{path}: `boot` needs `machine = true`, as nothing else keeps its services running")
    if (
        task.machine
        and task.hidden_at[1:] in (*_RESERVED, "usr", "tmp", "root", "var")
        and task.hidden_at != "/hidden"
    ):
        raise InputError(f"{path}: `hidden_at` would cover the machine's own {task.hidden_at}")
    if task.shelf and task.shelf.debian and not task.machine:
        raise InputError(
            f"{path}: `shelf.debian` needs `machine = true`, since only root can install those packages",
            "add it, or give this task a [shelf] of its own",
        )
    checks = [
        check_spec.read(table, benchmark, index, kinds.checks) for index, table in enumerate(shared.checks)
    ]
    places = {check.frozen(index + 1)["name"]: index for index, check in enumerate(checks)}
    for index, table in enumerate(own.checks):
        if (amended := places.pop(str(table.get("name")), None)) is None:
            checks.append(check_spec.read(table, path, index, kinds.checks))
        else:
            checks[amended] = check_spec.read(shared.checks[amended] | table, path, index, kinds.checks)
    if not checks:
        raise InputError(
            f"{path}: the key `checks` is required, here or in benchmark.toml, with one check or more"
        )
    names = Counter(check.frozen(number)["name"] for number, check in enumerate(checks, 1))
    if doubled := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{path}: two checks are named {doubled[0]!r}")
    return TaskFile(task, checks, own.skills is not None)
