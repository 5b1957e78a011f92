"""What a task's checks say of its solution or its start. A worker finds it out once for all its attempts."""

from collections.abc import Callable
from typing import Any

from episodes.checks.case import Case
from versions.files.objects import canonical, digest

_OF_THE_ATTEMPT = ("input_hash", "harness", "agent", "options", "replay_blob")
_MAX_REMEMBERED = 256
_found: dict[tuple[str, ...], Any] = {}


def remembered[T](case: Case, question: tuple[str, ...], find: Callable[[], T]) -> T:
    """Returns `find()`, which must not depend on the case's own work."""
    task = {key: value for key, value in case.assignment.items() if key not in _OF_THE_ATTEMPT}
    key = (digest(canonical(task)), *question)
    if key not in _found:
        if len(_found) == _MAX_REMEMBERED:
            del _found[next(iter(_found))]
        _found[key] = find()
    answer: T = _found[key]
    return answer
