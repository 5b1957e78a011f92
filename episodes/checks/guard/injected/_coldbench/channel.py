"""Talks to the guard outside the jail. A message is the path of an `open` call, and the reply is its error.

`messages.py` lists the messages. This runs in the task's own Python, which may be as old as 3.5.
"""

# Bound now, as the work and its tests may replace what is in `os`.
from errno import EACCES, EEXIST
from os import O_RDONLY, fsencode
from os import open as _open

ADDRESS = "/run/runner/guard"
WORK, CHECK = "work", "check"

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
    return "-packages/" in filename or filename.startswith("<")


def owner(filename):
    """Returns whose code a file is: WORK, CHECK, or None for a library's and for the work's own tests."""
    if filename not in _owners:
        reply = None if is_library(filename) else send("owner", filename)
        _owners[filename] = WORK if reply == EACCES else CHECK if reply == EEXIST else None
    return _owners[filename]


def report(kind, target, file="", line=0):
    """Says that the work rigged something. Returns True, and the check fails, unless the solution does the same."""
    return send("rigged", kind, target, file, line) == EACCES
