"""Excuses the work's own tests where they collide with hidden ones, which an agent can't know of.

Go and Java refuse a name that is used twice, pytest a file name, and a hidden helper may replace the work's.
"""

import glob
import posixpath
import re
from dataclasses import replace

from episodes.checks.case import Case
from episodes.checks.tamper.patterns import Patterns
from episodes.checks.testrun import runners
from episodes.checks.testrun.report import Test
from episodes.checks.testrun.runners import Tested
from episodes.workspace import changes
from versions.files import tree
from versions.model.manifest import FrozenCheck
from versions.tests_layout import tests_pattern

_MAX_BYTES, _MAX_FILES = 4 << 20, 200
# The build tool keeps these out of the product.
_ONLY_FOR_TESTS = re.compile(r"_test\.go$|(^|/)src/test/.*\.(java|kt)$|^(?!(.*/)?src/)(.*/)?tests/.*\.rs$")
_PYTHON_TESTS = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
# A module that is skipped doesn't take up its name.
_NO_PYTHON_TESTS = b"import sys, unittest\nif 'pytest' in sys.modules: raise unittest.SkipTest('')\n"


def run_without_own_tests(check: FrozenCheck, case: Case, by_name: bool, first: Tested) -> Tested | None:
    """Returns a run without the work's own tests, if they load by themselves but not beside the hidden ones."""
    if not (first.load_errors and case.assignment["hidden_tree"]) or "limit" in first.ran:
        return None
    if not 0 < len(changed := _changed_tests(case, check)) <= _MAX_FILES:
        return None
    blanks = _blanks(case)
    hidden = tree.edit(case.objects, case.assignment["hidden_tree"], blanks).hash
    bare = replace(case, assignment=case.assignment | {"hidden_tree": hidden}, flags=set(), undone={})
    alone = runners.run(check, bare, by_name)
    files = [glob.escape(path) for path, change in changed.items() if _may_undo(case, change, first, alone)]
    if not (files or case.environment):  # on a machine, the next run also copies over the blanks
        return None
    without = check | {"restore": [*check.get("restore", []), *files]}
    second = runners.run(without, replace(case, undone={}), by_name)
    if not (files and second.report and second.load_errors < first.load_errors):
        return None
    blank_names = {posixpath.basename(tree.path_text(path)) for path in blanks}
    broken = {
        test.name
        for test in _not_loaded(alone)
        if test.file in alone.own_files.written or posixpath.basename(test.file) not in blank_names
    }
    has_run = "limit" not in alone.ran and (alone.report or alone.ran["passed"])
    return second if has_run and broken <= {test.name for test in _not_loaded(second)} else None


def _not_loaded(tested: Tested) -> list[Test]:
    return [test for test in tested.report.tests if test.is_load_error] if tested.report else []


def _changed_tests(case: Case, check: FrozenCheck) -> dict[str, tree.Change]:
    """Returns the files that the work wrote and that are named like tests."""
    settled = Patterns([*check.get("protect", ()), *check.get("restore", ()), *check.get("leave", ())])
    return {
        path: change
        for change in changes.made(case.objects, case.assignment["start_tree"], case.workspace)
        if change.after and change.after.is_file and not settled.named(change.path.split(b"/"))
        if tests_pattern(path := tree.path_text(change.path))
    }


def _may_undo(case: Case, change: tree.Change, first: Tested, alone: Tested) -> bool:
    """Says whether a file is the work's own tests, and not something that the hidden ones need from it."""
    path, workdir = tree.path_text(change.path), case.assignment["workdir"]
    spellings = {path, f"{workdir}/{path}"}
    holds_tests = bool(spellings & alone.own_files.written)
    if _ONLY_FOR_TESTS.search(path):
        return holds_tests or _lines(case, change.before) <= _lines(case, change.after)
    if not change.before:
        return holds_tests
    # Its old text might give the hidden tests what the work took away, so it must itself have failed to load.
    module = posixpath.basename(path).removesuffix(".py")
    return holds_tests and any(
        test.file in spellings if test.file else test.name.endswith(f".{module}")
        for test in _not_loaded(first)
    )


def _lines(case: Case, entry: tree.Entry | None) -> set[str]:
    return set(case.objects.text(entry.hash, _MAX_BYTES).splitlines()) if entry and entry.is_file else set()


def _blanks(case: Case) -> dict[bytes, tree.Entry | None]:
    """Returns a stand-in for each hidden test: the work's file that it replaces, or one with no tests.

    They can't just be left out, as the command would fail to copy them.
    """
    objects = case.objects
    left: dict[str, dict[str, tree.Entry]] = {}
    for raw, entry in tree.walk(objects, case.workspace):
        if entry.is_file and tests_pattern(path := tree.path_text(raw)):
            left.setdefault(posixpath.basename(path), {})[path] = entry
    blanks: dict[bytes, tree.Entry | None] = {}
    for raw, entry in tree.walk(objects, case.assignment["hidden_tree"]):
        if not entry.is_file:
            continue
        path = tree.path_text(raw)
        namesakes = left.get(posixpath.basename(path), {})
        replaced = [name for name in namesakes if name.endswith(f"/{path}")]
        if _PYTHON_TESTS.search(path):
            text = _NO_PYTHON_TESTS
        elif path in namesakes or (len(replaced) == 1 and not path.endswith("_test.go")):
            blanks[raw] = namesakes.get(path) or namesakes[replaced[0]]
            continue
        elif path.endswith("_test.go"):
            text = b"".join(re.findall(rb"(?m)^package \w+", objects.get(entry.hash))[:1]) + b"\n"
        elif path.endswith((".java", ".kt", ".rs")) and tests_pattern(path):
            text = b""
        else:
            continue
        blanks[raw] = entry._replace(hash=objects.put(text), size=len(text))
    return blanks
