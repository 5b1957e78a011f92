"""Passes when a test runner exits with 0, no test fails and enough tests pass."""

import os
import re
from pathlib import Path

from episodes.checks import reports, witness
from episodes.checks.case import Case
from episodes.checks.reports import junit
from episodes.checks.reports.report import FAILED, Report, total
from episodes.workspace.room import Room
from sandbox.scratch import read_back
from versions.objects import Json

MAX_BYTES, MAX_FILES, MAX_LISTED, MAX_NAME, MAX_MESSAGE = 16 << 20, 1000, 2000, 300, 2000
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
_UNFINISHED = "the test runner stopped before it wrote its report"
_UNREADABLE = "no test results could be read from the output"


def grade(check: Json, case: Case) -> list[Json]:
    command = case.command(check)
    named = {name for pattern, names in _RUNNERS.items() if re.search(pattern, command) for name in names}
    ask_pytest = not check["report"] and not _OWN_REPORT.search(command)
    with case.room(check) as room:
        folder = _watch(room, case.manifest, ask_pytest)
        ran = case.run(room, check, check["run"])
        notes = _notes(folder)
        if "early" in notes:
            report, why = None, _UNFINISHED
        elif check["report"]:
            data = read_back(room.workspace, check["report"], MAX_BYTES)
            report, why = reports.read(data or b""), f"{check['report']} is missing or can't be read"
        else:
            report, why = _results(notes, case.output(ran, MAX_BYTES), named, ask_pytest)
    if report is None:
        flags = ["early_exit"] if why == _UNFINISHED and ran["passed"] else []
        unknown = dict.fromkeys(("tests_passed", "tests_failed", "tests_skipped", "tests_doc"))
        detail = "; ".join(filter(None, (ran["detail"], why)))
        return [ran | unknown | {"passed": False, "detail": detail, "flags": flags}]
    fault = _fault(report, check["min_tests"])
    return [
        ran
        | {
            "passed": ran["passed"] and not fault,
            "detail": "; ".join(filter(None, (ran["detail"], fault))),
            "tests_passed": report.passed,
            "tests_failed": report.failed,
            "tests_skipped": report.skipped,
            "tests_doc": case.objects.put_json(_listed(report)),
        }
    ]


def _fault(report: Report, floor: int) -> str:
    if report.failed:
        return f"{report.failed} of {report.passed + report.failed} tests failed"
    if not report.passed:
        return "no test passed"
    return f"only {report.passed} passed, and min_tests is {floor}" if report.passed < floor else ""


def _listed(report: Report) -> list[Json]:
    def cut(text: str, length: int) -> str:
        return text[:length].encode(errors="replace").decode()  # JSON can carry half a surrogate pair

    tests = sorted(report.tests, key=lambda test: test.status != FAILED)[:MAX_LISTED]
    return [
        {"name": cut(t.name, MAX_NAME), "status": t.status, "message": cut(t.message, MAX_MESSAGE)}
        for t in tests
    ]


def _watch(room: Room, manifest: Json, ask_pytest: bool) -> Path:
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
    env = dict(manifest["env"]) | room.env
    for name, (separator, value) in additions.items():
        room.env[name] = separator.join(filter(None, (value, env.get(name))))
    room.env |= {"RUNNER_WORKDIR": manifest["workdir"], "RUNNER_HIDDEN": manifest["hidden_at"]}
    return room.scratch.folder(witness.FOLDER, writable=True)


def _results(
    notes: dict[str, str], output: bytes, named: set[str], ask_pytest: bool
) -> tuple[Report | None, str]:
    """A runner that was to write a report is never taken at its printed word."""
    sessions = [
        t for name, t in notes.items() if name.endswith(".xml") and name != "nested.xml" and ask_pytest
    ]
    runs = [text for name, text in notes.items() if name.endswith(".unittest")]
    written = [*map(junit.parse, sessions), *map(witness.parse, runs)]
    owed = {"pytest"} if ask_pytest and "pytest" in named else set()
    if "python" in notes:
        owed |= {"unittest"}
    if None in written or (not written and owed & named):
        return None, _UNFINISHED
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
