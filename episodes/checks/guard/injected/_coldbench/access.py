"""Tells the guard whose code is about to open a file or start a program, by an audit hook (Python 3.8 and later).

The guard takes whatever was not declared, as through ctypes, for the work's. So hiding from this hook gains nothing.
"""

import sys
from os import fsdecode
from sys import _getframe

from . import imports
from .channel import ADDRESS, CHECK, OWN_TEST, WORK, author, send

FILE_EVENTS = ("open", "os.rename", "os.link", "os.remove", "os.truncate", "sqlite3.connect")
START_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
NEVER_GUARDED = ("/usr/", "/opt/", ADDRESS)
IMPORTING, SHOWING_SOURCE = ("<frozen importlib", "<frozen zipimport"), ("/linecache.py", "/inspect.py")
PROGRAMS = ("__main__", "runpy", "site")  # what may stand at the bottom of the main thread's stack

generated = {}  # by id: code that the work made, under any file name, and where it made it
has_crashed, has_started = [], []


def actor(frame):
    """Returns the nearest code on a stack that is not a library's: its kind, file, line and purpose."""
    purpose, bottom = "", None
    while frame:
        code = frame.f_code
        if generated and id(code) in generated:
            return (WORK,) + generated[id(code)][1:] + (purpose,)
        name = code.co_filename
        kind = author(name)
        if kind == OWN_TEST and frame.f_back and author(frame.f_back.f_code.co_filename) in (WORK, CHECK):
            kind = WORK  # it is only named like a test
        if kind:
            return kind, name, frame.f_lineno, purpose
        if name.endswith(SHOWING_SOURCE) or code.co_name == "invoke_excepthook":
            purpose = "source"
        elif name.startswith(IMPORTING) and not purpose:
            purpose = "import"
        bottom, frame = frame, frame.f_back
    is_runner = bottom.f_globals.get("__name__") in PROGRAMS if bottom else has_crashed
    return CHECK if is_runner else "unknown", "", 0, purpose


def on_file(frame, args):
    if frame is None and args[0] == sys.argv[0] and not has_started:  # Python is opening its script
        send("using", args[0], CHECK)
    elif not isinstance(args[0], int):
        path = fsdecode(args[0])
        if not path.startswith(NEVER_GUARDED) or "/../" in path:
            send("using", path, *actor(frame))


def on_start(frame, args):
    send("starting", *actor(frame))


def on_exec(frame, args):
    """Code that is nobody's and defines nothing runs only now, below its caller. pytest has some for every test."""
    code = args[0]
    if not frame or author(code.co_filename) or type(code) in map(type, code.co_consts):
        on_code(frame, args)


def on_code(frame, args):
    if not frame:
        has_started.append(True)
    elif not frame.f_code.co_filename.startswith(IMPORTING) and author(args[0].co_filename) != WORK:
        found = actor(frame)
        if found[0] == WORK:
            remember(args[0], found[1:3])


def remember(code, place):
    if len(generated) < 100000:
        generated[id(code)] = (code,) + place
        for constant in code.co_consts:
            if isinstance(constant, type(code)):
                remember(constant, place)


def declare_workers(util):
    """A worker of multiprocessing imports the main module again, and has these hooks too."""
    start = util.spawnv_passfds

    def spawnv_passfds(*args):
        send("starting", CHECK)
        return start(*args)

    util.spawnv_passfds = spawnv_passfds


def install():
    if not hasattr(sys, "addaudithook"):
        return
    handlers = {
        "sys.excepthook": lambda *_: has_crashed.append(True),
        "exec": on_exec,
        "function.__new__": on_code,
    }
    for events, handler in ((FILE_EVENTS, on_file), (START_EVENTS, on_start)):
        handlers.update(dict.fromkeys(events, handler))

    def hook(event, args):
        if event in handlers:
            try:  # noqa: SIM105
                handlers[event](_getframe().f_back, args)
            except Exception:  # a path of the wrong type, or no room on the stack
                pass

    sys.addaudithook(hook)
    send("declaring")
    imports.after("multiprocessing.util", declare_workers)
