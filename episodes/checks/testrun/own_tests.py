"""Tells the tests that the work wrote from the task's."""

import glob
import posixpath
from typing import NamedTuple

from episodes.checks.case import Case
from episodes.checks.tamper.patterns import Patterns
from episodes.checks.testrun.report import Report
from episodes.workspace import changes
from episodes.workspace.jail import Jail
from versions.files import tree
from versions.model.manifest import FrozenCheck
from versions.tests_layout import tests_pattern

_MAX_BYTES, _MAX_FILES = 4 << 20, 200


class OwnFiles(NamedTuple):
    """The files of a report's tests that ran as the work left them, spelt as in `Test.file`."""

    written: frozenset[str] = frozenset()  # added or changed
    added: frozenset[str] = frozenset()


def find(case: Case, jail: Jail, report: Report) -> OwnFiles:
    """Looks in the jail after the command, which may have copied a hidden file over one of the work's."""
    objects, assignment = case.objects, case.assignment
    at_start, as_left = (tree.finder(objects, root) for root in (assignment["start_tree"], case.workspace))
    written, added = {}, set()
    for file in {test.file for test in (*report.tests, *report.parents) if test.file}:
        path = posixpath.normpath(file).removeprefix(f"{assignment['workdir']}/")
        before, after = (entry(path.encode(errors="replace")) for entry in (at_start, as_left))
        if (
            not after
            or not after.is_file
            or after.size > _MAX_BYTES
            or (before and before.hash == after.hash)
        ):
            continue
        if jail.read_file(path, _MAX_BYTES) == objects.get(after.hash):
            written[file] = after.hash
            added |= set() if before else {file}
    hidden = {entry.hash for _, entry in tree.walk(objects, assignment["hidden_tree"])} if written else set()
    own = frozenset(file for file, content in written.items() if content not in hidden)
    return OwnFiles(own, own & added)


def set_aside(case: Case, check: FrozenCheck) -> FrozenCheck | None:
    """Returns the check with the work's changes to test files undone, or None if it made none."""
    restored = check.get("restore", [])
    settled = Patterns([*check.get("protect", ()), *restored, *check.get("leave", ())])
    paths = [
        tree.path_text(change.path)
        for change in changes.made(case.objects, case.assignment["start_tree"], case.workspace)
        if not settled.named(change.path.split(b"/"))
    ]
    files = [glob.escape(path) for path in paths if tests_pattern(path)]
    return check | {"restore": [*restored, *files]} if 0 < len(files) <= _MAX_FILES else None
