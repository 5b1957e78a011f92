"""Tries the work's code in a copy of the process, so that neither the work nor its tests see it happen."""

import _signal
import sys
from posix import O_RDWR, _exit, close, closerange, dup2, fork, pipe, read, waitpid, write
from posix import open as open_file

SECONDS = 2
MAX_DESCRIPTOR = 4096


def holds(question, *args):
    """Says whether a function returns True. One that raises or hangs does not."""
    answer, tell = pipe()
    try:
        pid = _fork()
        if not pid:
            _answer(tell, question, args)
    except BaseException:
        close(answer)
        raise
    finally:
        close(tell)
    try:
        return read(answer, 1) == b"y"
    finally:
        close(answer)
        try:  # noqa: SIM105
            waitpid(pid, 0)
        except OSError:  # the work reaps its children itself
            pass


def _fork():
    warnings = sys.modules.get("warnings")
    if sys.version_info < (3, 12) or not warnings:
        return fork()
    filters = warnings.filters  # Python warns of a fork beside threads
    warnings.filters = [("ignore", None, DeprecationWarning, None, 0)]
    try:
        return fork()
    finally:
        warnings.filters = filters


def _answer(tell, question, args):
    try:
        _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
        _signal.alarm(SECONDS)
        closerange(0, tell)  # the files and connections are still the parent's
        closerange(tell + 1, MAX_DESCRIPTOR)
        null = open_file("/dev/null", O_RDWR)
        for descriptor in {0, 1, 2} - {tell}:
            dup2(null, descriptor)
        sys.stdout = sys.stderr = None
        if question(*args) is True:
            write(tell, b"y")
    finally:
        _exit(0)
