"""Reads git commits, and sorts the files that each changed into tests, source and the rest."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from versions.errors import InputError
from versions.freeze import git
from versions.tests_layout import tests_pattern

_NOT_SOURCE = re.compile(
    r"(^|/)\.|^(docs?|examples?|benchmarks?)/|\.(md|rst|txt|lock|ini|cfg|toml|ya?ml)$"
    r"|(^|/)(package(-lock)?\.json|setup\.py|noxfile\.py|[A-Z_.]+)$"
)
_CODE = re.compile(r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|c|h|cc|cpp|java|rb|sh)$|(^|/)[^./]+$")
LINK, EXECUTABLE, SUBMODULE = "120000", "100755", "160000"


class Change(NamedTuple):
    path: str
    mode: str  # afterwards, as git writes it
    blob: str | None  # None if the file was removed
    is_test: bool

    @property
    def is_source(self) -> bool:
        return not self.is_test and not _NOT_SOURCE.search(self.path)


@dataclass(frozen=True)
class Commit:
    repository: Path
    id: str

    @cached_property
    def parent(self) -> "Commit | None":
        """The first parent, or None for a root commit."""
        parent = git.resolve(self.repository, f"{self.id}^")
        return Commit(self.repository, parent) if parent else None

    @cached_property
    def message(self) -> str:
        return git.git(self.repository, "log", "-1", "--format=%B", self.id, "--").decode(errors="replace")

    @cached_property
    def changes(self) -> list[Change]:
        listing = git.raw_output(
            self.repository, "diff-tree", "-r", "-z", "--no-renames", f"{self.id}^", self.id, "--"
        )
        fields = [os.fsdecode(field) for field in listing.split(b"\0")[:-1]]
        changes, new_data = [], []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, blob, status = header.split()
            changes.append(
                Change(path, mode, None if status == "D" else blob, tests_pattern(path) is not None)
            )
            if status == "A" and not _CODE.search(path):
                new_data.append(path)
        # A new data file that the tests name counts as a test, wherever it is: no agent could write it.
        tests = [c.blob for c in changes if new_data and c.is_test and c.blob and c.mode != SUBMODULE]
        test_text = b"".join(map(self.content, tests))
        fixtures = {path for path in new_data if os.fsencode(path.rpartition("/")[2]) in test_text}
        return [change._replace(is_test=True) if change.path in fixtures else change for change in changes]

    @cached_property
    def files(self) -> dict[str, str]:
        """The blob of each path."""
        rows = git.raw_output(self.repository, "ls-tree", "-rz", self.id).split(b"\0")[:-1]
        return {
            os.fsdecode(path): header.split()[2].decode()
            for header, _, path in (row.partition(b"\t") for row in rows)
        }

    def content(self, blob: str) -> bytes:
        return git.raw_output(self.repository, "cat-file", "blob", blob)

    def text(self, path: str) -> str:
        """Returns a file of the project, or "" if it has none."""
        return self.content(self.files[path]).decode("utf-8-sig", "replace") if path in self.files else ""

    def json(self, path: str) -> Any:
        try:
            return dict(json.loads(self.text(path) or "{}"))
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"its {path} is not a JSON object") from None

    def toml(self, path: str) -> Any:
        try:
            return tomllib.loads(self.text(path))
        except (ValueError, RecursionError):
            raise InputError(f"its {path} is not valid TOML") from None

    def added_code(self) -> set[str]:
        """Returns the lines that it added to source and tests."""
        paths = [f":(literal){change.path}" for change in self.changes if change.is_source or change.is_test]
        patch = git.raw_output(
            self.repository, "diff-tree", "-r", "-p", "-U0", f"{self.id}^", self.id, "--", *paths
        )
        return {
            line[1:].strip() for line in patch.decode(errors="replace").splitlines() if line.startswith("+")
        }


def newest(repository: Path) -> Iterator[Commit]:
    """Yields the commits of the current branch, newest first. A merge only repeats others, so it is left out."""
    if not git.resolve(repository, "HEAD"):
        raise InputError("the repository has no commit on its current branch")
    for commit in git.git(repository, "rev-list", "--no-merges", "--date-order", "HEAD", "--").split():
        yield Commit(repository, commit.decode())


def named(repository: Path, revisions: list[str]) -> list[Commit]:
    found = []
    for revision in revisions:
        if not (commit := git.resolve(repository, revision)):
            raise InputError(f"the repository has no commit {revision}")
        found.append(Commit(repository, commit))
    return list(dict.fromkeys(found))
