"""Converts an imported task's tests into its hidden files and the check that runs them."""

import re
import shlex
import shutil
from pathlib import Path

from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import programs, shell
from versions.importers.harbor.layouts import Layout

_REWARDS = ["/logs/verifier/reward.json", "/logs/verifier/reward.txt"]
_JUDGE = re.compile(r"\b(ANTHROPIC|OPENAI|GEMINI|OPENROUTER)_API_KEY\b")
_TERMINAL = "imported-terminal.sh"


class Verifier:
    def __init__(self, task: Path, layout: Layout) -> None:
        self.folder, self._layout = task / "tests", layout
        self._entry = layout.test_script.name
        entry = source.read(layout.test_script)
        code = {
            str(path.relative_to(self.folder)): path.read_text("utf-8-sig", errors="replace")
            for path in sorted(self.folder.rglob("*"))
            if path.suffix in (".py", ".sh") and path.is_file()
        }
        if _JUDGE.search("".join([entry, *code.values()])):
            raise InputError("its tests ask a model to judge")
        # Those that the entry script names come first, as they prepare the environment that it uses.
        named = [
            name for name in code if name.endswith(".sh") and f"/{name}" in entry and name != self._entry
        ]
        self.scripts = {name: source.read(self.folder / name) for name in named} | {self._entry: entry}
        self.python = {name: text for name, text in code.items() if name.endswith(".py")}

    def write(self, hidden: Path, scripts: dict[str, str], is_machine: bool) -> Json:
        """Fills `hidden`, with `scripts` in place of the original ones, and returns the check."""
        if self.folder.is_dir():
            shutil.copytree(self.folder, hidden, symlinks=True)
        for name, script in scripts.items():
            programs.write(hidden / name, script)
        variables = [f"{name}={value}" for name, value in self._layout.test_env.items()]
        line = shlex.join([*(["env", *variables] if variables else []), "bash", f"/tests/{self._entry}"])
        if is_machine:
            # Terminal-Bench's run-tests.sh expects a login shell.
            if not self._layout.is_harbor:
                programs.write(hidden / _TERMINAL, programs.text("terminal.sh"))
                line = f"sh /hidden/{_TERMINAL} {shlex.quote(line)}"
            # Tests may write in their folder. Naming the script lets the check see which runner it starts.
            line = f"test -f /hidden/{self._entry} && cp -R /hidden/. /tests && {line}"
        if self._layout.is_harbor:
            check: Json = {"name": "tests", "run": line, "reward": _REWARDS}
        else:
            line = line if self._ends_with_pytest() else f"{line}; true"
            check = {"name": "tests", "kind": "tests", "run": line}
        # Neither tool undoes any work, such as a package upgraded in the workdir's virtual environment.
        return check | {"leave": ["**"]} if is_machine else check

    def _ends_with_pytest(self) -> bool:
        """Says whether the script ends with pytest. If not, Terminal-Bench ignores its exit code."""
        last = shell.commands(self.scripts[self._entry])[-1:]
        return any("pytest" in (command.program, *command.arguments) for command in last)
