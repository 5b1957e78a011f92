"""Remembers the free trials that have passed, in the store's cache, so that each is made once."""

import functools
import os
from pathlib import Path

from episodes import harnesses
from episodes.attempt import host
from episodes.attempt.host import Host
from episodes.records.assignment import Assignment
from versions.files.objects import Objects, canonical, digest, hash_file

# A trial has its own of these, or no use for them.
_NO_PART = (
    "input_hash",
    "start_tree",
    "prompt_blob",
    "checks",
    "hidden_tree",
    "solution_tree",
    "must_change",
)


def mark(objects: Objects, workers: Host, assignment: Assignment) -> Path:
    """Returns the file that is there if the trial has passed for all the same inputs, on the same host."""
    inputs = {key: value for key, value in assignment.items() if key not in _NO_PART}
    return objects.store / "cache/trials" / digest(canonical([inputs, workers.call(_this_host)]))


def remember(passed: Path) -> None:
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()


def _this_host() -> list[object]:
    return [host.name(), *os.uname()[2:], os.geteuid(), host.fingerprint(), host.RELEASE, _adapters()]


@functools.cache
def _adapters() -> list[str]:
    """They can change within a release, in a checkout."""
    return [hash_file(path) for path in sorted(Path(harnesses.__file__).parent.glob("*.py"))]
