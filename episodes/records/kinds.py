"""The fields of each kind of record in the ledger. docs/store.md describes the line around them."""

from typing import Literal, NotRequired, TypedDict, final

from episodes.records.check_result import CheckResult
from episodes.records.curve import ForkPoint, KeptCurve
from episodes.records.exclusion import Exclusion, ExclusionRecord
from episodes.records.run import Execution, Grading, Judgement, Started
from versions.model.roster import Checkout

POOLED = ("benchmark", "imported")  # the purposes of the episodes that count as a benchmark's results


class VersionRecord(TypedDict):
    version: str
    name: str  # of the benchmark
    number: int  # counts from 1 under that name
    manifest_doc: str  # the same hash as `version`


class RosterRecord(TypedDict):
    version: str
    roster_doc: str


class BuildRecord(TypedDict):
    recipe: str  # the hash of what was asked for
    result_doc: str


class Replacement(TypedDict):
    """An object that a redaction removed, and the one that replaces it."""

    was: str
    now_blob: str


class EpisodeHead(TypedDict):
    """What is known of an episode before its plan is saved."""

    episode: str
    version: str
    purpose: str  # benchmark, validate, rehearsal, fork, by_hand or imported
    fork: NotRequired[ForkPoint]
    note: NotRequired[str]  # what it is for
    masked: NotRequired[list[str]]  # the benchmark's folder, if it lies in the /usr that jails borrow


class HarnessCheckout(Checkout):
    harness: str


class EpisodeRecord(EpisodeHead):
    plan_doc: str
    planned: int  # attempts
    jobs: int | None  # on all hosts together
    asked_jobs: NotRequired[int | None]  # --jobs, which is for each host
    reused: NotRequired[list[str]]  # as in the plan; the index reads no objects
    checkouts: NotRequired[list[HarnessCheckout]]  # likewise
    source_blob: NotRequired[str]  # the file that it was imported from
    bundled_from: NotRequired[str]  # the head of the store that it came from
    replaced: NotRequired[list[Replacement]]  # what had been redacted there


class ProgressRecord(TypedDict):
    episode: str
    event: str  # resumed, or why the runner stopped: finished, unfilled, interrupted, max_cost or failed
    jobs: NotRequired[int]
    asked_jobs: NotRequired[int | None]
    most_at_once: NotRequired[int]  # attempts, since it was started or resumed
    redo: NotRequired[list[str]]  # voided runs that give up their places in the plan to new attempts


class ExecutedRecord(Execution):
    run: str


class GradedRecord(Grading):
    run: str


class Signature(TypedDict):
    author: str
    reason: str


class RevisionNumber(TypedDict):
    run: str
    revision: int
    supersedes: int


class Amendment(RevisionNumber):
    changes: Judgement  # only the keys that change


class RevisionRecord(Amendment, Signature):
    action: str  # void, reinstate, outcome, score, note, redact, withdraw or not_regraded
    note: NotRequired[str]
    stars: NotRequired[int]  # the length of the redacted text
    replaced: NotRequired[list[Replacement]]


class RegradeRecord(Signature):
    """A revision for every run of an episode, in one line so that it is all or none."""

    episode: str
    action: str  # regrade
    revisions: list[Amendment]
    excluded: NotRequired[list[Exclusion]]  # the tasks that are broken or flaky with the new checks


class RatingRecord(TypedDict):
    run: str
    author: str
    rating: int  # 1 to 5
    comment: str


class CurveRecord(KeptCurve):
    run: str


type Record = (
    tuple[Literal["version"], VersionRecord]
    | tuple[Literal["roster"], RosterRecord]
    | tuple[Literal["build"], BuildRecord]
    | tuple[Literal["episode"], EpisodeRecord]
    | tuple[Literal["progress"], ProgressRecord]
    | tuple[Literal["exclusion"], ExclusionRecord]
    | tuple[Literal["started"], Started]
    | tuple[Literal["executed"], ExecutedRecord]
    | tuple[Literal["graded"], GradedRecord]
    | tuple[Literal["revision"], RevisionRecord]
    | tuple[Literal["regrade"], RegradeRecord]
    | tuple[Literal["rating"], RatingRecord]
    | tuple[Literal["curve"], CurveRecord]
)


class Stamp(TypedDict):
    """What the ledger adds to a record."""

    seq: int
    at: str


class Line(Stamp, total=False):
    """A record of any kind, for code that walks the whole ledger. It lists the keys that such code reads."""

    kind: str
    run: str
    episode: str
    version: str
    name: str
    number: int
    task: str
    agent: str
    revision: int
    manifest_doc: str
    roster_doc: str
    result_doc: str
    checks: list[CheckResult]
    revisions: list[Amendment]
    replaced: list[Replacement]
    checked_by: str
    bundled_from: str
    reused: list[str]


# The rest are records as the index returns them.


@final
class Version(VersionRecord, Stamp):
    pass


class ProgressEvent(Stamp):
    event: str
    jobs: NotRequired[int]
    asked_jobs: NotRequired[int | None]
    most_at_once: NotRequired[int]


@final
class Episode(EpisodeRecord, Stamp):
    """An episode as the index returns it. It omits `reused`, which may be long: see `runs.counted_in`."""

    progress: list[ProgressEvent]
    reused_runs: int
    excluded: dict[str, Exclusion]  # the tasks that are not scored
    skipped: dict[str, int]  # by task, the planned attempts that an exclusion has made needless


class Revision(RevisionRecord, Stamp):
    """A `revision` record, or one run's part of a `regrade`."""

    before: Judgement
    after: Judgement


class Rating(RatingRecord, Stamp):
    pass
