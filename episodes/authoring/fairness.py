"""Makes an imported commit fair, by telling its prompt what the tests need, or says why it can't be."""

from episodes.authoring.deep import unstated_names
from episodes.authoring.deep.solved_task import SolvedTask
from episodes.authoring.deep.unstated_names import MAX_TERMS, Term
from episodes.records.assignment import Assignment
from versions.errors import InputError
from versions.files.objects import Objects
from versions.importers.commits.history import Commit

_MAX_CANDIDATES = 2 * MAX_TERMS


def why_unfair(commit: Commit) -> str | None:
    """Returns why no prompt could make a commit fair, if its changes alone show that."""
    assert commit.parent
    tests = {change.path: commit.text(change.path) for change in commit.changes if change.is_test}
    for path, _ in unstated_names.new_snapshots(tests, [commit.message, *map(commit.parent.text, tests)]):
        return f"its tests need output to match a new snapshot, which no prompt could give: {path}"
    return None


def interface(objects: Objects, assignment: Assignment) -> list[str]:
    """Returns a line for each name or message that the tests need and the agent isn't given. Call it in a worker."""
    try:
        if not (task := SolvedTask.solve(objects, "", assignment)):
            raise InputError("its solution doesn't pass the tests that were learnt from it")
        if len(terms := unstated_names.candidates(task)) > _MAX_CANDIDATES:
            raise InputError(f"its tests share {len(terms)} new names with it, too many to state in a prompt")
        return list(
            dict.fromkeys(_in_words(task, term) for term in terms if unstated_names.is_needed(task, term))
        )
    finally:
        objects.discard()


def _in_words(task: SolvedTask, term: Term) -> str:
    if string := unstated_names.as_tested(task, term):
        return f"the text {string}, from {term.path}"
    return f"`{term.definition or term.text}`, in {term.path}"
