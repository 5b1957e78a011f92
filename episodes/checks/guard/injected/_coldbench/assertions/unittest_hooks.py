"""Follows unittest: what it compares, and when its tests end."""

import sys

from ..channel import CHECK
from . import blame, checkpoints, equality, exits, must_fail, replacements

__unittest = True  # keeps these frames out of a failure's traceback

COMPARING = (
    "_getAssertEqualityFunc",  # which `assertEqual` calls
    "assertAlmostEqual",
    "assertCountEqual",
    "assertDictEqual",
    "assertSequenceEqual",
)


def _before(kind, name, look):
    real = getattr(kind, name)

    def method(*args, **more):
        look(*args)
        return real(*args, **more)

    setattr(kind, name, sys.modules["functools"].wraps(real)(method))


def _comparing(look):
    return lambda *args: args[2:] and equality.looks[checkpoints.SITE] and look(checkpoints.SITE, *args[1:3])


def _file_of(test):
    return getattr(sys.modules.get(type(test).__module__), "__file__", None)


@blame.quietly
def _add_test(suite, test):
    checkpoints.meet(_file_of(test), sys.modules.get(type(test).__module__), type(test))


@blame.quietly
def _stop_test(result, test):
    if blame.owner(_file_of(test)) == CHECK:
        checkpoints.passed_by(_file_of(test))
        replacements.compare_case(test)


@blame.quietly
def _skip(result, test, *_):
    if sys.exc_info()[1]:
        exits.note_skip(sys.exc_info()[1])


def _watch_runs(runner):
    real = runner.run

    def run(self, test):
        was_in_runner, exits.Run.is_in_runner = exits.Run.is_in_runner, True
        try:
            result = real(self, test)
        except SystemExit as error:  # from `setUpClass` or `setUpModule`
            if not error.code and not was_in_runner:
                exits.leave(blame.traceback(error))
            raise
        finally:
            exits.Run.is_in_runner = was_in_runner
        if not was_in_runner:
            _end_run(result)
        return result

    runner.run = run


@blame.quietly
def _end_run(result):
    replacements.compare(True)
    exits.Run.has_passed_a_test = exits.Run.has_passed_a_test or result.testsRun > len(result.skipped)
    exits.end_tests()


def watch(unittest):
    if blame.owner(unittest.__file__):  # it is the work
        return
    for name in COMPARING:
        _before(unittest.TestCase, name, _comparing(equality.pair))
    _before(unittest.TestCase, "assertIn", _comparing(equality.member))
    _before(unittest.BaseTestSuite, "addTest", _add_test)
    _before(unittest.TestResult, "stopTest", _stop_test)
    _before(unittest.TestResult, "addSkip", _skip)
    _watch_runs(unittest.TextTestRunner)
    rigged = must_fail.unittest_passes
    replacements.often.append(replacements.Snapshot("TestCase", unittest.TestCase, rigged))
    replacements.seldom.append(replacements.Snapshot("unittest", unittest, rigged, ["TestCase"]))
    replacements.seldom.append(replacements.Snapshot("unittest", unittest, None, ["main", "TextTestRunner"]))
    for name in ("case", "result", "suite"):
        replacements.watch(replacements.seldom, sys.modules["unittest." + name], rigged)
    replacements.seldom.append(replacements.Snapshot("TextTestResult", unittest.TextTestResult, rigged))
    for kind, names in [
        (unittest.TextTestRunner, ["run", "_makeResult", "resultclass"]),
        (unittest.TestProgram, ["__init__", "runTests", "createTests"]),
        (unittest.TestLoader, ["getTestCaseNames", "loadTestsFromTestCase", "loadTestsFromModule"]),
    ]:
        replacements.seldom.append(replacements.Snapshot(kind.__name__, kind, None, names))
