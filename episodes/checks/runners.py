"""Runs a check's test command, and reads the results from the source that is hardest to forge."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from episodes.checks import reports, witness
from episodes.checks.case import Case
from episodes.checks.report import Report, total
from episodes.checks.reports import junit
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.workspace.room import Room
from sandbox.scratch import read_back
from versions.manifest import FrozenCheck

MAX_BYTES, MAX_FILES = 16 << 20, 1000
_RUNNERS = {  # how a command names each, and the printed formats that it can then produce
    r"(?<![\w.-])py\.?test(?![\w./=-])": ("pytest",),
    r"-m +unittest\b": ("unittest",),
    r"\bgo +test\b": ("go",),
    r"\bcargo +test\b": ("cargo",),
    r"\bjest\b": ("jest", "tap"),
    r"\bvitest\b": ("vitest", "tap"),
    r"\bmocha\b": ("mocha", "tap"),
    r"\bnode\b.* --test\b": ("node", "tap"),
}
_OWN_REPORT = re.compile(r"junit-?xml|PYTEST_ADDOPTS|\benv +-i\b")
UNFINISHED = "the test runner stopped before it wrote its report"
_UNREADABLE = "no test results could be read from the output"


class Tested(NamedTuple):
    ran: CheckResult  # as the exit code alone would have it
    report: Report | None
    why: str  # there is no report


def run(check: FrozenCheck, case: Case) -> Tested:
    command = case.command(check)
    named = {name for pattern, names in _RUNNERS.items() if re.search(pattern, command) for name in names}
    ask_pytest = not check["report"] and not _OWN_REPORT.search(command)
    with case.room(check) as room:
        folder = _watch(room, case.assignment, ask_pytest)
        ran = case.run(room, check, check["run"])
        notes = _notes(folder)
        if "early" in notes:
            return Tested(ran, None, UNFINISHED)
        if check["report"]:
            data = read_back(room.workspace, check["report"], MAX_BYTES)
            return Tested(ran, reports.read(data or b""), f"{check['report']} is missing or can't be read")
    return Tested(ran, *_results(notes, case.output(ran, MAX_BYTES).encode(), named, ask_pytest))


def _watch(room: Room, assignment: Assignment, ask_pytest: bool) -> Path:
    """Asks the runners for reports through the environment, so the command stays as it was written."""
    python = room.give("witness/sitecustomize.py", witness.PYTHON.encode())
    # A command that sets its own PYTHONPATH still loads this one.
    site = ".local/lib/python3.{}/site-packages/usercustomize.py"
    room.furnish_home({site.format(minor): witness.PYTHON for minor in range(6, 18)})
    additions = {
        "PYTHONPATH": (":", os.path.dirname(python)),
        "NODE_OPTIONS": (" ", f"--require={room.give('witness/node.cjs', witness.NODE.encode())}"),
    }
    if ask_pytest:  # pytest expands the variable, which gives each session its own file
        additions["PYTEST_ADDOPTS"] = (" ", f"--junitxml={witness.FOLDER}/${{RUNNER_REPORT}}.xml")
    env = dict(assignment["env"]) | room.env
    for name, (separator, value) in additions.items():
        room.env[name] = separator.join(filter(None, (value, env.get(name))))
    room.env |= {"RUNNER_WORKDIR": assignment["workdir"], "RUNNER_HIDDEN": assignment["hidden_at"]}
    return room.scratch.folder(witness.FOLDER, writable=True)


def _results(
    notes: dict[str, str], output: bytes, named: set[str], ask_pytest: bool
) -> tuple[Report | None, str]:
    """Returns the results, or None and the reason.

    A runner that was to write a report is never taken at its printed word.
    """
    sessions = [
        t for name, t in notes.items() if name.endswith(".xml") and name != "nested.xml" and ask_pytest
    ]
    runs = [text for name, text in notes.items() if name.endswith(".unittest")]
    written = [*map(junit.parse, sessions), *map(witness.parse, runs)]
    owed = {"pytest"} if ask_pytest and "pytest" in named else set()
    if "python" in notes:
        owed |= {"unittest"}
    if None in written or (not written and owed & named):
        return None, UNFINISHED
    if written:
        others = named - {"pytest", "unittest"}
        return total([*written, reports.read(output, others) if others else None]), ""
    if report := reports.read(output, (named or set(reports.PARSERS)) - owed):
        return report, ""
    return None, _UNREADABLE + ("; `go test` needs -v or -json" if "go" in named else "")


def _notes(folder: Path) -> dict[str, str]:
    notes, room = {}, MAX_BYTES
    os.chmod(folder, 0o700)  # the jail may have locked it
    for number, name in enumerate(sorted(os.listdir(folder))):
        if number == MAX_FILES:
            return {"early": ""}
        data = read_back(folder, name, room) or b""
        notes[name], room = data.decode(errors="replace"), room - len(data)
    return notes
