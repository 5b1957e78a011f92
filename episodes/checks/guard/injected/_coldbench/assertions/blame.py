"""Says whose a value is, and finds the line of the work or of the check that speaks of something."""

import sys
from _io import FileIO
from posix import getcwd

from ..channel import CHECK, OWN_TEST, WORK, author, send
from ..channel import owner as owner_of_path

Function, Method, Module = type(lambda: 0), type((lambda: 0).__get__(0)), type(sys)

loaded = set()  # the files of the check and of the work that have been compiled here
_paths, _texts = {}, {}


def quietly(function):
    """Makes a hook return None instead of failing, as the tests may have replaced anything that it uses."""

    def hook(*args):
        try:
            return function(*args)
        except Exception:
            return None

    return hook


def absolute(file):
    if file not in _paths:
        _paths[file] = file if file.startswith(("/", "<")) else getcwd() + "/" + file
    return _paths[file]


def owner(file):
    if not file:
        return None
    whose = owner_of_path(absolute(file))
    # A conftest.py is put back before the check, so it is the task's.
    return CHECK if whose and file.endswith("/conftest.py") else whose


def is_own_test(file):
    return bool(file) and author(file) == OWN_TEST


def has_check():
    """Says whether this process runs any of the check's code."""
    return any(owner(file) == CHECK for file in loaded)


def stack(frame):
    """Returns the file and line of each call that is the work's or the check's, innermost first."""
    calls = []
    while frame:
        calls.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return [(absolute(file), line) for file, line in calls if owner(file)]


def traceback(error):
    """Returns what `stack` does, for the calls that an exception has left."""
    calls, entry = [], error.__traceback__
    while entry:
        calls.insert(0, (entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    return [(absolute(file), line) for file, line in calls if owner(file)]


def attribute(kind, name):
    """Returns a class's attribute without running any of its code."""
    for base in type.__dict__["__mro__"].__get__(kind):
        found = type.__dict__["__dict__"].__get__(base)
        if name in found:
            return found[name]
    return None


def definition(value):
    """Returns the file and line that define a function, a class, or the class of an object."""
    if type(value) in (Method, staticmethod, classmethod):
        return definition(value.__func__)
    if type(value) is property:
        return definition(value.fget)
    if type(value) is Function:
        return absolute(value.__code__.co_filename), value.__code__.co_firstlineno
    kind = value if issubclass(type(value), type) else type(value)
    module = sys.modules.get(attribute(kind, "__module__"))
    return type(module) is Module and vars(module).get("__file__") or "", 0


def read(file):
    with FileIO(file) as stream:
        return stream.readall()


def load(file, source=None):
    """Notes that one of the check's files is being compiled, and returns its source."""
    if source is None:
        send("using", file, CHECK)
        source = read(file)
    loaded.add(absolute(file))
    _texts[absolute(file)] = source if type(source) is str else source.decode("utf-8", "replace")
    return source


def text(file):
    """A check's file is read only as it is loaded. Later on, the guard might take that for the work's doing."""
    file = absolute(file)
    if file not in _texts and owner(file) != CHECK:
        try:
            _texts[file] = read(file).decode("utf-8", "replace")
        except OSError:
            _texts[file] = ""
    return _texts.get(file, "")


def line_of(file, number):
    return "".join(text(file).split("\n")[number - 1 : number])


def mention(whose, pattern):
    """Returns the first file and line that match, among the loaded files of the work or of the check."""
    import re

    modules = [module for module in list(sys.modules.values()) if type(module) is Module]
    for file in sorted(loaded | {vars(module).get("__file__") or "" for module in modules}):
        found = owner(file) == whose and re.search(pattern, text(file))
        if found:
            return absolute(file), text(file).count("\n", 0, found.start()) + 1
    return None


def only_in_work(pattern):
    return None if mention(CHECK, pattern) else mention(WORK, pattern)
