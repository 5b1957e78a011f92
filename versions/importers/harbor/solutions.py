"""Converts an imported task's solution, a script or solution.yaml, into the solve.sh for `reference`."""

import shlex
import shutil
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from versions.errors import InputError
from versions.importers import source
from versions.importers.harbor import network, programs, tables
from versions.importers.harbor.adapting import Adapter
from versions.importers.harbor.layouts import Layout

_ORIGINAL = "imported-solve.sh"


class TypedKeys(BaseModel):
    """An entry of solution.yaml: keys that are typed into tmux."""

    command: str
    min_timeout_sec: float = Field(0, ge=0, le=1e6)
    max_timeout_sec: float = Field(180, ge=0)
    block: bool = False
    append_enter: bool = True


class Solution:
    def __init__(self, layout: Layout, adapter: Adapter) -> None:
        self._layout = layout
        self.typed: list[TypedKeys] = []
        self.script = ""  # of a solution.yaml: its lines, as if they were all commands
        if layout.solution.suffix == ".yaml":
            self.typed = [
                entry.model_copy(update={"command": adapter.adapted(entry.command)})
                for entry in _entries(layout.solution)
            ]
            self.script = "\n".join(entry.command for entry in self.typed)
        elif layout.solution.exists():
            self.script = adapter.adapted(source.read(layout.solution))
        if fetch := network.fetch_in(self.script):
            raise InputError(f"its solution needs a network: {fetch}")

    def write(self, folder: Path, is_machine: bool) -> None:
        if not self._layout.solution.exists():
            return
        if self._layout.is_harbor:
            shutil.copytree(self._layout.solution.parent, folder, symlinks=True)
        if self.typed:
            script = programs.text("keys.sh") + "".join(f"\n{_keys(entry)}" for entry in self.typed) + "\n"
        elif is_machine and not self._layout.is_harbor:
            programs.write(folder / "terminal.sh", programs.text("terminal.sh"))
            programs.write(folder / "solution.sh", self.script)
            script = "#!/bin/sh\nexec sh /solution/terminal.sh 'bash /solution/solution.sh'\n"
        elif self._layout.is_harbor and self.script.startswith("#!"):
            script = self.script
        else:  # Terminal-Bench gives it to bash, whatever its first line says
            script = f"#!/bin/bash\n{self.script}"
        if variables := [f"{name}={value}" for name, value in self._layout.solution_env.items()]:
            programs.write(folder / _ORIGINAL, script)
            script = f"#!/bin/sh\nexec {shlex.join(['env', *variables, f'/solution/{_ORIGINAL}'])}\n"
        programs.write(folder / "solve.sh", script)


def _entries(path: Path) -> list[TypedKeys]:
    try:
        return TypeAdapter(list[TypedKeys]).validate_python(tables.read_yaml(path, list))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: `{first['loc'][-1]}`: {first['msg']}") from None


def _keys(entry: TypedKeys) -> str:
    if entry.block and (entry.append_enter or entry.command.endswith(("\n", "\r"))):
        return shlex.join(["run", f"{entry.max_timeout_sec:g}", entry.command.rstrip("\r\n")])
    enter = ["Enter"] if entry.append_enter else []
    return shlex.join(["press", f"{entry.min_timeout_sec:g}", entry.command, *enter])
