"""The types of a report's contents. docs/experiments.md has the method behind each figure."""

from typing import Literal, NotRequired, TypedDict

type Conclusion = Literal[
    "passes_more",
    "passes_less",
    "scores_more",
    "scores_less",
    "no_difference",
    "needs_more_tasks",
    "needs_more_runs",
    "too_few_runs",
    "not_tested",
]


class Rate(TypedDict):
    passes: int
    scored: int
    rate: float | None
    interval: list[float] | None  # Wilson's, at 95%


class TaskRate(TypedDict):
    task_rate: float | None  # the mean of each task's rate, so that a task with more runs weighs no more
    task_interval: list[float] | None  # at 95%, counting tasks


class MeanScore(TypedDict):
    mean_score: float | None  # the mean of each task's mean
    score_interval: list[float] | None  # at 95%, counting tasks


class Ratings(TypedDict):
    """Blind ratings of an arm's scored runs, from 1 to 5."""

    mean: float  # of each run's mean
    interval: list[float]  # at 95%, counting runs
    runs: int
    ratings: int


class Totals(Rate, MeanScore):
    """One arm's runs as corrected."""

    arm: str
    outcomes: dict[str, int]  # of the scored runs
    unscored: int
    voided: int
    original: Rate  # as first recorded
    original_mean_score: float | None
    rating: Ratings | None


class EpisodeArm(Totals):
    agent: str
    condition: str


class Medians(TypedDict):
    """Over the scored runs that measured each."""

    time: float | None
    tokens: float | None
    cost: float | None
    turns: float | None
    tool_calls: float | None
    tokens_before_edit: float | None
    tokens_after_edit: float | None
    before_after_ratio: float | None
    backtrack_rate: float | None
    entropy: float | None


class ReportedArm(Totals, TaskRate):
    pass_at_k: dict[str, float]  # by k: the chance that any of k attempts passes
    pass_hat_k: dict[str, float]  # by k: the chance that all of them do
    with_timeouts: NotRequired[Rate]  # also counts time-outs whose work passed; only with `grade_timeouts`
    medians: Medians
    entropy_parts: dict[str, float | None]


class ScoreContrast(TypedDict, total=False):
    """The part of a contrast that it has only where scores lead."""

    baseline_score: float | None
    arm_score: float | None
    score_difference: float | None  # arm less baseline
    score_difference_ci: list[float] | None  # only over all tasks
    score_p: float | None  # only on one task


class Contrast(ScoreContrast):
    """An arm against its baseline. The figures on tokens are of passing runs."""

    baseline_passes: int
    baseline_runs: int
    arm_passes: int
    arm_runs: int
    enough_runs: bool
    rate_difference: float | None  # arm less baseline
    fisher_p: float | None
    mann_whitney_u: float | None
    mann_whitney_p: float | None
    token_ratio: float | None  # arm over baseline
    token_ratio_ci: list[float] | None
    variance_reduction: float | None

    # Only over all tasks, where the task is the unit.
    tasks: NotRequired[int]
    enough_tasks: NotRequired[bool]
    paired_p: NotRequired[float | None]  # of scores where they lead, as are `holm_p` and `conclusion`
    paired_tokens_p: NotRequired[float | None]
    rate_difference_ci: NotRequired[list[float] | None]


class Comparison(Contrast):
    task: str | None  # None is over all tasks
    baseline: str
    arm: str
    holm_p: float | None  # None where the test was left out of the correction
    holm_tokens_p: float | None
    differs: list[str]  # what may be claimed after the correction: pass_rate or score, and tokens
    conclusion: Conclusion
    finding: str  # the conclusion in words, and whether tokens differ
    tasks_needed: int | None  # where there were too few for its test to find anything
    runs_needed: int | None  # the same for one task, in runs an arm


def difference_of(row: Contrast) -> float | None:
    """Returns the difference that is tested: in score where scores lead, and else in pass rate."""
    return row.get("score_difference", row["rate_difference"])


class Verdict(TypedDict, total=False):
    """A claim or red line with its own keys, and how it fared."""

    metric: str
    of: str
    over: str
    task: str | None
    at_most: float | None
    at_least: float | None
    kind: str  # claim, red_line, reuse, or regression for an arm against its earlier self
    text: str  # what was claimed, in words
    ratio: float | None  # of a claim's totals
    median_ratio: float | None
    verdict: str  # held, missed, crossed, unjudged or skipped
    detail: str
    runs: list[str]  # that missed or crossed it


class UsedTreatment(TypedDict):
    kind: str  # skill or server
    name: str
    used: int  # in so many of the scored `runs` that were given it
    runs: int


class TreatmentUse(TypedDict):
    """How often an arm used the skills and MCP servers that it was given."""

    arm: str
    used: int  # runs that used any
    runs: int
    each: list[UsedTreatment]
    is_a_command: bool


class TagRate(Rate, TaskRate, MeanScore):
    """One arm on the tasks that have a tag. It describes, and tests nothing."""

    tag: str
    arm: str
    tasks: int


class Findings(TypedDict):
    has_scores: bool  # some run's score says more than pass or fail, so scores lead
    arms: list[ReportedArm]
    comparisons: list[Comparison]
    treatments: list[TreatmentUse]
    never_used: list[str]  # in words. A report leads with these
    warnings: list[str]


class Change(TypedDict):
    """One thing in which an arm differs from its earlier self."""

    arm: str
    path: str
    change: str  # added, removed or changed
    detail: str


class Flip(TypedDict):
    """A task on which an arm's pass rate or score has moved. The worst runs come first."""

    task: str
    arm: str
    change: Literal["lost", "gained"]
    baseline_score: NotRequired[float | None]  # this and `score` only where scores lead
    score: NotRequired[float | None]
    baseline_passes: int
    baseline_runs: list[str]
    passes: int
    runs: list[str]
    conclusion: Conclusion
    finding: str


class LeftOut(TypedDict):
    task: str
    reason: str


class Against(TypedDict):
    """What an episode was compared with."""

    episode: str
    version: str
    label: str
    tasks: list[str]  # that are the same in both, and graded alike
    changes: list[Change]
    flipped: list[Flip]
    left_out: list[LeftOut]


class FlakyTask(TypedDict):
    task: str
    detail: str
    tests: list[str]  # that varied for the solution; empty for a reader who may not see the hidden files


class ExcludedTasks(TypedDict):
    broken_tasks: list[str]
    flaky_tasks: list[FlakyTask]


class Report(Findings, ExcludedTasks):
    episode: str | None  # None where a version's episodes are pooled
    version: str
    label: str
    baseline: str | None  # as it was asked for
    episodes: list[str]
    verdicts: list[Verdict]
    tags: NotRequired[list[TagRate]]  # absent with `against`
    against: NotRequired[Against]
