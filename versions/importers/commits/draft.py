"""Writes git commits as task folders (prompt, hidden tests, solution) and their benchmark.toml."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

import tomlkit

from versions.config.task_edit import multiline_array
from versions.errors import InputError
from versions.importers import folders
from versions.importers.commits import history, prompt
from versions.importers.commits.environment import Environment, TaskKeys
from versions.importers.commits.history import Change, Commit
from versions.tests_layout import DEPENDENCIES, all_tests

MAX_FILES = 50
_COPY = "cp -R --remove-destination {}/. ."


def skip_reason(commit: Commit, was_named: bool) -> str | None:
    """Returns the reason why a commit can't be a task, if its changes alone show one."""
    if not commit.parent:
        return "it has no parent to start from; if the clone is shallow, run `git fetch --unshallow`"
    has_tests = any(change.is_test and change.blob for change in commit.changes)
    has_source = any(change.is_source or (was_named and not change.is_test) for change in commit.changes)
    if not (has_tests and has_source):
        return f"it changes no {'source' if has_tests else 'test' if has_source else 'source and no test'}"
    if len(commit.changes) > MAX_FILES and not was_named:
        return f"it changes {len(commit.changes)} files, and over {MAX_FILES} is seldom one task"
    if any(change.mode == history.SUBMODULE for change in commit.changes):
        return "it changes a submodule"
    if any(
        not change.path.isprintable() or {"..", ".git"} & set(change.path.split("/"))
        for change in commit.changes
    ):
        return "it changes a file whose name can't be written safely"
    return None


def name_of(commit: Commit) -> str:
    words = re.findall(r"[a-z0-9]+", prompt.subject(commit.message).lower())
    return "-".join([commit.id[:8], *words[:5]])[:60]


def write_files(commit: Commit, folder: Path) -> None:
    """Writes all of a task but its task.toml."""
    if not (text := prompt.draft(commit.message, commit.added_code())):
        raise InputError("its message says nothing that could be a prompt")
    tests, others = _tests(commit), [change for change in commit.changes if not change.is_test]
    _write(commit, tests, folder / "hidden")
    _write(commit, others, folder / "solution/files")
    steps = [
        "#!/bin/sh -e",
        *_removal(others),
        _COPY.format("/solution/files") if any(c.blob for c in others) else "",
    ]
    folders.write(folder, {"prompt.md": text, "solution/solve.sh": "\n".join(steps) + "\n"})


def _tests(commit: Commit) -> list[Change]:
    return [change for change in commit.changes if change.is_test]


def _write(commit: Commit, changes: list[Change], folder: Path) -> None:
    for change in changes:
        if change.blob:
            path = folder / change.path
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{change.path} lies behind a link")
            if change.mode == history.LINK:
                path.symlink_to(os.fsdecode(commit.content(change.blob)))
            else:
                path.write_bytes(commit.content(change.blob))
                path.chmod(0o755 if change.mode == history.EXECUTABLE else 0o644)


def _removal(changes: list[Change]) -> list[str]:
    removed = [change.path for change in changes if not change.blob]
    return [shlex.join(["rm", "-f", "--", *removed])] if removed else []


def own_tests(commit: Commit, environment: Environment) -> str | None:
    """Returns a command that runs only the test files that the commit changed, if there is one."""
    if environment.some_packages:
        return environment.some_packages
    files = [
        change.path
        for change in _tests(commit)
        if change.blob and re.search(environment.runnable, change.path)
    ]
    return f"{environment.some_files} {shlex.join(files)}" if files and environment.some_files else None


def check(commit: Commit, command: str, environment: Environment) -> dict[str, str | list[str]]:
    """Returns a check that puts the old tests back, lays the commit's over them, and runs a command."""
    return {
        "name": "tests",
        "kind": "tests",
        "run": " && ".join([*_removal(_tests(commit)), _COPY.format("/hidden"), command]),
        "restore": all_tests(commit.files)
        + [DEPENDENCIES] * (DEPENDENCIES in environment.keys.get("setup", "")),
    }


def write_settings(folder: Path, name: str, tasks: dict[str, TaskKeys]) -> None:
    """Writes each task.toml, and a benchmark.toml with what all of them share."""
    first, *_ = tasks.values()
    shared = {
        key: value
        for key, value in first.items()
        if key not in ("commit", "checks") and all(task.get(key) == value for task in tasks.values())
    }
    common = {
        key: value
        for key, value in first["checks"][0].items()
        if not key.endswith("_to_pass")
        and all(task["checks"][0].get(key) == value for task in tasks.values())
    }
    common = common if {"name", "run"} <= common.keys() else {}
    files = {"benchmark.toml": {"name": name, **shared} | ({"checks": [common]} if common else {})}
    for task, keys in tasks.items():
        own = {key: value for key, value in keys["checks"][0].items() if key == "name" or key not in common}
        files[f"tasks/{task}/task.toml"] = {
            key: value for key, value in keys.items() if key not in shared
        } | {"checks": [own]}
    folders.write(folder, {path: tomlkit.dumps(_readable(keys)) for path, keys in files.items()})


def _readable(value: object) -> Any:
    """Gives each item of a long list its own line, and each check its own [[checks]]."""
    if isinstance(value, dict):
        return {key: _readable(inner) for key, inner in value.items() if inner != []}
    if isinstance(value, list) and isinstance(value[0], dict):
        return [_readable(inner) for inner in value]
    return multiline_array(value) if isinstance(value, list) and len(str(value)) > 80 else value
