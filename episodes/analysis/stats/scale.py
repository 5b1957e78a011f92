"""`Scale`: what the runs that are compared settle together about their scores."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from episodes.records import scoring
from episodes.records.run import Grading, Run
from episodes.store.runs import RunScore


class Scale(NamedTuple):
    has_scores: bool  # some score says more than pass or fail, so scores lead
    are_shares: bool  # all lie in 0 to 1
    floors: Mapping[str, float]  # by task, the lowest score where that is below 0

    def counted(self, task: str, score: float | None) -> float:
        """Returns what a run counts as. With no number it is 0 or the task's lowest, so that crashing never gains."""
        return self.floors.get(task, 0.0) if score is None else score

    def of_run(self, run: Run) -> float:
        return self.counted(run["task"], scoring.score_of(run))

    def by_task(self, scores: Iterable[RunScore]) -> dict[str, list[float]]:
        found: dict[str, list[float]] = {}
        for run in scores:
            found.setdefault(run.task, []).append(self.counted(run.task, run.score))
        return found


def of_scores(scores: Iterable[RunScore]) -> Scale:
    has_scores, are_shares, floors = False, True, dict[str, float]()
    for task, passed, score in {(run.task, run.passed, run.score or 0.0) for run in scores}:
        has_scores |= scoring.says_more(score, passed)
        are_shares &= 0 <= score <= 1
        if score < floors.get(task, 0):
            floors[task] = score
    return Scale(has_scores, are_shares, floors)


def of_runs(runs: Iterable[Run]) -> Scale:
    return of_scores(run_score(run, run) for run in runs if run.get("scored"))


def run_score(run: Run, graded: Grading) -> RunScore:
    """Returns a run's score under one of its gradings."""
    return RunScore(
        run["agent"], run["condition"], run["task"], graded["outcome"] == "pass", scoring.score_of(graded)
    )
