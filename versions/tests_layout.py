"""Where projects keep their tests."""

import glob
import re
from fnmatch import fnmatchcase

_FOLDER = re.compile(r"(?:.*?/)??(?:tests?|__tests__|__snapshots__|spec|specs|testdata|test_data)(?=/)")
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


def tests_pattern(path: str) -> str | None:
    """Returns the folder or the glob of tests that a path belongs to, if it does."""
    if folder := _FOLDER.match(path):
        return glob.escape(folder[0])
    return next((f"**/{name}" for name in _NAMES if fnmatchcase(path.rpartition("/")[2], name)), None)
