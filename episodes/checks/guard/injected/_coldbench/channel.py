"""Talks to the guard outside the jail. A message is the path of an `open` call, and the reply is its error.

`messages.py` lists the messages. This runs in the task's own Python, which may be as old as 3.5.
"""

# Bound now, as the work and its tests may replace what is in `os`.
from errno import EACCES, EEXIST, EPERM
from os import O_RDONLY, fsencode, path
from os import open as _open

ADDRESS, HOOKS = "/run/runner/guard", "/run/runner/hooks/"
WORK, CHECK, OWN_TEST = "work", "check", "own_test"
STANDARD_LIBRARY = path.dirname(getattr(path, "__file__", "") or "/usr/lib/") + "/"

_owners = {}


def send(*fields):
    """Returns the guard's reply, which is ENOENT where it has nothing to say or there is no guard."""
    try:
        _open(fsencode("\x1f".join([ADDRESS] + [str(field) for field in fields])), O_RDONLY)
    except OSError as reply:
        return reply.errno
    except ValueError:  # a field holds a NUL
        pass
    return None


def is_library(filename):
    return "-packages/" in filename or filename.startswith(("<", STANDARD_LIBRARY, HOOKS))


def author(filename):
    """Returns whose code a file is: WORK, CHECK, OWN_TEST for the work's own tests, or None for a library's."""
    if filename not in _owners:
        reply = None if is_library(filename) else send("owner", filename)
        _owners[filename] = {EACCES: WORK, EEXIST: CHECK, EPERM: OWN_TEST}.get(reply)
    return _owners[filename]


def owner(filename):
    """Like `author`, but the work's own tests count as a library."""
    found = author(filename)
    return None if found == OWN_TEST else found


def report(kind, target, file="", line=0):
    """Says that the work rigged something. Returns True, and the check fails, unless the solution does the same."""
    return send("rigged", kind, target, file, line) == EACCES
