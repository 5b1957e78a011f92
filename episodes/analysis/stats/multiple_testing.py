"""Corrects p-values for multiple comparisons (Holm), and turns them into conclusions.
Reports, gates, pages and the leaderboard all get their verdicts here."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, comb, fsum

from episodes.analysis.report_types import Conclusion
from episodes.analysis.stats import paired
from episodes.analysis.stats.paired import ALPHA, holm
from versions.units import plural

ENOUGH_RUNS = 5
ENOUGH_TASKS = 7  # with fewer, no paired test can reach half of ALPHA
DIRECTIONS = {"passes_more": 1, "scores_more": 1, "passes_less": -1, "scores_less": -1}  # of the findings
_SUGGESTIVE = 3  # tasks that all moved one way, from which "no difference" would mislead


@dataclass
class Test:
    """One test of two arms. The correction fills in the last two fields."""

    p: float | None
    tasks: int | None  # None for a test of one task's runs
    runs: tuple[int, int]
    could_find: bool  # whether any permutation of these results between the arms would give a small p
    one_way: int = 0  # the tasks on which the arms differ, if the same arm is ahead on them all
    tails: int = 2  # `p` is this many times the one-sided p-value
    corrected: float | None = None  # None if it was left out of the correction
    needed: int | None = None  # tasks, or runs an arm, where there were too few to find anything

    @property
    def found(self) -> bool:
        return self.corrected is not None and self.corrected <= ALPHA

    @property
    def is_large_enough(self) -> bool:
        return min(self.runs) >= ENOUGH_RUNS and (self.tasks is None or self.tasks >= ENOUGH_TASKS)


def over_tasks(
    p: float | None,
    differences: Sequence[float],
    tasks: int,
    runs: tuple[int, int],
    is_for_a_gate: bool = False,
) -> Test:
    """Takes a two-sided p-value. A gate asks whether the arm is worse, so it tests a loss at 5% and a gain at 1%."""
    moved = [difference > 0 for difference in differences if difference]
    could_find = len(moved) >= paired.tasks_needed(1, tails=1 if is_for_a_gate else 2)
    test = Test(p, tasks, runs, could_find, len(moved) if len(set(moved)) == 1 else 0)
    if is_for_a_gate and p is not None:
        test.tails = 1 if fsum(differences) < 0 else 5
        test.p = min(1.0, p / 2 * test.tails)
    return test


def correct(tests: Sequence[Test], reserved: int = 1) -> None:
    """Applies Holm's correction, and says how much more it would take where a test could have found nothing.

    Tests of single tasks and tests over tasks are two families that share the 5%, so that many of one kind can't
    drown the other. A test that could not come out small would only blunt the others, and is left out.
    With `reserved`, these tests get only one of so many parts of the 5%.
    """
    single = [test for test in tests if test.tasks is None]
    overall = [test for test in tests if test.tasks is not None]
    present = [
        any(test.is_large_enough and test.could_find for test in single),
        any(test.is_large_enough for test in overall),
    ]
    for family, has_another in ((single, present[1]), (overall, present[0])):
        shares = reserved * (2 if has_another else 1)
        counted = [test for test in family if test.is_large_enough and test.could_find]
        for test, adjusted in zip(
            counted, holm([1.0 if test.p is None else test.p for test in counted]), strict=True
        ):
            test.corrected = min(1.0, adjusted * shares)
        for test in family:
            rivals = len(counted) + (test.corrected is None) if test.is_large_enough else len(family)
            test.needed = None if test.found else _needed(test, rivals * shares)


def _needed(test: Test, tests: int) -> int | None:
    if test.tasks is not None:
        needed = tasks_needed(tests, test.tails)
        if test.tasks < needed:
            return needed
        moved = paired.tasks_needed(tests, test.tails)  # the evidence is as strong as so few tasks allow
        return ceil(test.tasks * moved / test.one_way) if _SUGGESTIVE <= test.one_way < moved else None
    base_runs, runs = test.runs
    smallest_p = (2 if base_runs == runs else 1) / comb(base_runs + runs, runs)
    if test.is_large_enough and smallest_p * tests <= ALPHA:
        return None
    return next(n for n in range(ENOUGH_RUNS, 100) if 2 / comb(2 * n, n) * tests <= ALPHA)


def tasks_needed(tests: int, tails: int = 2) -> int:
    return max(ENOUGH_TASKS, paired.tasks_needed(tests, tails))


def conclude(test: Test, difference: float | None, has_scores: bool = False) -> Conclusion:
    """Returns what a test of pass rates or scores shows. `difference` is the arm's less the baseline's."""
    if test.found and has_scores:
        return "scores_more" if (difference or 0) > 0 else "scores_less"
    if test.found:
        return "passes_more" if (difference or 0) > 0 else "passes_less"
    if test.needed and test.tasks is not None:
        return "needs_more_tasks"
    if min(test.runs) < ENOUGH_RUNS:
        return "too_few_runs"
    return "needs_more_runs" if test.needed else "no_difference"


def describe(conclusion: Conclusion, needed: int | None, tokens_differ: bool = False) -> str:
    """Puts a conclusion into words. `needed` is how many tasks, or runs an arm, it would take."""
    if tokens_differ and conclusion == "no_difference":
        return "tokens differ"
    said = {
        "passes_more": "passes more",
        "passes_less": "passes less",
        "scores_more": "scores higher",
        "scores_less": "scores lower",
        "no_difference": "no difference shown",
        "needs_more_tasks": f"too few tasks to tell: it takes {needed}",
        "needs_more_runs": f"too few runs to tell: it takes {plural(needed or 0, 'run')} an arm",
        "too_few_runs": "too few runs: no claim",
        "not_tested": "no claim about one task",
    }[conclusion]
    return f"{said}, tokens differ" if tokens_differ else said
