"""Runs a failed blocker once more, and if it then passes, finds out whether the task or the work is flaky."""

from episodes.attempt import grade, reference
from episodes.records.assignment import Assignment
from episodes.records.exclusion import FLAKY_WORK
from episodes.records.run import Execution, Grading
from versions.files.objects import Objects


def retest(objects: Objects, assignment: Assignment, execution: Execution, grading: Grading) -> Grading:
    """Returns the grading with a flag if the two runs disagree, and with a `finding` if the solution varies too.

    The outcome never changes. Commit the grading's objects first, as nothing of the second run is kept.
    """
    if assignment["harness"]["kind"] == "noop" or "trial" in assignment:
        return grading
    disagrees = grade.passes_on_rerun(objects, assignment, execution, grading)
    objects.discard()
    if not disagrees:
        return grading
    grading = grading | {"flags": sorted([*grading["flags"], FLAKY_WORK])}
    if assignment["solution_tree"] is None:
        return grading
    finding = reference.find_flakiness(objects, assignment)
    return grading | {"finding": finding} if finding else grading
