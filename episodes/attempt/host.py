"""Describes the host for a run's record (name, kernel, software), and picks a default number of jobs."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from episodes.records.assignment import Assignment
from episodes.records.run import Execution
from sandbox import capacity
from versions.files.objects import canonical, digest
from versions.model.manifest import on_grader

RELEASE = "0.3.0"
_PACKAGE_DATABASES = ("/var/lib/dpkg/status", "/lib/apk/db/installed")
_FOLDERS = (
    "usr/bin",
    "usr/local/bin",
    "usr/lib/python3/dist-packages",
    "usr/local/lib/*/*-packages",
    "usr/lib/node_modules",
)


class Host(Protocol):
    """Where a job can run: this machine's workers, or one node of a cluster."""

    def call[T](
        self, function: Callable[..., T], *args: Any, on_report: Callable[[Any], None] | None = None
    ) -> T: ...


def name() -> str:
    return os.environ.get("RUNNER_HOST") or os.uname().nodename


def identity() -> list[object]:
    """Returns all about this host that decides whether something which passed here will pass again."""
    return [name(), *os.uname()[2:], os.geteuid(), fingerprint(), RELEASE]


def describe(assignment: Assignment) -> Execution:
    pinned = all(
        each and each["root_tree"] for each in (assignment["toolchain"], on_grader(assignment)["toolchain"])
    )
    return {
        "host": name(),
        "kernel": os.uname().release,
        "release": RELEASE,
        "pinned": pinned,
        "fingerprint": None if pinned else fingerprint(),
    }


def fingerprint() -> str:
    """Returns an id that changes with the host's software. It is only a hint: it reads names and sizes."""
    watched = [*_PACKAGE_DATABASES, *_folders()]
    return _fingerprint(tuple((path, os.stat(path).st_mtime_ns) for path in watched if os.path.exists(path)))


@functools.cache
def _folders() -> list[str]:
    return sorted(str(path) for pattern in _FOLDERS for path in Path("/").glob(pattern))


@functools.lru_cache(1)
def _fingerprint(watched: tuple[tuple[str, int], ...]) -> str:
    parts = []
    for path, _ in watched:
        with contextlib.suppress(OSError):
            if path in _PACKAGE_DATABASES:
                parts.append(digest(Path(path).read_bytes()))
            else:
                sizes = [
                    (e.name, e.stat().st_size if e.is_file(follow_symlinks=False) else 0)
                    for e in os.scandir(path)
                ]
                parts.append(ascii(sorted(sizes)))
    return digest(canonical(parts))[:16]


def default_jobs(memory_bytes: int) -> int:
    """Returns one job for each core, as long as each can have its whole memory limit."""
    return max(1, min(capacity.cores(), capacity.available_memory() // memory_bytes))
