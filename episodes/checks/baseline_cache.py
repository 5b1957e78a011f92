"""Caches, per worker, the results of checks on a task's solution or its untouched starting files."""

from collections.abc import Callable
from typing import Any

from episodes.checks.case import Case
from versions.files.objects import canonical, digest

_PER_ATTEMPT_KEYS = ("input_hash", "harness", "agent", "options", "replay_blob", "prefix")
_MAX_CACHED = 256
_cache: dict[tuple[str, ...], Any] = {}


def get_or_compute[T](case: Case, question: tuple[str, ...], find: Callable[[], T]) -> T:
    """Returns `find()`, cached by task and `question`. It must not depend on the agent's work."""
    task = {key: value for key, value in case.assignment.items() if key not in _PER_ATTEMPT_KEYS}
    key = (digest(canonical(task)), *question)
    if key not in _cache:
        if len(_cache) == _MAX_CACHED:
            del _cache[next(iter(_cache))]
        _cache[key] = find()
    answer: T = _cache[key]
    return answer
