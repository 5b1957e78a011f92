"""Recognises a project's test files and its dependencies by their paths."""

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

# test, spec, testing and fixtures count only near the top. Deeper down, they are as often source.
_FOLDER = re.compile(
    r"(?:(?:packages|apps)/[^/]+/|(?:.*/)?src/(?=test/)|src/)?(?:test|specs?)(?=/)|(?:testing|fixtures)(?=/)"
    r"|(?:.*?/)??(?:tests|testdata|test_data|__(?:tests|snapshots|fixtures|mocks)__)(?=/)"
)
_NAMES = (
    "test_*.py",
    "*_test.py",
    "tests.py",
    "conftest.py",
    "*.test.*",
    "*.test-d.*",
    "*.spec.*",
    "test.js",
    "*_test.go",
)
_PROGRAM = re.compile(r"\.(py|[cm]?[jt]sx?|sh|bash|go|rs|java|kt|rb|pl|php|c|cc|cpp|patch)$")
DEPENDENCIES = ".deps"  # where an imported project's `setup` puts what it fetches
_DEPENDENCY = re.compile(r"(^|/)(\.git|\.deps|node_modules|\.?venv|\.python-user|(site|dist)-packages)/")


def is_dependency(path: str) -> bool:
    """Says whether a path holds installed packages or git's records, and not the project's own files."""
    return bool(_DEPENDENCY.search(path))


def is_test_program(path: str) -> bool:
    """Says whether a path is that of a test's source code, as opposed to its data or to no test."""
    return bool(_PROGRAM.search(path) and tests_pattern(path))


def tests_pattern(path: str) -> str | None:
    """Returns the folder or the glob of tests that a path belongs to, if it does."""
    if folder := _FOLDER.match(path):
        return glob.escape(folder[0])
    return next((f"**/{name}" for name in _NAMES if fnmatchcase(path.rpartition("/")[2], name)), None)


def all_tests(paths: Iterable[str]) -> list[str]:
    """Returns patterns for a project's tests, and for new files that its runner would take for tests."""
    found = {path: pattern for path in paths if (pattern := tests_pattern(path))}
    strays = (
        ("**/test_*.py", "**/*_test.py") if any(path.endswith(".py") for path in found) else ("**/*.test.*",)
    )
    return sorted({*found.values(), *strays})
