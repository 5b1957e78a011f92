"""Runs a check's test command, and reads the results from the source that is hardest to forge.
For pytest that is the start-up hook's record, then JUnit XML, then the printed summary."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from episodes.checks.case import Case
from episodes.checks.testrun import parsers, runner_hooks
from episodes.checks.testrun.parsers import junit
from episodes.checks.testrun.report import Report, total
from episodes.records.assignment import Assignment
from episodes.records.check_result import CheckResult
from episodes.workspace.jail import Jail
from episodes.workspace.traits import traits_of
from sandbox.scratch import read_back
from versions.model.manifest import FrozenCheck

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
_AS_ANOTHER_USER = re.compile(r"(?<![\w./-])(sudo|su|runuser) ")
UNFINISHED = "the test runner stopped before it wrote its report"
_UNREADABLE = "no test results could be read from the output"


class Tested(NamedTuple):
    ran: CheckResult  # as the exit code alone would have it
    report: Report | None
    why: str  # why there is no report, if there is none
    skips: Sequence[tuple[str, str]] = ()  # see `runner_hooks.skips`


def run(check: FrozenCheck, case: Case, by_name: bool = False) -> Tested:
    """Runs the tests. With `by_name`, runners name every test, and pytest goes on past failures."""
    command = case.command(check)
    named = {name for pattern, names in _RUNNERS.items() if re.search(pattern, command) for name in names}
    loses_variables = traits_of(case.assignment).is_root and _AS_ANOTHER_USER.search(command)
    ask_pytest = not (check["report"] or _OWN_REPORT.search(command) or loses_variables)
    with case.jail(check) as jail:
        folder = _install_hooks(jail, case.assignment, check, ask_pytest, by_name)
        ran = case.run(jail, check, check["run"])
        hook_files = _read_hook_files(folder)
        if "early" in hook_files:
            return Tested(ran, None, UNFINISHED)
        skips = [
            skip
            for name, text in hook_files.items()
            if name.endswith(".skips")
            for skip in runner_hooks.skips(text)
        ]
        if check["report"]:
            data = jail.read_file(check["report"], MAX_BYTES)
            return Tested(
                ran, parsers.read(data or b""), f"{check['report']} is missing or can't be read", skips
            )
    return Tested(ran, *_results(hook_files, case.output(ran, MAX_BYTES).encode(), named, ask_pytest), skips)


def _install_hooks(
    jail: Jail, assignment: Assignment, check: FrozenCheck, ask_pytest: bool, by_name: bool
) -> Path:
    """Asks the runners for reports through the environment, so the command stays as it was written."""
    script = runner_hooks.PYTHON + runner_hooks.FOLLOW
    python = os.path.dirname(jail.add_file("witness/sitecustomize.py", script.encode()))
    preload = (
        runner_hooks.NODE + runner_hooks.NODE_BY_NAME
        if by_name and not check["report"]
        else runner_hooks.NODE
    )
    node = f"--require={jail.add_file('witness/node.cjs', preload.encode())}"
    # A command that sets its own PYTHONPATH still loads this one.
    site = ".local/lib/python3.{}/site-packages/usercustomize.py"
    jail.add_home_files({site.format(minor): script for minor in range(6, 18)})
    additions = {"PYTHONPATH": (":", python), "NODE_OPTIONS": (" ", node)}
    if ask_pytest:  # pytest expands the variable, which gives each session its own file
        additions["PYTEST_ADDOPTS"] = (" ", f"--junitxml={runner_hooks.FOLDER}/${{RUNNER_REPORT}}.xml")
    env = dict(assignment["env"]) | jail.env
    for name, (separator, value) in additions.items():
        jail.env[name] = separator.join(filter(None, (value, env.get(name))))
    jail.env |= {"RUNNER_WORKDIR": assignment["workdir"], "RUNNER_HIDDEN": assignment["hidden_at"]}
    jail.env |= {"RUNNER_PATH": python, "RUNNER_NODE": node, "RUNNER_BY_NAME": "1" if by_name else ""}
    return jail.scratch.folder(runner_hooks.FOLDER, writable=True)


def _results(
    hook_files: dict[str, str], output: bytes, named: set[str], ask_pytest: bool
) -> tuple[Report | None, str]:
    """Returns the results, or None and why. Printed output can't replace a report that was due."""
    sessions = [
        text
        for name, text in hook_files.items()
        if ask_pytest
        and name.endswith(".xml")
        and name != "nested.xml"
        and _hook_record_name(name) not in hook_files
    ]
    runs = [text for name, text in hook_files.items() if name.endswith((".unittest", ".pytest"))]
    written = [*map(junit.parse, sessions), *map(runner_hooks.parse, runs)]
    due = {"pytest"} if ask_pytest and "pytest" in named else set()
    if "python" in hook_files:
        due |= {"unittest"}
    if None in written or (not written and due & named):
        return None, UNFINISHED
    if written:
        others = named - {"pytest", "unittest"}
        return total([*written, parsers.read(output, others) if others else None]), ""
    if report := parsers.read(output, (named or set(parsers.PARSERS)) - due):
        return report, ""
    return None, _UNREADABLE + ("; `go test` needs -v or -json" if "go" in named else "")


def _hook_record_name(xml: str) -> str:
    """Returns the name of the hook's record that supersedes a JUnit report, and has the test ids too."""
    return xml.removesuffix(".xml") + ".pytest"


def _read_hook_files(folder: Path) -> dict[str, str]:
    hook_files, bytes_left = {}, MAX_BYTES
    os.chmod(folder, 0o700)  # the jail may have locked it
    names = set(os.listdir(folder))
    if len(names) > MAX_FILES:
        return {"early": ""}
    for name in sorted(names):
        is_replaced = name.endswith(".xml") and _hook_record_name(name) in names
        data = b"" if is_replaced else read_back(folder, name, bytes_left) or b""
        hook_files[name], bytes_left = data.decode(errors="replace"), bytes_left - len(data)
    return hook_files
