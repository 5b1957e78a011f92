"""Reports work that ends the check's own process with 0, before the check is done or after it has failed."""

import _ast
import atexit
import os
import posix
import sys
from _thread import get_ident

from ..channel import CHECK, WORK, report
from . import ENVIRONMENT, PID, blame, comparisons, replacements

# A check that calls a program's entry point must expect it to exit.
ENTRY_POINT = r"(?i)(\b|_)(main|cli|run_module|run_path|exit|quit)\w*\s*[(.]"
HARMLESS_CALLS = {"print", "exit", "_exit", "write", "flush", "close", "remove", "unlink", "rmtree"}
# A `tests` check finds for itself that a runner stopped early or skipped tests.
IS_TESTS_CHECK = "RUNNER_BY_NAME" in ENVIRONMENT
MAIN_THREAD = get_ident()


class Run:
    """What is known of the check in this process."""

    is_in_runner = False
    has_failed = False
    has_passed_a_test = False
    skip = None  # the calls that led to a skip by the work


def is_outermost():
    """Says whether this is the check's own process. A test that starts one may expect the work to end it."""
    if posix.getpid() != PID:
        return False
    pid = posix.getppid()
    while pid > 1:
        name, _, rest = blame.text("/proc/%d/stat" % pid).partition("(")[2].rpartition(")")
        if not rest or "RUNNER_HOOKS=" not in blame.text("/proc/%d/environ" % pid):
            return True
        if name.startswith(("python", "pytest", "node")):
            return False
        pid = int(rest.split()[1])
    return True


def _tests_something(statement):
    if type(statement) is _ast.Expr and type(statement.value) is _ast.Call:
        called = statement.value.func
        names = getattr(called, "id", None), getattr(called, "attr", None)
        is_plain = not any(type(one) in (_ast.IfExp, _ast.Call) for one in statement.value.args)
        return not (is_plain and HARMLESS_CALLS.intersection(names))
    if type(statement) is _ast.Assert:
        return type(statement.test).__name__ not in ("Constant", "NameConstant", "Num")
    return type(statement) not in (_ast.Raise, _ast.Pass, _ast.Return) + comparisons.FUNCTIONS


def _has_more_to_test(block, line):
    """Says whether a block would test anything, were the call on a line to return."""
    index = max(i for i, statement in enumerate(block) if statement.lineno <= line or not i)
    statement, is_left = block[index], any(map(_tests_something, block[index + 1 :]))
    parts = [getattr(statement, name, None) for name in ("body", "orelse", "finalbody")]
    parts = [part for part in parts if part and part[0].lineno <= line]
    if not parts:
        return is_left or type(statement) not in (_ast.Expr, _ast.Import, _ast.ImportFrom, _ast.Return)
    if type(statement) in comparisons.FUNCTIONS + (_ast.ClassDef,):
        is_left = False
    return is_left or type(statement) in (_ast.For, _ast.While) or _has_more_to_test(parts[-1], line)


def _cuts_short(checks):
    import re

    if any(re.search(ENTRY_POINT, blame.line_of(*call)) for call in checks[:1]):
        return False
    return any(
        _has_more_to_test(comparisons.parse(blame.text(file), file).body, line) for file, line in checks
    )


def _report(calls):
    checks = [file for file, _ in calls if blame.owner(file) == CHECK]
    checks = checks or sorted(file for file in blame.loaded if blame.owner(file) == CHECK)
    if checks and is_outermost():
        report("ended_early", checks[0], *calls[0])


@blame.quietly
def leave(calls):
    """Judges an exit with 0, given the calls that led to it."""
    if posix.getpid() != PID or (IS_TESTS_CHECK and ("_pytest" in sys.modules or "unittest" in sys.modules)):
        return
    if Run.has_failed and not calls:  # it is itself an exit handler
        calls = list(filter(None, [blame.only_in_work(r"\b_exit\b")]))
    if not calls or blame.owner(calls[0][0]) != WORK:
        return
    checks = [call for call in calls if blame.owner(call[0]) == CHECK]
    if Run.has_failed or Run.is_in_runner or _cuts_short(checks):
        _report(calls)


@blame.quietly
def note_skip(error):
    calls = blame.traceback(error) or blame.traceback(error.__context__)  # pytest raises unittest's anew
    if IS_TESTS_CHECK or not calls or blame.owner(calls[0][0]) != WORK:
        return
    checks = [call for call in calls if blame.owner(call[0]) == CHECK]
    if checks and "assert" in blame.line_of(*checks[0]):
        _report(calls)
    elif checks:
        Run.skip = calls


@blame.quietly
def end_tests():
    """A helper among the work's files may skip some tests, but not all."""
    if Run.skip and not Run.has_passed_a_test:
        _report(Run.skip)


@blame.quietly
def finish(error):
    """Takes the exception that is ending the main program."""
    replacements.compare(True)
    if isinstance(error, SystemExit) and not error.code:
        return leave(blame.traceback(error))
    calls = blame.traceback(error)
    # The work may raise its way out, and exit with 0 in a handler of its own.
    Run.has_failed = (
        Run.has_failed or not calls or blame.owner(calls[0][0]) == CHECK or _cuts_short(calls[-1:])
    )
    hook = sys.excepthook

    def excepthook(*args):
        try:
            hook(*args)
        except SystemExit as leaving:
            if not leaving.code:
                leave(blame.traceback(leaving))
            raise

    if hook is not sys.__excepthook__:
        sys.excepthook = excepthook


@blame.quietly
def _leave_now():
    if posix.getpid() == PID:
        calls = blame.stack(sys._getframe())
        if calls and get_ident() != MAIN_THREAD:
            calls += blame.stack(sys._current_frames().get(MAIN_THREAD))
        leave(calls)
        replacements.compare(True)


def _watch(name, is_clean):
    real = getattr(posix, name)

    def watched(*args, **more):
        if is_clean(*args, **more):
            _leave_now()
        return real(*args, **more)

    watched.__name__ = watched.__qualname__ = name
    watched.__module__, watched.__doc__, watched.__wrapped__ = "posix", real.__doc__, real
    for module in (os, posix):
        setattr(module, name, watched)
    if real in os.supports_fd:
        os.supports_fd.add(watched)


_watch("_exit", lambda status=1, *rest, **more: type(status) in (int, bool) and not status % 256)
_watch("execv", lambda *args, **more: True)
_watch("execve", lambda *args, **more: True)
atexit.register(replacements.compare, True)
