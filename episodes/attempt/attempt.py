"""The life of an attempt. It runs in a worker, on any host, and never touches the ledger."""

from episodes.attempt import execute, grade
from episodes.running.pool import Host
from episodes.workspace.room import Room
from sandbox.workers import report
from versions.objects import Json, Objects


def attempt(objects: Objects, run: str, manifest: Json) -> Json:
    """Reports the `executed` record, waits until it is on disk, and returns the `graded` one."""
    with Room(objects, manifest) as room:
        launch = execute.prepare(room, manifest)
        execution = execute.execute(room, run, manifest, launch)
        execution = execute.snapshot(room, manifest, execution)
    objects.commit()
    report(("executed", execution))
    execute.forget(objects, run)
    return judge(objects, manifest, execution)


def judge(objects: Objects, manifest: Json, execution: Json) -> Json:
    """Grades stored work, so it also serves a resumed episode and a regrade."""
    grading = grade.grade(objects, manifest, execution)
    objects.commit()
    return grading


def unrecorded(workers: Host, objects: Objects, run: str, manifest: Json) -> tuple[Json, Json]:
    """An attempt that is no run, such as a trial or a replay. Returns its execution and its grading."""
    reports: list[tuple[str, Json]] = []
    grading = workers.call(attempt, objects, run, manifest, on_report=reports.append)
    return dict(reports)["executed"], grading
