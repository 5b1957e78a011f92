"""Asks the test runners in a check's jail to record their results, with the programs in `injected/`."""

import re
from pathlib import Path

from episodes.checks.case import Case
from episodes.checks.guard import hooks
from episodes.checks.guard.files import REPORTS
from episodes.checks.guard.hooks import HOOKS
from episodes.workspace.jail import Jail
from versions.files import tree
from versions.model.manifest import FrozenCheck

_RUST_TARGETS = [f"{cpu}_UNKNOWN_LINUX_{libc}" for cpu in ("X86_64", "AARCH64") for libc in ("GNU", "MUSL")]
_VARIABLES = [
    ("PYTEST_ADDOPTS", " ", f"--junitxml={REPORTS}/pytest.xml"),  # the hook removes it, if it is loaded
    ("GOFLAGS", " ", f"-toolexec={HOOKS}/go-tool.sh -count=1"),  # a cached result would run no hook
    ("RUSTDOC", "", f"{HOOKS}/rustdoc.sh"),
    *((f"CARGO_TARGET_{target}_RUNNER", "", f"{HOOKS}/cargo-runner.sh") for target in _RUST_TARGETS),
]
_WRAPPERS = {"ctest": r"\bctest\b", "go": r"\bgo +test\b"}
_JAVA_COMMAND = re.compile(r"(?<![\w.-])(mvnw?|gradlew?)(?![\w./-])")
_JAVA_PROJECTS = (
    b"pom.xml",
    b"build.gradle",
    b"build.gradle.kts",
    b"settings.gradle",
    b"settings.gradle.kts",
)


def install(jail: Jail, case: Case, check: FrozenCheck, by_name: bool) -> Path:
    """Adds the hooks to those of the guard, and returns the host's path of the folder that they write to."""
    hooks.add_programs(jail, case.assignment, Path(__file__).parent / "injected", "_coldbench/")
    if not check["report"]:
        hooks.add_wrappers(jail, case.command(check), _WRAPPERS)
        hooks.add_variables(jail, case.assignment, _VARIABLES)
    jail.env |= {
        "RUNNER_BY_NAME": "1" if by_name else "",
        "RUNNER_OWN_REPORT": "1" if check["report"] else "",
    }
    return jail.scratch.folder(REPORTS, writable=True)


def argv(case: Case, check: FrozenCheck) -> list[str]:
    """Returns a check's command, inside a script that gathers the reports of Maven and Gradle if it may run them."""
    is_named = _JAVA_COMMAND.search(case.command(check))
    is_project = any(tree.find(case.objects, case.workspace, name) for name in _JAVA_PROJECTS)
    if check["report"] or not (is_named or is_project):
        return list(check["run"])
    return [f"{HOOKS}/java-reports.sh", "remove" if is_named else "keep", *check["run"]]
