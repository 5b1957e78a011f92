"""One attempt from start to finish: set up the jail, run the agent, store its work and grade it."""

from episodes.attempt import execute, flakiness, grade
from episodes.attempt.host import Host
from episodes.records.assignment import Assignment
from episodes.records.run import Execution, Grading
from episodes.workspace.environment_factory import create_environment
from sandbox.workers import report
from versions.files.objects import Objects


def attempt(objects: Objects, run: str, assignment: Assignment) -> Grading:
    """Runs and grades an attempt, in a worker. The `executed` record is on disk before grading starts."""
    with create_environment(objects, assignment) as environment:
        execution = execute.run_agent(environment, run, assignment)
        objects.commit()
        report(("executed", execution))
        execute.forget(objects, run)
        grading = grade.grade(objects, assignment, execution, environment)
    objects.commit()
    return flakiness.retest(objects, assignment, execution, grading)


def judge(objects: Objects, assignment: Assignment, execution: Execution) -> Grading:
    """Grades stored work without running the agent again, for a resumed episode or a regrade."""
    grading = grade.grade(objects, assignment, execution)
    objects.commit()
    return flakiness.retest(objects, assignment, execution, grading)


def unrecorded(
    workers: Host, objects: Objects, run: str, assignment: Assignment
) -> tuple[Execution, Grading]:
    """Runs and grades an attempt that won't be recorded, such as a preflight trial or a replay."""
    reports: list[tuple[str, Execution]] = []
    grading = workers.call(attempt, objects, run, assignment, on_report=reports.append)
    return dict(reports)["executed"], grading
