"""Converts an imported task's tests into its hidden files and the check that runs them."""

import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from versions import shell
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import programs
from versions.importers.harbor.layouts import Layout
from versions.importers.harbor.programs import HIDDEN

REWARDS_FOLDER = "/logs/verifier"
_REWARDS = [f"{REWARDS_FOLDER}/reward.json", f"{REWARDS_FOLDER}/reward.txt"]
_JUDGE = re.compile(r"\b(ANTHROPIC|OPENAI|GEMINI|OPENROUTER)_API_KEY\b")


@dataclass(frozen=True)
class Launch:
    """How the tests start on a machine. An empty user or folder is the image's."""

    user: str
    folder: str = "."
    before: list[str] = field(default_factory=list)  # shell commands, for root
    variables: list[str] = field(default_factory=list)  # the changes of injected/variables.sh


class Verifier:
    def __init__(self, task: Path, layout: Layout) -> None:
        self.folder, self._layout = task / "tests", layout
        self._entry = layout.test_script.name
        self.is_in_image = bool(layout.grader and layout.grader.has_tests)
        entry = (
            "" if self.is_in_image and not layout.test_script.exists() else source.read(layout.test_script)
        )
        code = {
            str(path.relative_to(self.folder)): path.read_text("utf-8-sig", errors="replace")
            for path in sorted(self.folder.rglob("*"))
            if path.suffix in (".py", ".sh") and path.is_file()
        }
        if _JUDGE.search("\n".join([entry, *code.values(), *layout.test_env])):
            raise InputError("its tests ask a model to judge")
        # Those that the entry script names come first, as they prepare the environment that it uses.
        named = [
            name for name in code if name.endswith(".sh") and f"/{name}" in entry and name != self._entry
        ]
        self.scripts = {name: source.read(self.folder / name) for name in named} | {self._entry: entry}
        self.python = {name: text for name, text in code.items() if name.endswith(".py")}

    def write(self, hidden: Path, scripts: dict[str, str], launch: Launch | None) -> Json:
        """Fills `hidden`, with `scripts` in place of the original ones, and returns the check.

        An ordinary jail has no `launch`.
        """
        if self.folder.is_dir():
            shutil.copytree(self.folder, hidden, symlinks=True)
        for name, script in scripts.items():
            programs.write(hidden / name, script)
        variables = [f"{name}={value}" for name, value in self._layout.test_env.items()]
        # Harbor has bash start the script, so that its first line counts. Terminal-Bench has bash read it.
        start = ["bash", *(["-c"] if self._layout.is_harbor else []), f"/tests/{self._entry}"]
        argv = [*(["env", *variables] if variables else []), *start]
        line = self._on_a_machine(argv, launch) if launch else shlex.join(argv)
        programs.write_named(line, HIDDEN, hidden / Path(HIDDEN).name)
        if self._layout.is_harbor:
            check: Json = {"name": "tests", "run": line, "reward": _REWARDS}
        else:
            line = line if self._ends_with_pytest() else f"{line}; true"
            check = {"name": "tests", "kind": "tests", "run": line}
        # Neither tool undoes any work, such as a package upgraded in the workdir's virtual environment.
        return check | {"leave": ["**"]} if launch else check

    def _on_a_machine(self, argv: list[str], launch: Launch) -> str:
        if not self._layout.is_harbor:  # run-tests.sh expects a login shell
            argv = ["sh", f"{HIDDEN}/terminal.sh", shlex.join(argv)]
        if (launch.user, launch.folder) != ("root", "."):
            argv = ["sh", f"{HIDDEN}/step.sh", launch.user, launch.folder, *argv]
        # Naming the script in /hidden lets the check see which runner it starts.
        steps = [f"test -f /hidden/{self._entry}"]
        # Tests may write in their folder.
        steps.append(f"chmod +x /tests/{self._entry}" if self.is_in_image else "cp -R /hidden/. /tests")
        if launch.user != "root":
            steps.append(f"chmod a+rwx {REWARDS_FOLDER}")
        line = " && ".join([*steps, *launch.before, shlex.join(argv)])
        if launch.variables:  # until then, PATH is the agent's and may lead to an artifact
            return shlex.join(
                ["/bin/sh", f"{HIDDEN}/variables.sh", *launch.variables, "--", "/bin/sh", "-c", line]
            )
        return line

    def _ends_with_pytest(self) -> bool:
        """Says whether the script ends with pytest. If not, Terminal-Bench ignores its exit code."""
        last = shell.commands(self.scripts[self._entry])[-1:]
        return any("pytest" in (command.program, *command.arguments) for command in last)
