"""Builds the fields that every correction to a run has: its author, reason and revision number."""

from episodes.records.kinds import RevisionNumber, Signature
from episodes.records.run import Run
from versions.errors import InputError

MAX_TEXT = 4000


class Conflict(InputError):
    """Someone else corrected the run first."""


def signed(author: str, reason: str) -> Signature:
    for name, text, limit in (("an author", author, 200), ("a reason", reason, MAX_TEXT)):
        if not 0 < len(text.strip()) <= limit:
            raise InputError(f"this needs {name} of 1 to {limit:,} characters")
    return {"author": author.strip(), "reason": reason.strip()}


def successor(run: Run) -> RevisionNumber:
    return {"run": run["run"], "revision": run["revision"] + 1, "supersedes": run["revision"]}
