"""Recognises the kind of project that a commit's tests belong to, and returns its environment."""

import re
from collections.abc import Callable
from dataclasses import replace

from versions.errors import InputError
from versions.importers.commits import cargo, compiled, npm, python, workspaces
from versions.importers.commits.environment import PATH, Environment
from versions.importers.commits.history import Commit

# The file that marks each kind of project, and the endings of its tests.
_KINDS = {
    "Cargo.toml": r"\.rs$",
    "go.mod": r"\.go$",
    "pom.xml": r"\.(java|kt|scala|groovy)$",
    "CMakeLists.txt": r"\.(c|cc|cpp|cxx|h|hpp)$",
    "package.json": r"\.[cm]?[jt]sx?$",
}
PYTHON = "Python"


def kind_of(commit: Commit) -> str | None:
    """Returns the file that marks the project, or PYTHON. If it has several, the changed tests decide."""
    tests = [change.path for change in commit.changes if change.is_test]
    marks = [mark for mark in _KINDS if mark in commit.files]
    if "package.json" in marks and not (npm.is_project(commit) or workspaces.members(commit)):
        marks.remove("package.json")
    matching = [mark for mark in marks if any(re.search(_KINDS[mark], path) for path in tests)]
    is_packaged = any(map(python.PACKAGING.fullmatch, commit.files))
    if any(path.endswith(".py") for path in tests) and (is_packaged or not matching):
        return PYTHON
    return next(iter([*matching, *marks]), PYTHON if python.is_project(commit) else None)


class Environments:
    """Works out each commit's environment. `metadata` builds a Python package and returns its METADATA file."""

    def __init__(self, metadata: Callable[[Commit], str], setup: str | None, test: str | None) -> None:
        self._metadata, self._setup, self._test = metadata, setup, test
        self._npm = npm.Projects()

    def of_commit(self, commit: Commit, parent: Commit) -> Environment:
        kind = kind_of(commit)
        if kind is None and not self._test:
            raise InputError("it is no kind of project that is known; give --toolchain, --setup and --test")
        if kind == PYTHON and not workspaces.is_uv_workspace(parent):
            found = self._python(commit, parent)
        elif kind == "package.json" and not workspaces.members(commit):
            found = self._node(commit, parent)
        elif kind is None or (self._setup and self._test):
            found = Environment("", None)
        else:
            found = _on_debian(kind, commit, parent)
        if self._setup:
            found = replace(found, keys=found.keys | {"setup": self._setup})
        return Environment(self._test, None, keys=found.keys) if self._test else found

    def _python(self, commit: Commit, parent: Commit) -> Environment:
        if self._setup:
            return replace(python.PYTEST, keys={"toolchain": {"pip": ["pip"]}})
        if self._test and not any(change.path.endswith(".py") for change in commit.changes if change.is_test):
            return python.PYTEST
        return replace(python.PYTEST, keys=python.keys(commit, parent, self._metadata))

    def _node(self, commit: Commit, parent: Commit) -> Environment:
        found = Environment("", None) if self._test else npm.commands(commit)
        if self._setup:
            return replace(found, keys={"env": {"PATH": f"/workspace/node_modules/.bin:{PATH}"}})
        return replace(found, keys=self._npm.toolchain(commit, parent))


def _on_debian(kind: str, commit: Commit, parent: Commit) -> Environment:
    match kind:
        case "Cargo.toml":
            return cargo.environment(commit, parent)
        case "package.json":
            return workspaces.of_node(commit, parent)
        case "Python":
            return workspaces.of_uv(parent)
    return {"go.mod": compiled.GO, "pom.xml": compiled.MAVEN, "CMakeLists.txt": compiled.CMAKE}[kind]
