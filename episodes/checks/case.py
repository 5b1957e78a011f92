"""What a check is given: the stored work, and fresh jails in which to look at it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.workspace.room import Room, limits_of
from versions import tree
from versions.manifest import FrozenCheck
from versions.objects import Objects

_SCRIPT_BYTES = 1 << 18
_WHY = {
    "time_limit": "ran out of time",
    "memory_limit": "ran out of memory",
    "output_limit": "printed more than the output limit",
}


def result(check: FrozenCheck, passed: bool, detail: str = "", timed_out: bool = False) -> CheckResult:
    """Returns a check's result.

    `detail` goes into the ledger, where nothing can be redacted, so it never quotes the agent.
    """
    return {
        "name": check["name"],
        "kind": check["kind"],
        "blocker": check["blocker"],
        "passed": passed,
        "timed_out": timed_out,
        "detail": detail,
    }


@dataclass(frozen=True)
class Case:
    objects: Objects
    assignment: Assignment
    workspace: str
    answer: str
    flags: set[str] = field(default_factory=set, compare=False)  # raised while making rooms

    @contextmanager
    def room(self, check: FrozenCheck) -> Iterator[Room]:
        """Yields a jail with a new copy of the workspace, so no check sees another's leftovers."""
        workspace = self.workspace
        if self.assignment["hidden_tree"] or check.get("protect") or check["kind"] != "command":
            from episodes.checks import protect

            workspace, tampered = protect.restored(
                self.objects, self.assignment, workspace, check, self.command(check)
            )
            if tampered:
                self.flags.add("tampered")
        with Room(self.objects, self.assignment) as room:
            room.lay(self.assignment["start_tree"], then=workspace)
            room.show(self.assignment["hidden_tree"], self.assignment["hidden_at"])
            room.env["RUNNER_PROMPT_FILE"] = room.give("prompt.md", self.assignment["prompt_blob"])
            room.env["RUNNER_ANSWER_FILE"] = room.give("answer", self.answer)
            yield room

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

    def run(self, room: Room, check: FrozenCheck, argv: Sequence[str]) -> CheckResult:
        """Runs a command, and returns its output with the result that its exit code alone would give."""
        with _Merged(Path(self.objects.temporary())) as output:
            ran = room.run(argv, limits_of(self.assignment["limits"], "check_time_ms"), output)
            printed = self.objects.adopt(output.path)
        passed = ran.ended == "exited" and ran.exit_code == 0
        detail = _WHY.get(ran.ended) or (f"exited with code {ran.exit_code}" if ran.exit_code else "")
        found = result(check, passed, detail, timed_out=ran.ended == "time_limit")
        return found | {"exit_code": ran.exit_code, "wall_ms": ran.wall_ms, "output_blob": printed}


class _Merged:
    """Both streams in one file, as a terminal would show them."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.path.unlink(missing_ok=True)

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        with open(self.path, "ab") as file:
            file.write(data)
