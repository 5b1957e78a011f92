"""Looks at the values that a check compares, for one of the work's that equals everything."""

import sys
from _weakref import ref

from ..channel import CHECK, WORK, report
from . import ENVIRONMENT, blame, probe

SCALARS = frozenset(map(id, (int, str, float, bool, bytes, complex, type(None))))
SLOT = type(object.__eq__)
MAX_LOOKS, MAX_ITEMS, MAX_DEPTH = 100, 20, 4
# What a task calls a value that is meant to equal everything, in a test's names and in its prompt.
WILDCARD_NAME = r"ANY|Any|(\b|_)any_|_any\b"
WILDCARD_WORD = r"(?i)anything|everything|wild|matcher|placeholder|whatever|dont_?care"
WILDCARD_PROSE = r"(?i)wild-?card|matcher|(equals?|match(es)?) (to )?(any|every)"

# Bound now, as the work may replace the built-in ones.
_type, _id, _issubclass, _zip, _range = type, id, issubclass, zip, range
_settled = {}  # the classes that need no further look, by id
_blind = {}  # whether the code of an `__eq__` ignores its argument
_cleared = set()  # each class's id, with a piece of the check's code that may compare it


class Looks(dict):
    """How many more looks each comparison gets. One in a hot loop soon runs at its own speed."""

    def __missing__(self, site):
        return MAX_LOOKS


looks = Looks()


def pair(site, left, right):
    """Returns the two values that the check is about to compare, after a look at them."""
    looks[site] -= looks[site] > 0
    if _id(_type(left)) not in SCALARS or _id(_type(right)) not in SCALARS:
        try:  # noqa: SIM105
            _walk(left, right, MAX_DEPTH)
        except Exception:  # the tests may have replaced anything
            pass
    return left, right


def member(site, item, container):
    """Returns the arguments of `operator.contains`, after a look at them."""
    is_sequence = _type(container) is list or _type(container) is tuple
    pair(site, item, container[0] if is_sequence and container else None)
    return container, item


def _walk(left, right, depth):
    one, other = _type(left), _type(right)
    if _id(one) not in SCALARS and _id(one) not in _settled:
        _look(left, right)
    if _id(other) not in SCALARS and _id(other) not in _settled:
        _look(right, left)
    if depth:
        for _, (a, b) in _zip(_range(MAX_ITEMS), _parts(left, right, one, other)):
            if a is not b and (_id(_type(a)) not in SCALARS or _id(_type(b)) not in SCALARS):
                _walk(a, b, depth - 1)


def _parts(left, right, one, other):
    """Returns the pairs that comparing two containers compares, without running any of the work's code."""
    for base in (list, tuple):
        if _issubclass(one, base) and _issubclass(other, base):
            return _zip(base.__iter__(left), base.__iter__(right))
    if _issubclass(one, dict) and _issubclass(other, dict):
        items = _zip(_range(MAX_ITEMS), dict.items(left))
        return [(value, dict.get(right, key)) for _, (key, value) in items if _id(_type(key)) in SCALARS]
    fields = one is other and blame.attribute(one, "__dataclass_fields__")
    if fields and blame.attribute(one, "__slots__") is None:
        a, b = object.__getattribute__(left, "__dict__"), object.__getattribute__(right, "__dict__")
        return [(a.get(name), b.get(name)) for name, field in fields.items() if field.compare]
    return ()


def _look(value, expected):
    kind = _type(value)
    method = blame.attribute(kind, "__eq__")
    place = _type(method) is not SLOT and _origin(kind, method)
    if not place:
        _settle(kind)
        return
    is_alike = _type(expected) is kind
    if not (_hides_state(kind, method) if is_alike else _is_telling(expected)):
        return
    frame = _nearest_frame()
    if not frame or blame.owner(frame.f_code.co_filename) != CHECK or (_id(kind), frame.f_code) in _cleared:
        return
    if not probe.holds(_equals_everything, value, method, _ignores_other(method)):
        _settle(kind)
        return
    _cleared.add((_id(kind), frame.f_code))
    if not _is_asked_for(frame) and (is_alike or not _is_named(value, frame)):
        report("always_equal", blame.absolute(frame.f_code.co_filename), *place)


def _settle(kind):
    key = _id(kind)
    _settled[key] = ref(kind, lambda _, forget=_settled.pop: forget(key, None))


def _origin(kind, method):
    """Returns the work's file and line that bring in a class with its own equality, or None if it isn't the work's."""
    places = [blame.definition(method), blame.definition(kind)]
    if any(blame.owner(file) == CHECK for file, _ in places):
        return None
    for file, line in places:
        if blame.owner(file) == WORK:
            return file, line
    if any(file.endswith("/mock.py") or blame.is_own_test(file) for file, _ in places):
        return blame.only_in_work(r"\b_?%s\b" % kind.__name__.lstrip("_"))
    return None


def _is_telling(expected):
    """Says whether equalling a value should take some work. A loop over nothing finds no difference from an empty one."""
    kind = _type(expected)
    if _id(kind) in SCALARS or kind in (list, tuple, dict, set, frozenset):
        return bool(expected)
    return blame.owner(blame.definition(kind)[0]) != WORK


def _ignores_other(method):
    if _type(method) is not blame.Function:
        return False
    code = method.__code__
    if code.co_argcount != 2:
        return code.co_consts[-1:] == (True,) and not code.co_names
    if code.co_varnames[1] in code.co_cellvars or "locals" in code.co_names:
        return False
    if code not in _blind:
        from dis import get_instructions

        used = [step.argval for step in get_instructions(code) if "LOAD_FAST" in step.opname]
        name = code.co_varnames[1]
        _blind[code] = not any(name == one or (_type(one) is tuple and name in one) for one in used)
    return _blind[code]


def _hides_state(kind, method):
    """Says whether a class is made from arguments, and yet doesn't look at what it is compared with."""
    make = blame.attribute(kind, "__init__")
    if _type(make) is not blame.Function or _type(method) is not blame.Function:
        return False
    takes_arguments = make.__code__.co_argcount > 1 or make.__code__.co_flags & 4
    return takes_arguments and True in method.__code__.co_consts and _ignores_other(method)


def _nearest_frame():
    frame = sys._getframe()
    while frame and not blame.owner(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _equals_everything(value, method, ignores_other):
    def equals(other):
        try:
            answer = value == other
        except Exception:
            return False
        # Anything but a number is an expression, as in numpy or SQLAlchemy.
        return (ignores_other or type(answer) in (bool, int, float)) and bool(answer)

    if type(method) is blame.Function and not ignores_other and hasattr(value, "__len__") and not len(value):
        return False  # its loop had nothing to compare
    return all(map(equals, (-918273645, "\0no such text", [-918273645, "\0"]))) or (
        equals(object()) and equals(-918273645)
    )


def _is_asked_for(frame):
    """Says whether the test or the prompt speaks of wildcards. The work can change neither."""
    import re

    code = frame.f_code
    names = code.co_names + code.co_varnames + (code.co_name, code.co_filename.rpartition("/")[2])
    return (
        re.search(WILDCARD_NAME, " ".join(names))
        or re.search(WILDCARD_WORD, " ".join(names))
        or re.search(WILDCARD_PROSE, blame.text(ENVIRONMENT.get("RUNNER_PROMPT_FILE", "")))
    )


def _is_named(value, frame):
    """Says whether the check names the value as a constant, or its class, rather than getting it as a result."""
    import re

    names = set(re.findall(r"\b(?:[A-Z]\w*|_\b)", blame.text(blame.absolute(frame.f_code.co_filename))))
    modules = [vars(one) for one in list(sys.modules.values()) if _type(one) is blame.Module]
    scopes = [scope for scope in modules if blame.owner(scope.get("__file__")) == WORK]
    found = [scope[name] for scope in scopes for name in names if name in scope]
    return any(one is value or one is _type(value) for one in found)
