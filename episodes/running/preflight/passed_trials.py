"""Caches which harness trials have passed on which host, so that each is run only once."""

import functools
from pathlib import Path

from episodes import harnesses
from episodes.attempt import host
from episodes.attempt.host import Host
from episodes.harnesses import servers
from episodes.harnesses.interface import LaunchContext
from episodes.records.assignment import Assignment
from versions.files.objects import Objects, canonical, digest, hash_file

# Keys that a trial replaces or ignores.
_IGNORED_KEYS = {"input_hash", "start_tree", "prompt_blob"}
_IGNORED_KEYS |= {"checks", "hidden_tree", "solution_tree", "must_change", "grader"}


def mark(objects: Objects, workers: Host, assignment: Assignment) -> Path:
    """Returns the path of the marker file that exists if this trial has passed on this host."""
    inputs = {key: value for key, value in assignment.items() if key not in _IGNORED_KEYS}
    inputs["agent"] = {key: value for key, value in assignment["agent"].items() if key != "checkout"}
    if servers.of_arm(LaunchContext(objects, assignment)):  # which are tried among the task's files
        inputs["start_tree"] = assignment["start_tree"]
    return objects.store / "cache/trials" / digest(canonical([inputs, workers.call(_this_host)]))


def remember(passed: Path) -> None:
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()


def _this_host() -> list[object]:
    return [*host.identity(), _adapters()]


@functools.cache
def _adapters() -> list[str]:
    """Returns the hashes of the harness adapters, which in a checkout can change within a release."""
    return [hash_file(path) for path in sorted(Path(harnesses.__file__).parent.glob("*.py"))]
