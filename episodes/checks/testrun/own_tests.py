"""Tells the tests that the work wrote from the task's."""

import posixpath
from typing import NamedTuple

from episodes.checks.case import Case
from episodes.checks.testrun.report import Report
from episodes.workspace.jail import Jail
from versions.files import tree

_MAX_BYTES = 4 << 20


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
