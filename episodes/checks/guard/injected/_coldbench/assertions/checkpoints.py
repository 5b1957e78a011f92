"""Compares the snapshots as the check's tests go by, under any runner."""

from ..channel import CHECK
from . import blame, equality, replacements

SITE = "unittest"  # its assertions share the looks that one comparison gets, anew for each test

_snapshots = {}  # of the check's modules and classes, by id
_count = [0]


@blame.quietly
def meet(file, *holders):
    """Takes snapshots of a test's module and class, unless it is one of the work's own tests."""
    if blame.owner(file) != CHECK:
        return
    blame.loaded.add(blame.absolute(file))
    for holder in holders:
        if holder is not None and id(holder) not in _snapshots:
            snapshot = replacements.of_tests(holder)
            _snapshots[id(holder)] = holder
            if snapshot:
                replacements.seldom.append(snapshot)


def passed_by(file):
    """Compares everything after the first few tests, and then ever more seldom."""
    if blame.owner(file) == CHECK:
        equality.looks.pop(SITE, None)
        _count[0] += 1
        replacements.compare(not _count[0] & (_count[0] - 1))
