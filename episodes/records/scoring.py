"""Decides a run's score from its checks."""

from math import fsum

from episodes.records.check_result import CheckResult
from episodes.records.run import Execution, Grading, Outcome

LARGEST = 1e100  # so that no sum or square of scores overflows


def decide(
    execution: Execution, outcome: Outcome, checks: list[CheckResult], has_reward: bool
) -> float | None:
    """Returns the mean of the rewards, or else 1 for a pass and 0 otherwise.

    Whatever would keep a full reward from passing, such as a limit or another blocker, leaves no number.
    """
    if not has_reward:
        return float(outcome == "pass")
    blockers = [check for check in checks if check["blocker"]]
    is_a_fake_pass = outcome != "pass" and all(check["passed"] for check in blockers)
    is_blocked = not all(check["passed"] or "reward" in check for check in blockers)
    rewards = [check["reward"] for check in checks if "reward" in check]
    numbers = [reward for reward in rewards if reward is not None]
    if execution["ended"] != "exited" or is_a_fake_pass or is_blocked or len(numbers) < len(rewards):
        return None
    return fsum(numbers) / len(numbers)


def follows(execution: Execution, graded: Grading) -> bool:
    """Says whether a score is the one that its checks give."""
    outcome, checks = graded["outcome"], graded["checks"]
    if not checks:  # so nothing says whether the task has a reward
        return score_of(graded) in (None, outcome == "pass")
    return score_of(graded) == decide(execution, outcome, checks, any("reward" in check for check in checks))


def score_of(graded: Grading) -> float | None:
    """Returns a run's score. One that was imported, or graded before protocol 3, has only its outcome."""
    return graded.get("score", float(graded.get("outcome") == "pass"))


def says_more(score: float | None, passed: bool) -> bool:
    """Says whether a score holds more than pass or fail. Where any does, scores lead."""
    return (score or 0) != passed
