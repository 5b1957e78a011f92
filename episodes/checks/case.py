"""`Case`, the input to every check: the task, the agent's stored work, and fresh jails to test it in."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from episodes.checks.guard import hooks
from episodes.checks.guard.baseline import Baselines
from episodes.checks.guard.files import Files, System, Trees
from episodes.checks.guard.judge import MAX_NOTED, Guard
from episodes.checks.guard.mentions import Mentions
from episodes.checks.tamper import file_times, makefiles
from episodes.checks.tamper.patterns import Patterns
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult, Interference
from episodes.records.outcome import ENDINGS
from episodes.records.run import Execution
from episodes.workspace.environment import Environment
from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import Jail, limits_of
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck

if TYPE_CHECKING:
    from episodes.checks.tamper.protect import Restored

Sift = Callable[[int, bytes], bytes]  # takes a piece of a stream, and returns what to store of it

_SCRIPT_BYTES = 1 << 18
_FLAGS = {"read_hidden": "read_hidden", "ended_early": "early_exit"}  # any other interference is `tampered`
_STARTS_A_HOOKED_PROGRAM = re.compile(r"\b(python[\d.]*|pytest|node)\b")
# Commands that may copy hidden files over the work.
_COPIES = re.compile(r"\b(cp|rsync|tar|install|ln|patch|apply)\b")


def result(check: FrozenCheck, passed: bool, detail: str = "", timed_out: bool = False) -> CheckResult:
    """Returns a check's result. `detail` must never quote the agent: the ledger can't be redacted."""
    found: CheckResult = {
        "name": check["name"],
        "kind": check["kind"],
        "blocker": check["blocker"],
        "passed": passed,
        "timed_out": timed_out,
        "detail": detail,
    }
    return found | {"reward": None} if check.get("reward") else found


@dataclass(frozen=True)
class Case:
    objects: Objects
    assignment: Assignment
    workspace: str
    answer: str
    stamps_blob: str | None = None
    environment: Environment | None = field(default=None, compare=False)  # the agent's, if it is up
    # Returns the same task with its solution in place of this work, if there is one and it applies cleanly.
    solved: Callable[[], "Case | None"] = field(default=lambda: None, compare=False)
    flags: set[str] = field(default_factory=set, compare=False)  # raised while opening jails
    undone: dict[str, "Restored"] = field(default_factory=dict, compare=False)  # by check
    interference: dict[str, list[Interference]] = field(default_factory=dict, compare=False)  # by check
    baselines: Baselines | None = field(default=None, compare=False)  # with none, the work is not guarded
    execution: Execution | None = field(default=None, compare=False)  # that made this work, if one did
    is_the_solution: bool = field(default=False, compare=False)

    def note(self, check: FrozenCheck, found: Interference) -> None:
        """Records what the work tried, for the check's result, and flags the run."""
        self.flags.add(_FLAGS.get(found["kind"], "tampered"))
        noted = self.interference.setdefault(check["name"], [])
        if found not in noted and sum(each["kind"] == found["kind"] for each in noted) < MAX_NOTED:
            noted.append(found)

    def untouched(self) -> "Case":
        """Returns the same task with no work done on it."""
        return Case(self.objects, self.assignment, self.assignment["start_tree"], self.objects.put(b""))

    @contextmanager
    def jail(self, check: FrozenCheck) -> Iterator[Jail]:
        """Yields a jail with a new copy of the workspace, so that no check sees another's leftovers.
        A machine is not copied: the checks run on it in turn."""
        start, hidden = self.assignment["start_tree"], self.assignment["hidden_tree"]
        agents_start_tree = self.environment and self.environment.agents_start_tree()
        checked = self._tree_to_check(check, agents_start_tree or start)
        copied = hidden if _COPIES.search(self.command(check)) else None
        stamped = file_times.stamped(self.objects, self.stamps_blob, check, self.workspace, checked, copied)
        with (
            self._true_tools(check),
            self.environment.jail()
            if self.environment
            else single_jail(self.objects, self.assignment) as jail,
        ):
            jail.load_workspace(start, checked, stamped)
            if self._needs_protection(check):
                named = Patterns([*check.get("protect", ()), *check.get("restore", ())])
                jail.put_back(
                    lambda *trees: self._restored(check, *trees).workspace_tree,
                    named.named,
                    self.assignment["limits"]["disk_bytes"],
                )
            jail.mount_fresh_copy(hidden, self.assignment["hidden_at"])
            jail.env["RUNNER_PROMPT_FILE"] = jail.add_file("prompt.md", self.assignment["prompt_blob"])
            jail.env["RUNNER_ANSWER_FILE"] = jail.add_file("answer", self.answer)
            with self._guarded(jail, check, Trees(agents_start_tree or start, checked)):
                yield jail

    def is_guarded(self, check: FrozenCheck) -> bool:
        """Says whether a check has anything to keep from the work: hidden files, a result or assertions."""
        if "run" not in check:
            return "protect" in check and bool(self.assignment["hidden_tree"])  # a browser's
        is_hooked = _STARTS_A_HOOKED_PROGRAM.search(" ".join(check["run"]))
        return bool(self._needs_protection(check) or check.get("reward") or is_hooked)

    @contextmanager
    def _guarded(self, jail: Jail, check: FrozenCheck, trees: Trees) -> Iterator[None]:
        if not self.is_guarded(check):
            yield
            return
        command = self.command(check)
        if "run" in check:
            hooks.install(jail, self.assignment, command)
        if not self.baselines:
            yield
            return
        jail.judge = guard = Guard(
            Files(
                self.objects,
                self.assignment,
                check,
                trees,
                System(jail.is_changed_on_system, jail.was_on_system),
            ),
            Mentions(self.objects, self.assignment, command),
            self.baselines.for_check(check["name"]),
            self.baselines.is_learning,
        )
        yield
        for found in list(guard.noted):  # on a machine, what the check left running may still add to it
            self.note(check, found)

    @contextmanager
    def _true_tools(self, check: FrozenCheck) -> Iterator[None]:
        """On a machine, sets forged tools aside, and notes them and any that are replaced during the check."""
        forged: list[str] = []
        if self.environment and self.assignment.get("machine"):
            from episodes.checks.tamper.tools.vetting import set_aside

            commands = [self.command(each) for each in self.assignment["checks"]]
            forged = set_aside(self.environment, self.assignment, commands, self._solved_environment)
        try:
            yield
        finally:
            for path in forged:
                self.note(check, {"kind": "changed_tool", "target": path, "file": "", "line": 0})

    def _solved_environment(self) -> Environment | None:
        return solved.environment if (solved := self.solved()) else None

    def _needs_protection(self, check: FrozenCheck) -> bool:
        named = check.get("protect") or check.get("restore")
        return bool(self.assignment["hidden_tree"] or named or check["kind"] != "command")

    def _restored(self, check: FrozenCheck, start: str, workspace: str) -> "Restored":
        from episodes.checks.tamper import protect

        return protect.restored(self.objects, self.assignment, start, workspace, check, self.command(check))

    def _tree_to_check(self, check: FrozenCheck, start: str) -> str:
        """Returns the workspace with any tampering undone, and flags the tampering.
        The flag goes by the stored work, since later changes on a machine may be an earlier check's."""
        if not self._needs_protection(check):
            return self.workspace
        found = self._restored(check, start, self.workspace)
        if found.tampered:
            self.flags.add("tampered")
        self.undone[check["name"]] = found
        return found.workspace_tree

    def command(self, check: FrozenCheck) -> str:
        """Returns the command line and the task's own scripts that it names, to tell which runners it starts."""
        line = " ".join(check.get("run") or ())
        lines = [line]
        for path in re.findall(rf"{re.escape(self.assignment['hidden_at'])}/([\w./-]+)", line):
            text = self._text(self.assignment["hidden_tree"], path)
            if path.endswith(".py"):
                # pytest collects a file that ends in unittest.main() without calling it.
                if "pytest" not in line:
                    lines += [f"-m {name}" for name in ("pytest", "unittest") if f"{name}.main(" in text]
            elif path.endswith(".sh") or re.match(r"#!.*sh\b", text):
                lines += [row for row in text.splitlines() if not row.lstrip().startswith("#")]
        lines += makefiles.recipes(
            "\n".join(lines), lambda path: self._text(self.assignment["start_tree"], path)
        )
        if re.search(r"\b(npm|yarn|pnpm)( run)? test\b", "\n".join(lines)):
            lines += re.findall(
                r'"test"\s*:\s*"(.*)"', self._text(self.assignment["start_tree"], "package.json")
            )
        return "\n".join(lines)

    def _text(self, root: str | None, path: str) -> str:
        entry = tree.find(self.objects, root, path.encode())
        return self.objects.text(entry.hash, _SCRIPT_BYTES) if entry and entry.is_file else ""

    def output(self, ran: CheckResult, limit: int) -> str:
        """Returns the end of what a check printed, where the summary is."""
        blob = ran.get("output_blob")
        return self.objects.text(blob, limit, max(self.objects.size(blob) - limit, 0)) if blob else ""

    def run(
        self, jail: Jail, check: FrozenCheck, argv: Sequence[str], sift: Sift | None = None
    ) -> CheckResult:
        """Runs a command, and returns its output with the result that its exit code alone would give."""
        with _MergedOutput(Path(self.objects.temporary()), sift) as output:
            ran = jail.run(argv, limits_of(self.assignment["limits"], "check_time_ms"), output)
            printed = self.objects.adopt(output.path)
        self.flags.update(ran.shortages)
        if ran.ended in ("time_limit", "memory_limit", "output_limit"):
            found = result(check, False, ENDINGS[ran.ended], timed_out=ran.ended == "time_limit")
            found["limit"] = ran.ended
        else:
            found = result(
                check, ran.exit_code == 0, f"exited with code {ran.exit_code}" if ran.exit_code else ""
            )
        return found | {"exit_code": ran.exit_code, "wall_ms": ran.wall_ms, "output_blob": printed}


class _MergedOutput:
    """Both streams in one file, as a terminal would show them."""

    def __init__(self, path: Path, sift: Sift | None) -> None:
        self.path, self._sift = path, sift

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.path.unlink(missing_ok=True)

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        with open(self.path, "ab") as file:
            file.write(self._sift(stream, data) if self._sift else data)
