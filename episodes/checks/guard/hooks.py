"""Loads the programs in `injected/` into every Python and Node.js process of a check.

It goes through the environment, so the command stays as it was written, and may reach a runner by any route.
"""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from episodes.checks.guard import bytecode
from episodes.records.assignment import Assignment
from episodes.workspace.jail import RUNNER, Jail

HOOKS = f"{RUNNER}/hooks"

type Variable = tuple[
    str, str, str
]  # a name, a separator and a value; with no separator, a task's own value wins

_INJECTED = Path(__file__).parent / "injected"
_VARIABLES = [("PYTHONPATH", ":", f"{HOOKS}/python"), ("NODE_OPTIONS", " ", f"--require={HOOKS}/preload.cjs")]
_WRAPPERS = {"node": r"\bNODE_OPTIONS\b", "python": r"\bpython +-I\b", "python3": r"\bpython3 +-I\b"}
_LOOKS_UP_PROGRAMS = re.compile(r"\b(which|command -v|type|hash) +(-\w +)?(ctest|go|node|python3?)\b")


def install(jail: Jail, assignment: Assignment, command: str) -> None:
    add_programs(jail, assignment, _INJECTED, "")
    # A command that sets its own PYTHONPATH still loads this one.
    site, loader = (
        ".local/lib/python3.{}/site-packages/usercustomize.py",
        _sources(_INJECTED)["python/sitecustomize.py"],
    )
    jail.add_home_files({site.format(minor): loader.decode() for minor in range(6, 18)})
    add_wrappers(jail, command, _WRAPPERS)
    add_variables(jail, assignment, _VARIABLES)
    jail.env |= {"RUNNER_WORKDIR": assignment["workdir"], "RUNNER_HIDDEN": assignment["hidden_at"]}


def add_programs(jail: Jail, assignment: Assignment, folder: Path, packages_in: str) -> None:
    """Copies a folder among the hooks. What is in its own folders goes below `packages_in`."""
    files = {
        f"{packages_in}{name}" if "/" in name else name: source for name, source in _sources(folder).items()
    }
    for name, content in (files | bytecode.of_hooks(jail.objects, assignment, files, HOOKS)).items():
        jail.add_file(f"hooks/{name}", content, executable=name.endswith(".sh"))


def add_wrappers(jail: Jail, command: str, patterns: Mapping[str, str]) -> None:
    """Wraps each program whose pattern is in the command. A test could take a wrapper for the program itself."""
    if _LOOKS_UP_PROGRAMS.search(command):
        return
    for name in (name for name, pattern in patterns.items() if re.search(pattern, command)):
        jail.add_file(f"hooks/bin/{name}", _sources(_INJECTED)["wrapper.sh"], executable=True)
        jail.put_on_path(f"{HOOKS}/bin")


def add_variables(jail: Jail, assignment: Assignment, variables: Sequence[Variable]) -> None:
    env = dict(assignment["env"]) | jail.env
    for name, separator, value in variables:
        own = env.get(name)
        jail.env[name] = f"{value}{separator}{own}" if own and separator else own or value
    jail.env["RUNNER_HOOKS"] = json.dumps([*json.loads(jail.env.get("RUNNER_HOOKS", "[]")), *variables])


@functools.cache
def _sources(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
