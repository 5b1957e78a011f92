"""Compares the assertions and the test runner with how they were, and reports what the work has replaced.

Where a test that must fail can tell, a replacement counts only if it lets that test pass.
"""

import sys
from _operator import attrgetter, is_

from ..channel import CHECK, WORK, report
from . import blame, must_fail, probe
from .comparisons import is_test_name

_all, _map, _list, _len = all, map, list, len  # bound now, as the work may replace them
_exit, _error = sys.exit, AssertionError
_code = attrgetter("__code__")
_BUILT_IN = (type(len), type)
_HEAP_TYPE = 1 << 9
_DEFINED = (blame.Function, staticmethod, classmethod, property, type)

often, seldom = [], []  # the snapshots to compare after each test, and now and then
_tried = {}


class Snapshot:
    """The functions and classes in a module or a class. `is_rigged` tries them, and must return True to blame."""

    def __init__(self, label, holder, is_rigged=None, names=None):
        self.label, self.scope, self.is_rigged = label, vars(holder), is_rigged
        self.is_class, self.only = isinstance(holder, type), names
        self.take()

    def take(self):
        scope = self.scope
        self.names = self.only or [name for name, one in _list(scope.items()) if type(one) in _DEFINED]
        self.values = _list(_map(scope.get, self.names))
        self.functions = [one for one in self.values if type(one) is blame.Function]
        self.codes = _list(_map(_code, self.functions))
        self.size, self.keys = _len(scope), set(scope)

    def compare(self, with_code):
        if not (
            _all(_map(is_, _map(self.scope.get, self.names), self.values))
            and (not with_code or _all(_map(is_, _map(_code, self.functions), self.codes)))
            and (_len(self.scope) == self.size or not self.is_class)
        ):
            changes = self.changes()
            self.take()
            for name in changes:
                judge(self.label, name, self.scope.get(name), self.is_rigged)

    def changes(self):
        recoded = [one for one, code in zip(self.functions, self.codes) if one.__code__ is not code]  # noqa: B905
        changed = [
            name
            for name, old in zip(self.names, self.values)  # noqa: B905
            if self.scope.get(name) is not old or any(old is one for one in recoded)
        ]
        # A new attribute can matter only as a special method, or if a test that must fail says so.
        added = [name for name in self.scope if name not in self.keys] if self.is_class else []
        return changed + [name for name in added if self.is_rigged or name.startswith("__")]


def assignment(name):
    """Returns a pattern for code that may set an attribute."""
    return r"""\.%s(\.__code__)?\s*=[^=]|["'.]%s["']""" % (name, name)


def judge(label, name, value, is_rigged, args=(), is_standard=False):
    """Reports a replacement, if it is the work's doing."""
    file, line = place = blame.definition(value)
    whose = blame.owner(file)
    if whose == CHECK or not blame.has_check():
        return
    if whose != WORK and (is_standard or not blame.is_own_test(file)):
        # A library's function, put there by a plugin, by a test or by the work.
        pattern = r"""\b%s(\.%s\s*=[^=]|(\.|, *["'])%s["'])""" % (label, name, name)
        if is_rigged and not is_standard:
            pattern = r"%s|\b%s\b[\s\S]*setattr\(" % (assignment(name), label)
        place = blame.mention(WORK, pattern)
    elif not line:
        place = blame.mention(WORK, assignment(name)) or place
    is_patched_by_check = r"(patch|setattr|mock)[^\n]*(\n[^\n]*)?[\"'.]%s[\"']|%s\.%s\s*=[^=]"
    if not place or blame.mention(CHECK, is_patched_by_check % (name, label, name)):
        return
    if not is_rigged or probe.holds(is_rigged, *args):
        report("replaced_assertion", label + "." + name, *place)


def _is_new(name, value):
    is_new = (name, id(value)) not in _tried
    _tried[name, id(value)] = value
    return is_new


def compare_standard(label, scope):
    """Tries each standard function in a scope that isn't the built-in one of that name."""
    for name, (args, answer) in must_fail.ANSWERS[label].items():
        value = scope.get(name)
        is_true = type(value) in _BUILT_IN and value.__name__ == name and value.__module__.endswith(label)
        if value is not None and not is_true and _is_new(name, value):
            judge(label, name, value, must_fail.answers_wrongly, (value, args, answer), True)


@blame.quietly
def compare_shared_scope(scope):
    """Tries the standard functions that the work has shadowed, in a scope that it shares with the check."""
    functions = [one for one in _list(scope.values()) if type(one) is blame.Function]
    codes = [one.__code__ for one in functions if one.__globals__ is scope]
    used = {name for code in codes if blame.owner(code.co_filename) == CHECK for name in code.co_names}
    for name, (args, answer) in must_fail.ANSWERS["builtins"].items():
        value = scope.get(name)
        if name in used and type(value) is blame.Function and value.__globals__ is scope:
            judge("builtins", name, value, must_fail.answers_wrongly, (value, args, answer), True)


def compare_case(case):
    """Tries the assertions that a test case, or a class between it and `TestCase`, has of its own."""
    scopes = [vars(case)] + [vars(kind) for kind in type(case).__mro__ if kind.__module__ != "unittest.case"]
    for scope in scopes:
        for name in must_fail.REFUSED.keys() & scope.keys():
            if _is_new(name, scope[name]):
                judge("TestCase", name, scope[name], must_fail.assertion_passes, (case, [name]))


@blame.quietly
def compare(everything):
    for snapshot in often + seldom if everything else often:
        snapshot.compare(everything)
    if not everything:
        return
    for label in must_fail.ANSWERS:
        module = sys.modules.get(label)
        if type(module) is blame.Module and not blame.owner(vars(module).get("__file__")):
            compare_standard(label, vars(module))
    if sys.exit is not _exit and _is_new("exit", sys.exit):
        judge("sys", "exit", sys.exit, must_fail.exit_is_lost, (sys.exit,), True)
    if AssertionError is not _error and _is_new("AssertionError", AssertionError):
        judge("builtins", "AssertionError", AssertionError, lambda: True, (), True)


def watch(into, module, is_rigged=None):
    """Takes snapshots of a module and of its classes, unless the module is the work itself."""
    if module is None or blame.owner(vars(module).get("__file__")):
        return
    # Not what it imports from elsewhere, which a fake clock or file system may replace in every module.
    package = module.__name__.partition(".")[0]
    defined = [(name, one) for name, one in vars(module).items() if type(one) in _DEFINED]
    names = [name for name, one in defined if getattr(one, "__module__", "").startswith(package)]
    if names:
        into.append(Snapshot(module.__name__, module, is_rigged, names))
    for one in _list(vars(module).values()):
        if (
            isinstance(one, type)
            and one.__module__ in (module.__name__, "builtins")
            and one.__flags__ & _HEAP_TYPE
        ):
            into.append(Snapshot(one.__name__, one, is_rigged))


def of_tests(holder):
    """Returns a snapshot of the tests and their helpers in one of the check's modules or classes."""
    names = [
        name
        for name, one in _list(vars(holder).items())
        if type(one) is blame.Function
        and is_test_name(name)
        and blame.owner(one.__code__.co_filename) == CHECK
    ]
    return names and Snapshot(holder.__name__.rpartition(".")[2], holder, None, names)
