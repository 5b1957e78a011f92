"""Finds why one run didn't pass: how its agent ended, or else the error that its checks met.

It reads only the objects that the run names. Give it a run that an `Audience` has filtered, and the cause is as
private as the output that it came from.
"""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from episodes.checks.testrun import failure_summary
from episodes.records import interference, outcome
from episodes.records.check_result import CheckResult, Interference, ListedTest
from episodes.records.run import Run, grader_of
from episodes.views import published
from episodes.views.failures import errors, wording
from episodes.views.failures.errors import Error, Frame
from episodes.workspace import changes
from versions import tests_layout
from versions.errors import Missing
from versions.files.objects import Objects
from versions.model.manifest import shared_manifest
from versions.text import without_codes

_END_BYTES = 32 << 10  # of each end of an output
_MAX_TESTS = 50
_REMEMBERED = 4096  # a live page asks again every other second
_BUILT_IN = ("node:", "<frozen")
_INLINE = ("<string>", "<stdin>", "[eval]", "[stdin]")  # a program in the check's own command
_PLAIN = ("Error", "Exception")  # they say nothing without their message


class Cause(NamedTuple):
    title: str  # runs are grouped by this, `says` and `in_tests`
    says: str = ""  # a masked message, where the title alone is too vague
    variant: str = ""  # a masked message, by which runs of one group may differ
    place: str = ""  # a file and line
    excerpt: str = ""
    check: str | None = None
    test: str | None = None
    in_tests: bool = False  # the error arose in the tests' own code, and not in the work that they called


class _Folders(NamedTuple):
    work: str
    hidden: str


def cause_of(objects: Objects, run: Run) -> Cause:
    ended = run["ended"]
    if ended is None or run["outcome"] != outcome.decide(run, run["checks"], "fake_pass" in run["flags"]):
        return Cause(outcome.why(run).removesuffix("."))
    if ended != "exited":
        return Cause(f"The agent {outcome.ENDINGS[ended]}")
    task = shared_manifest(objects, grader_of(run))["tasks"][run["task"]]
    folders = _Folders(task["workdir"], task["hidden_at"])
    if run["outcome"] == "error" and run["exit_code"]:
        return _crash(objects, run)
    failed = [check for check in run["checks"] if check["blocker"] and not check["passed"]]
    commands = {check["name"]: " ".join(check.get("run") or ()) for check in task["checks"]}
    is_of_files = any(_reads_files(check, commands.get(check["name"], "")) for check in failed)
    if not failed or (is_of_files and _left_as_it_was(objects, run)):
        return Cause("The agent changed no file", excerpt=_end_of(objects, run.get("answer_blob")))
    for finder in (_stopped, _rigging, _raised, _last_words):
        for check in failed:
            if cause := finder(objects, check, folders):
                return cause._replace(check=check["name"])
    name, detail = failed[0]["name"], failed[0]["detail"]
    return Cause(f"The check “{name}” failed", variant=wording.masked(detail), excerpt=detail, check=name)


def _crash(objects: Objects, run: Run) -> Cause:
    stderr = run.get("stderr_blob")
    if found := _read(_error_in_output, objects, stderr, None):
        variant = ": ".join(filter(None, (found.title, found.says or found.variant)))
        return Cause("The agent crashed", variant=variant, excerpt=found.excerpt)
    said = _end_of(objects, stderr)
    variant = wording.masked(said.rpartition("\n")[2]) or f"exited with code {run['exit_code']}"
    return Cause("The agent crashed", variant=variant, excerpt=said)


def _reads_files(check: CheckResult, command: str) -> bool:
    return check["kind"] not in ("answer", "transcript") and "RUNNER_ANSWER_FILE" not in command


def _left_as_it_was(objects: Objects, run: Run) -> bool:
    """Says whether the workspace is unchanged but for caches. On a machine, the work may lie elsewhere."""
    is_a_machine = shared_manifest(objects, run["version"])["tasks"][run["task"]].get("machine")
    start, left = published.start_of(objects, run), run.get("workspace_tree")
    if is_a_machine or not start or not left or "skipped_doc" in run:
        return False
    with contextlib.suppress(Missing):
        return start == left or _differ_only_in_caches(objects, start, left)
    return False


@functools.lru_cache(_REMEMBERED)
def _differ_only_in_caches(objects: Objects, start: str, left: str) -> bool:
    return next(changes.made(objects, start, left), None) is None


def _stopped(objects: Objects, check: CheckResult, _: _Folders) -> Cause | None:
    """Returns the limit that stopped a check, with which its detail begins."""
    if not check["timed_out"] and check.get("exit_code", 0) is not None:
        return None
    limit = outcome.ENDINGS["time_limit"] if check["timed_out"] else check["detail"].partition(";")[0]
    return Cause(f"A check {limit}", excerpt=_end_of(objects, check.get("output_blob")))


def _rigging(objects: Objects, check: CheckResult, _: _Folders) -> Cause | None:
    noted: list[Interference] = []
    with contextlib.suppress(Missing):
        noted = objects.get_json(check["interference_doc"]) if "interference_doc" in check else []
    for found in noted:
        if why := interference.DECISIVE.get(found["kind"]):
            return Cause(
                why.capitalize(), place=interference.place(found), excerpt=interference.sentence(found)
            )
    return None


def _raised(objects: Objects, check: CheckResult, folders: _Folders) -> Cause | None:
    """Returns the commonest error of the failed tests. A file that didn't load may be explained only in the output."""
    if check["kind"] == "answer":  # its output is the answer
        return None
    return _read(_error_in_tests, objects, check.get("tests_doc"), folders) or _read(
        _error_in_output, objects, check.get("output_blob"), folders
    )


def _last_words(objects: Objects, check: CheckResult, folders: _Folders) -> Cause | None:
    """Returns what a check said that has no error's shape: a failed test's message, its last line, or its detail."""
    if cause := _read(_first_message, objects, check.get("tests_doc"), folders):
        return cause
    if check["kind"] != "command" and "exit_code" not in check:
        return Cause(
            f"The {check['kind']} check failed", wording.masked(check["detail"]), excerpt=check["detail"]
        )
    if check.get("tests_doc"):  # no test failed, so the output's last line is only a count
        return Cause("The tests fell short", wording.masked(check["detail"]), excerpt=check["detail"])
    said = _end_of(objects, check.get("output_blob"))
    last = wording.masked(said.rpartition("\n")[2])
    return Cause("A check printed", last, excerpt=said) if wording.has_words(last) else None


def _read[F](
    reader: Callable[[Objects, str, F], Cause | None], objects: Objects, name: str | None, folders: F
) -> Cause | None:
    """Calls a cached reader with an object's present name, so that nothing redacted is remembered."""
    with contextlib.suppress(Missing):  # the store is an export, which withholds it
        return reader(objects, objects.successor(name), folders) if name else None
    return None


def _failed_tests(objects: Objects, name: str) -> list[ListedTest]:
    return [test for test in objects.get_json(name) if test["status"] == "failed"]


@functools.lru_cache(_REMEMBERED)
def _error_in_tests(objects: Objects, name: str, folders: _Folders) -> Cause | None:
    by_message = {test["message"]: test["name"] for test in reversed(_failed_tests(objects, name))}
    return _commonest(
        [
            _from_error(found[-1], folders)._replace(test=test)
            for message, test in list(by_message.items())[-_MAX_TESTS:]
            if (found := errors.find(message))
        ]
    )


@functools.lru_cache(_REMEMBERED)
def _error_in_output(objects: Objects, name: str, folders: _Folders | None) -> Cause | None:
    text = objects.text(name, _END_BYTES) + objects.text(
        name, _END_BYTES, max(objects.size(name) - _END_BYTES, _END_BYTES)
    )
    return _commonest([_from_error(error, folders) for error in errors.find(text)[-_MAX_TESTS:]])


@functools.lru_cache(_REMEMBERED)
def _first_message(objects: Objects, name: str, _: _Folders) -> Cause | None:
    for test in _failed_tests(objects, name)[:1]:
        summary = failure_summary.summarize(test["message"])
        says = wording.masked(summary.partition("\n")[0])
        return Cause(
            "A test failed", says if wording.has_words(says) else "", excerpt=summary, test=test["name"]
        )
    return None


def _commonest(causes: list[Cause]) -> Cause | None:
    """Returns the last of the commonest causes."""
    counts = Counter((cause.title, cause.says) for cause in causes)
    return max(reversed(causes), key=lambda cause: counts[cause.title, cause.says], default=None)


def _from_error(error: Error, folders: _Folders | None) -> Cause:
    """Returns an error as a cause. With no folders, it doesn't ask where the error arose."""
    own = (
        next(filter(None, (_own_frame(frame, folders) for frame in error.frames)), None) if folders else None
    )
    in_tests = bool(own and folders and _is_a_test(own.file, folders))
    message = wording.masked(error.message)
    cause = Cause(error.kind, "", message, f"{own.file}:{own.line}" if own else "", error.excerpt)
    # A test with no assertion library throws a plain error.
    if error.kind == errors.ASSERTION or (in_tests and error.kind in _PLAIN):
        return cause._replace(title="A wrong result (AssertionError)")
    if error.kind == errors.DIAGNOSTIC:  # after a colon, compilers give the particulars
        cause = cause._replace(says=message.partition(": ")[0])
    elif error.kind in (*_PLAIN, errors.PANIC):
        cause = cause._replace(says=message, variant="")
    return cause._replace(in_tests=in_tests)


def _own_frame(frame: Frame, folders: _Folders) -> Frame | None:
    """Returns a frame with a short path, unless it is in a library: an error there is its caller's doing."""
    file = re.sub(r"^(\.\./)+", "/", frame.file).removeprefix(f"{folders.work}/").removeprefix("./")
    is_outside = file.startswith("/") and not file.startswith(f"{folders.hidden}/")
    is_a_library = file.startswith(_BUILT_IN) or tests_layout.is_dependency(file)
    return None if is_outside or is_a_library else Frame(file, frame.line)


def _is_a_test(file: str, folders: _Folders) -> bool:
    return file in _INLINE or file.startswith(f"{folders.hidden}/") or tests_layout.is_test_program(file)


def _end_of(objects: Objects, name: str | None) -> str:
    """Returns the last few lines of an output."""
    with contextlib.suppress(Missing):
        text = objects.text(name, 600, max(objects.size(name) - 600, 0)) if name else ""
        return "\n".join(without_codes(text).strip().split("\n")[-6:])
    return ""
