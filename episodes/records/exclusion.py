"""Why a task is left out of an episode's scores: its own solution fails, or passes only by chance."""

from typing import Literal, NotRequired, TypedDict

type Reason = Literal["broken", "flaky"]

# The flag of each run on an excluded task. Such a run is not scored.
FLAGS: dict[Reason, str] = {"broken": "task_broken", "flaky": "task_flaky"}
FLAKY_WORK = "flaky"  # the flag of a run with a blocker that failed, and then passed on the same work


class Finding(TypedDict):
    """What grading the task's solution showed."""

    reason: Reason
    detail: str  # Coldbench's own words, since nothing in the ledger can be redacted
    output_blob: NotRequired[str]  # the end of what the solution and its failed checks printed
    tests_doc: NotRequired[str]  # a list of the tests that passed in some gradings and failed in others


class Exclusion(Finding):
    task: str
    task_hash: str  # in the version whose checks were tried


class ExclusionRecord(Exclusion):
    episode: str
    skipped: int  # planned attempts that the episode no longer needs; 0 if it had already finished
