"""Prepares a run's check results for display: each check's command, output and failed tests."""

import shlex
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeGuard

from episodes.checks.kinds.answer import AnswerCheck
from episodes.checks.testrun import failure_summary
from episodes.records import interference
from episodes.records.check_result import CheckResult, ListedTest
from episodes.records.run import Run
from versions.files.objects import Objects
from versions.model.manifest import FrozenCheck
from viewer.page_context import manifest_of, site

OUTPUT_BYTES = 8000
LAST_LINES, LAST_CHARACTERS = 12, 1200
MAX_IN_FULL = 100  # failures; each of the rest gets one line


@dataclass(frozen=True)
class Output:
    text: str  # the end of the output, or the beginning of an answer
    size: int  # of all of it, in bytes

    @property
    def is_cut(self) -> bool:
        return self.size > OUTPUT_BYTES

    @property
    def last_lines(self) -> str:
        return "\n".join(self.text.rstrip().split("\n")[-LAST_LINES:])[-LAST_CHARACTERS:]


@dataclass(frozen=True)
class CheckView:
    position: int  # among the run's checks
    result: CheckResult
    command: str
    expected: list[tuple[str, str]]  # for an answer check: (label, value)
    output: Output
    failures: list[tuple[ListedTest, str]]  # each with a summary of its message
    unlisted_failures: int
    other_tests: list[ListedTest]
    interference: list[str]  # what the work tried to do to the check
    scores: list[tuple[str, float]]  # the reward's other numbers


def describe_checks(run: Run) -> list[CheckView]:
    """Returns the failed blockers, then other failures, then the checks that passed."""
    task = manifest_of(run.get("graded_by") or run["version"])["tasks"][run["task"]]
    frozen = {check["name"]: check for check in task.get("checks", [])}
    found = [
        _check_view(site().store.objects, position, result, frozen.get(result["name"]))
        for position, result in enumerate(run.get("checks", []))
    ]
    return sorted(found, key=lambda one: (one.result["passed"], not one.result["blocker"]))


def put_back(run: Run) -> list[str]:
    """Returns the paths whose changes were undone as tampering, for any of the checks."""
    docs = (
        doc for c in run.get("checks", []) for doc in (c.get("protected_doc"), c.get("undone_doc")) if doc
    )
    return sorted({path for doc in docs for path in site().store.objects.get_json(doc)})


def crash_stderr(run: Run) -> Output | None:
    """Returns the agent's standard error if it crashed, otherwise None."""
    crashed = run.get("outcome") == "error" and run["ended"] == "exited" and run["exit_code"]
    output = _output(site().store.objects, run.get("stderr_blob") if crashed else None)
    return output if output.text.strip() else None


def _output(objects: Objects, blob: str | None, from_start: bool = False) -> Output:
    if not blob:
        return Output("", 0)
    size = objects.size(blob)
    return Output(objects.text(blob, OUTPUT_BYTES, 0 if from_start else max(size - OUTPUT_BYTES, 0)), size)


def _check_view(objects: Objects, position: int, result: CheckResult, check: FrozenCheck | None) -> CheckView:
    tests: list[ListedTest] = objects.get_json(name) if (name := result.get("tests_doc")) else []
    failing, others = _split(tests, result)
    failures = [each for test in failing for each in _with_subtests(test)]
    return CheckView(
        position,
        result,
        _command(check) if check else "",
        _expected(check) if check and _is_answer(check) else [],
        _output(objects, result.get("output_blob"), from_start=result["kind"] == "answer"),
        [_summarized(test, in_full=n < MAX_IN_FULL) for n, test in enumerate(failures)],
        max((result.get("tests_failed") or 0) - sum(test["status"] == "failed" for test in tests), 0),
        others,
        [
            *map(
                interference.sentence,
                objects.get_json(doc) if (doc := result.get("interference_doc")) else (),
            )
        ],
        objects.get_json(doc) if (doc := result.get("scores_doc")) else [],
    )


def _split(tests: list[ListedTest], result: CheckResult) -> tuple[list[ListedTest], list[ListedTest]]:
    """Returns the failed tests, preceded by any skipped tests that made the check fail, and then the others."""
    may_blame_skips = not result["passed"] and ("tests_fixed" in result or result.get("exit_code") == 0)
    leading = list(takewhile(lambda test: test["status"] != "passed", tests)) if may_blame_skips else []
    rest = tests[len(leading) :]
    failed = [test for test in rest if test["status"] == "failed"]
    return leading + failed, [test for test in rest if test["status"] != "failed"]


def _with_subtests(test: ListedTest) -> list[ListedTest]:
    """Returns an entry for each failed subtest, and one for the test if it has a failure of its own."""
    parts: list[ListedTest] = [
        {"name": f"{test['name']} {part['label']}", "status": "failed", "message": part["message"]}
        for part in test.get("subtests", ())
    ]
    return (
        parts if any(part["message"].strip() == test["message"].strip() for part in parts) else [*parts, test]
    )


def _summarized(test: ListedTest, in_full: bool) -> tuple[ListedTest, str]:
    summary = failure_summary.summarize(test["message"])
    if in_full:
        return test, summary
    line = summary.partition("\n")[0][:200]
    return test | {"message": line}, line


def _command(check: FrozenCheck) -> str:
    argv = check.get("run") or []
    return argv[2] if len(argv) == 3 and argv[1] == "-c" and argv[0].endswith("sh") else shlex.join(argv)


def _is_answer(check: FrozenCheck) -> TypeGuard[AnswerCheck]:
    return check["kind"] == "answer"


def _expected(check: AnswerCheck) -> list[tuple[str, str]]:
    demands = [
        ("Expected", check["equals"]),
        *(("Expected to contain", part) for part in check["contains"]),
        ("Expected to match", check["matches"]),
        ("Expected as JSON", check["json"]),
    ]
    case = ", in any case" if check["ignore_case"] else ""
    return [(words + case, value) for words, value in demands if value is not None]
