"""Tells a check's own test runner from one that a test started, and marks off what the runner prints."""

import os
import sys

from .files import REPORTS, append

STARTS, OPENS, CLOSES = "^<>"  # see `outside.py`


def ancestors():
    """Returns the ids of the processes above this one, nearest first."""
    found, pid = [], os.getppid()
    try:
        while pid:
            found.append(pid)
            with open("/proc/%d/stat" % pid, "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return found


def content(path):
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def is_inside_a_test():
    """Says whether a test started this process, even with an environment of its own."""
    return "RUNNER_TESTING" in os.environ or any(
        content("%s%s-%d.jsonl" % (REPORTS, runner, pid)).endswith(b'"began"\n')
        for pid in ancestors()
        for runner in ("pytest", "unittest")
    )


def check_streams():
    """Returns the pipes that take the check's output: those that its first process can write to."""
    ours = [
        pid for pid in [os.getpid()] + ancestors() if b"RUNNER_HOOKS=" in content("/proc/%d/environ" % pid)
    ]
    try:
        folder = "/proc/%d/fd/" % ours[-1]
        links = [folder + fd for fd in os.listdir(folder) if os.path.lexists(folder + fd)]
        streams = [os.readlink(link) for link in links if os.lstat(link).st_mode & 0o200]
    except (OSError, IndexError):
        return []
    return [name for name in streams if name.startswith("pipe:")]


def target_of(fd):
    try:
        return os.readlink("/proc/self/fd/%d" % fd)
    except OSError:
        return "unknown"


def mark(fd, text):
    """Writes a mark that names this process."""
    os.write(fd, b"\xf8runner" + ("%s%08d" % (text, os.getpid())).encode())


marked = []  # the process whose output is marked off


def mark_output():
    """Marks off all that this process prints, as the work may be printing it."""
    import atexit
    import re

    if marked:
        return
    marked.append(os.getpid())
    streams, copies, files = check_streams(), [], []
    for fd in (1, 2):
        target = target_of(fd)
        if target in streams:
            copies.append(os.dup(fd))
            mark(fd, OPENS)
        elif os.path.isfile(target):
            files.append(target)
        elif target != os.devnull:
            append("unittest.relayed")

    def close():
        if marked != [os.getpid()]:
            return
        try:
            for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                if not getattr(stream, "closed", True):
                    stream.flush()
            for fd in copies:
                if target_of(fd) in streams:
                    mark(fd, CLOSES)
            for path in files:
                with open(path, "rb") as file:
                    if any(re.match(rb" *(not )?ok\b|1\.\.\d|TAP version|Bail out", line) for line in file):
                        append("unittest.relayed")
        except Exception:  # the tests may have closed or replaced anything
            append("unittest.relayed")

    atexit.register(close)


def mark_start():
    """A script may import the work before it starts a runner."""
    if "RUNNER_TESTING" not in os.environ:
        streams = check_streams()
        for fd in (1, 2):
            if target_of(fd) in streams:
                mark(fd, STARTS)
