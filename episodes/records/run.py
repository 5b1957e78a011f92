"""A run: its `started`, `executed` and `graded` records merged, with its revisions on top.

What wasn't measured is None or absent, never 0.
"""

from typing import Literal, NotRequired, TypedDict

from episodes.records.check_result import CheckResult
from episodes.records.curve import ForkPoint, KeptCurve
from episodes.records.exclusion import Finding
from episodes.records.measures import Activity, Process
from episodes.records.plan import Slot, SlotKeys
from sandbox.gateway.records import Usage
from versions.model.roster import Checkout

type Outcome = Literal["pass", "partial", "fail", "error", "timeout"]


class Started(SlotKeys):
    """An attempt, before its jail opens."""

    run: str
    episode: str
    version: str
    input_hash: str | None  # None where Coldbench did not run the agent; the optional keys are then absent
    retry_of: str | None  # the unscored or voided run that it replaces
    prompt_hash: NotRequired[str]
    host: NotRequired[str]
    harness: NotRequired[str | None]  # its name in the manifest
    model: NotRequired[str | None]
    effort: NotRequired[str | None]
    options_hash: NotRequired[str]  # of the agent's own options, if it has any
    harness_kind: NotRequired[str]
    local_build: NotRequired[bool]
    checkout: NotRequired[Checkout]  # of its harness
    fork: NotRequired[ForkPoint]
    source_id: NotRequired[str]  # of an imported run, in the file that it came from


def started_elsewhere(run: str, episode: str, version: str, slot: Slot) -> Started:
    """Returns the start of an attempt that Coldbench did not run: one that was imported, or made by hand."""
    return {
        "run": run,
        "episode": episode,
        "version": version,
        **slot.as_keys(),
        "input_hash": None,
        "retry_of": None,
    }


class Execution(TypedDict, total=False):
    """What the agent did. Each stage of an attempt adds keys, so an interrupted one has fewer."""

    ended: str | None  # one of `outcome.ENDINGS`; None for an imported run
    flags: list[str]
    exit_code: int | None  # None when the supervisor ended it
    wall_ms: int | None
    cpu_ms: int | None  # this and the memory are of the whole process tree
    peak_memory_bytes: int | None
    spent: str  # which limit ended it, if it `ended` on its budget; in the gateway's words
    fault: str  # what the host or provider did wrong
    fatal: bool  # every attempt would fail the same way, so the episode stops
    remedy: str  # for a fatal fault

    host: str
    kernel: str
    release: str  # of Coldbench
    pinned: bool  # whether the root file system was the version's own
    fingerprint: str | None  # of the host's /usr, where it was not

    stdout_blob: str
    stderr_blob: str
    times_blob: str  # when each part of the output arrived
    answer_blob: str
    workspace_tree: str
    stamps_blob: str  # the modes and times in it: see `versions.files.stamps`
    skipped_doc: str  # a SkippedFiles
    logs_tree: str  # the files of its home that the harness's `logs` names
    machine_doc: str  # a MachineLeft, where the task is a machine
    booted_tree: str  # the workspace that the agent began with, if the machine's `boot` had changed it

    # Only where a model took part.
    traffic_blob: str
    served_models: list[str]  # what the provider said it served, when asked for the agent's own model
    usage: Usage
    activity: Activity
    process: Process
    used_doc: str  # a list of Use. It is no part of the ledger, since a model chooses the names


class SkippedFile(TypedDict):
    path: str
    reason: str


class SkippedFiles(TypedDict):
    """What the snapshot of a workspace could not keep."""

    count: int
    first: list[SkippedFile]


class Grading(TypedDict, total=False):
    outcome: Outcome
    score: float | None  # None if the task has a reward and the run left no number; see `scoring.score_of`
    scored: bool
    flags: list[str]  # the execution's, and those that the checks raised
    checks: list[CheckResult]
    finding: Finding  # that the task itself is flaky; it is stored as an exclusion, and not with the run


class Judgement(Grading, total=False):
    """All that a revision can change."""

    voided: bool
    graded_by: str | None  # the version whose checks regraded it


class Run(Started, Execution, Judgement, total=False):
    seq: int  # this and `at` are of its `started` record
    at: str
    state: Literal["started", "executed", "graded"]  # the last of its records
    revision: int  # 0 is as first recorded
    execution_flags: list[str]  # the flags before grading, from which a regrade starts
    original: Judgement  # revision 0, once there is a later one
    curves: list[KeptCurve]  # oldest first
    redone: bool  # it was voided, and has given up its place in the plan
    stands_in: bool  # it exists only because a run was voided
    withheld: bool  # never stored: its work was taken out for a visitor
    context_withheld: bool  # never stored: a visitor is not shown what its harness added to the conversation


def as_first_recorded(run: Run) -> Judgement:
    return run.get("original") or run


def grader_of(run: Run) -> str:
    """Returns the version whose checks gave a run its verdict."""
    return run.get("graded_by") or run["version"]


def total_tokens(run: Execution) -> int | None:
    usage = run.get("usage")
    if not usage or usage["input_tokens"] is None or usage["output_tokens"] is None:
        return None
    return usage["input_tokens"] + usage["output_tokens"]


def cost_of(run: Execution) -> float | None:
    return run["usage"]["cost_usd"] if "usage" in run else None


def counts_uncorrected(run: Run) -> bool:
    """Says whether a run would be scored had there been no correction."""
    return bool(as_first_recorded(run).get("scored")) and not run.get("stands_in")


def has_unknown_cost(run: Run) -> bool:
    """Says whether a model took part, and some or all of what it cost is not known."""
    return (
        bool(run.get("model"))
        and "usage" in run
        and (cost_of(run) is None or "usage_unknown" in run["flags"])
    )
