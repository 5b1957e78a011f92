"""Reads what runners print for people. This is the last resort, for a runner that a command cuts off from its hook.

`env -i`, `sudo`, `su`, `python -I` and Python 2 do that.
"""

from collections.abc import Callable

from episodes.checks.testrun.parsers.printed import cargo, go, jest, mocha, node, pytest, unittest, vitest
from episodes.checks.testrun.report import Report

PARSERS: dict[str, Callable[[str], Report | None]] = {
    "pytest": pytest.parse,
    "unittest": unittest.parse,
    "go": go.parse,
    "cargo": cargo.parse,
    "jest": jest.parse,
    "vitest": vitest.parse,
    "mocha": mocha.parse,
    "node": node.parse,
}
