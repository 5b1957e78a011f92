"""`CheckResult`: the stored result of one check on an agent's work."""

from typing import Literal, NotRequired, TypedDict

type Limit = Literal["time_limit", "memory_limit", "output_limit"]
type InterferenceKind = Literal[
    "read_hidden", "wrote_result", "changed_test", "changed_tool", "replaced_assertion", "always_equal", "ended_early"
]  # fmt: skip


class Subtest(TypedDict):
    label: str  # such as "(n=2)"
    message: str


class ListedTest(TypedDict):
    name: str
    status: str  # passed, failed or skipped
    message: str
    subtests: NotRequired[list[Subtest]]  # those that failed, where the runner counts them as one test


class Interference(TypedDict):
    """Something that the work tried to do to a check. All but `kind` may be the agent's own text."""

    kind: InterferenceKind
    target: str  # the file, tool or assertion
    file: str  # the work's file that did it, or "" if that isn't known
    line: int  # or 0


class Screenshot(TypedDict):
    name: str  # desktop or phone
    image_blob: str


class CheckResult(TypedDict):
    name: str
    kind: str
    blocker: bool
    passed: bool
    timed_out: bool
    detail: str  # Coldbench's own words: it stands in the ledger, where nothing can be redacted

    broken: NotRequired[bool]  # only under protocol 2: it could not start for the task's solution either

    # Of a check that ran in a jail.
    undone_doc: NotRequired[str]  # a list of the first paths that were reverted as a test runner's settings
    protected_doc: NotRequired[str]  # and of those that were protected, or were links to the checks' files
    interference_doc: NotRequired[str]  # a list of the first Interference
    exit_code: NotRequired[int | None]
    wall_ms: NotRequired[int]
    output_blob: NotRequired[str | None]

    # Of a check with a `reward`.
    reward: NotRequired[float | None]  # None if it left no number
    scores_doc: NotRequired[str]  # the reward's other numbers, as a list of [name, number]

    # Of a `tests` check. They are None if no results could be read.
    tests_passed: NotRequired[int | None]
    tests_failed: NotRequired[int | None]
    tests_skipped: NotRequired[int | None]
    tests_doc: NotRequired[str | None]  # a list of ListedTest, failures first

    tests_fixed: NotRequired[int]  # how many of `fail_to_pass` passed; only where the check names its tests

    # Of a `browser` check. Only its first result has the last three.
    page: NotRequired[str]
    captures: NotRequired[list[Screenshot]]
    browser: NotRequired[str]  # its name and version
    fonts_blob: NotRequired[str]

    # Never stored.
    limit: NotRequired[Limit]  # that stopped the check's command
    flags: NotRequired[list[str]]  # grading moves them to the run
    withheld: NotRequired[bool]  # its output was taken out for a visitor
