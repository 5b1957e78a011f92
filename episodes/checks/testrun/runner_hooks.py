"""Asks the test runners in a check's jail to record their results, with the programs in `injected/`.

It goes through the environment, so the command stays as it was written, and may reach a runner by any route.
"""

import functools
import json
import re
from pathlib import Path

from episodes.checks.case import Case
from episodes.workspace.jail import RUNNER, Jail
from versions.files import tree
from versions.model.manifest import FrozenCheck

REPORTS = f"{RUNNER}-reports"
_HOOKS = f"{RUNNER}/hooks"
_PROGRAMS = (
    "preload.cjs",
    "vitest-reporter.mjs",
    "go-tool.sh",
    "reporter.go",
    "cargo-runner.sh",
    "rustdoc.sh",
    "java-reports.sh",
)
_RUST_TARGETS = [f"{cpu}_UNKNOWN_LINUX_{libc}" for cpu in ("X86_64", "AARCH64") for libc in ("GNU", "MUSL")]
# A test could take a wrapper for the program being installed, so each is there only if the command calls for it.
_WRAPPERS = {"ctest": r"\bctest\b", "go": r"\bgo +test\b", "node": r"\bNODE_OPTIONS\b"}
_LOOKS_UP_PROGRAMS = re.compile(r"\b(which|command -v|type|hash) +(-\w +)?(ctest|go|node)\b")
_JAVA_COMMAND = re.compile(r"(?<![\w.-])(mvnw?|gradlew?)(?![\w./-])")
_JAVA_PROJECTS = (
    b"pom.xml",
    b"build.gradle",
    b"build.gradle.kts",
    b"settings.gradle",
    b"settings.gradle.kts",
)


@functools.cache
def _source(name: str) -> str:
    return (Path(__file__).parent / "injected" / name).read_text()


def install(jail: Jail, case: Case, check: FrozenCheck, by_name: bool) -> Path:
    """Adds the hooks to a jail, and returns the host's path of the folder that they write to."""
    for name in _PROGRAMS:
        jail.add_file(f"hooks/{name}", _source(name).encode(), executable=name.endswith(".sh"))
    jail.add_file("hooks/python/sitecustomize.py", _source("startup.py").encode())
    # A command that sets its own PYTHONPATH still loads this one.
    site = ".local/lib/python3.{}/site-packages/usercustomize.py"
    jail.add_home_files({site.format(minor): _source("startup.py") for minor in range(6, 18)})
    if not check["report"] and not _LOOKS_UP_PROGRAMS.search(command := case.command(check)):
        _add_wrappers(jail, command)
    variables = _variables(has_own_report=bool(check["report"]))
    env = dict(case.assignment["env"]) | jail.env
    for name, separator, value in variables:
        own = env.get(name)
        jail.env[name] = f"{value}{separator}{own}" if own and separator else own or value
    jail.env |= {
        "RUNNER_WORKDIR": case.assignment["workdir"],
        "RUNNER_HIDDEN": case.assignment["hidden_at"],
        "RUNNER_HOOKS": json.dumps(variables),
        "RUNNER_BY_NAME": "1" if by_name else "",
        "RUNNER_OWN_REPORT": "1" if check["report"] else "",
    }
    return jail.scratch.folder(REPORTS, writable=True)


def _variables(has_own_report: bool) -> list[tuple[str, str, str]]:
    """Returns each variable's name, separator and value. With no separator, a task's own value wins."""
    # These two also notice skips and early exits.
    always = [
        ("PYTHONPATH", ":", f"{_HOOKS}/python"),
        ("NODE_OPTIONS", " ", f"--require={_HOOKS}/preload.cjs"),
    ]
    if has_own_report:
        return always
    return [
        *always,
        ("PYTEST_ADDOPTS", " ", f"--junitxml={REPORTS}/pytest.xml"),  # startup.py removes it, if it is loaded
        ("GOFLAGS", " ", f"-toolexec={_HOOKS}/go-tool.sh -count=1"),  # a cached result would run no hook
        ("RUSTDOC", "", f"{_HOOKS}/rustdoc.sh"),
        *((f"CARGO_TARGET_{target}_RUNNER", "", f"{_HOOKS}/cargo-runner.sh") for target in _RUST_TARGETS),
    ]


def _add_wrappers(jail: Jail, command: str) -> None:
    names = [name for name, pattern in _WRAPPERS.items() if re.search(pattern, command)]
    for name in names:
        jail.add_file(f"hooks/bin/{name}", _source("wrapper.sh").encode(), executable=True)
    if names:
        jail.put_on_path(f"{_HOOKS}/bin")


def argv(case: Case, check: FrozenCheck) -> list[str]:
    """Returns a check's command, inside a script that gathers the reports of Maven and Gradle if it may run them."""
    is_named = _JAVA_COMMAND.search(case.command(check))
    is_project = any(tree.find(case.objects, case.workspace, name) for name in _JAVA_PROJECTS)
    if check["report"] or not (is_named or is_project):
        return list(check["run"])
    return [f"{_HOOKS}/java-reports.sh", "remove" if is_named else "keep", *check["run"]]
