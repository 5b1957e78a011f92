"""Builds the `Case` of a task with `[grader]`: a fresh system, with only the agent's artifacts carried over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from episodes.checks.case import Case
from episodes.records.assignment import Assignment, for_checks
from episodes.records.machine import MachineLeft
from episodes.workspace import artifacts
from versions.files import stamps, tree
from versions.files.objects import Objects
from versions.rootfs import root_layers


@contextmanager
def case(work: Case, machine: MachineLeft | None) -> Iterator[Case]:
    """Yields the work as its checks get it, which is unchanged if the task has no grader."""
    if "grader" not in work.assignment:
        yield work
        return
    if work.environment:
        work.environment.close()
    objects, graded = work.objects, for_checks(work.objects, work.assignment)
    if not machine:
        roots = artifacts.Roots(
            _system(objects, work.assignment, work.assignment["start_tree"]),
            _system(objects, work.assignment, work.workspace),
            _system(objects, graded, graded["start_tree"]),
        )
        yield _with_artifacts(work, graded, artifacts.carry(objects, graded, roots))
        return
    from episodes.workspace.grader_machine import GraderMachine  # slow to import, and seldom needed

    with GraderMachine(objects, graded) as environment:
        carried = environment.receive(graded, graded["start_tree"], machine)
        yield replace(_with_artifacts(work, graded, carried), environment=environment)


def _system(objects: Objects, assignment: Assignment, workspace: str) -> str:
    """Returns what is stored of an ordinary jail, as one tree."""
    root = assignment["toolchain"]["root_tree"] if assignment["toolchain"] else None
    workdir = assignment["workdir"].strip("/").encode()
    return tree.edit(objects, root, {workdir: tree.root(objects, workspace)}).hash


def _with_artifacts(work: Case, graded: Assignment, carried: artifacts.Carried) -> Case:
    objects, workdir = work.objects, graded["workdir"]
    stamped = artifacts.stamps_of(stamps.read(objects, work.stamps_blob), carried.sources, workdir)
    return replace(
        work,
        assignment=graded,
        workspace=root_layers.folder_in(objects, carried.root, workdir) or tree.EMPTY,
        stamps_blob=stamps.write(objects, stamped),
        environment=None,
        flags=work.flags | carried.flags,
    )
