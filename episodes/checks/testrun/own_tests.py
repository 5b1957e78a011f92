"""Tells the tests that the work wrote from the task's."""

import posixpath
import re
from typing import NamedTuple

from episodes.checks.case import Case
from episodes.checks.testrun.report import Report, Test
from episodes.workspace.jail import Jail
from versions.files import tree

_MAX_BYTES = 4 << 20


class OwnFiles(NamedTuple):
    """The files of a report's tests that ran as the work left them, spelt as in `Test.file`."""

    written: frozenset[str] = frozenset()  # added or changed
    added: frozenset[str] = frozenset()
    inline: frozenset[Test] = frozenset()  # the Rust tests that the work put into a file of the task's


def find(case: Case, jail: Jail, report: Report) -> OwnFiles:
    """Looks in the jail after the command, which may have copied a hidden file over one of the work's."""
    objects, assignment = case.objects, case.assignment
    at_start, as_left = (tree.finder(objects, root) for root in (assignment["start_tree"], case.workspace))
    written, added, old_rust = {}, set(), {}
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
            if before and before.is_file and path.endswith(".rs"):
                old_rust[file] = objects.text(before.hash, _MAX_BYTES)
    hidden = {entry.hash for _, entry in tree.walk(objects, assignment["hidden_tree"])} if written else set()
    own = frozenset(file for file, content in written.items() if content not in hidden)
    words = {file: set(re.findall(r"\w+|```|~~~", text)) for file, text in old_rust.items() if file in own}
    inline = frozenset(
        test for test in report.tests if test.file in words and _is_new(test, words[test.file])
    )
    return OwnFiles(own, own & added, inline)


def _is_new(test: Test, old_words: set[str]) -> bool:
    """Says whether a Rust file's old text has no trace of a test. A doc test has no name but its fence."""
    if not test.local_id:
        return not old_words & {"```", "~~~"}
    return test.local_id.rpartition("::")[2] not in old_words
