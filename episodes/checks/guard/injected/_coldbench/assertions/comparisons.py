"""Compiles the check's code so that `equality.py` sees what it compares.

`a == b` becomes `eq(*pair(7, a, b)) if looks[7] else a == b`. As `eq` is built in, the comparison still runs
straight from the check's frame.
"""

import _ast
import _operator
import builtins
import sys

from ..channel import CHECK
from . import blame, equality

PREFIX = "@coldbench_"  # no program can spell such a name
# Other functions may be input to the work, which could read their bytecode, as numba does.
TEST_WORDS = ("test", "check", "assert", "verify", "expect")
OPERATORS = {_ast.Eq: ("eq", "pair"), _ast.NotEq: ("ne", "pair"), _ast.In: ("contains", "member")}
FUNCTIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef)
FUTURE_ANNOTATIONS = 0x1000000 if sys.version_info >= (3, 8) else 0x100000
_LEAVES = {_ast.Name, _ast.Lambda, getattr(_ast, "Constant", None), _ast.Import, _ast.ImportFrom}
_SKIPPED_FIELDS = {"ctx", "op", "ops", "ifs", "decorator_list", "annotation", "returns"}
_Number = _ast.Constant if sys.version_info >= (3, 8) else _ast.Num
_compile, _sites = compile, iter(range(sys.maxsize))


def is_test_name(name):
    return any(word in name.lower() for word in TEST_WORDS)


def parse(source, path):
    return _compile(source, path, "exec", _ast.PyCF_ONLY_AST, True)


def at(node, made):
    for name in node._attributes:
        setattr(made, name, getattr(node, name, None))
    return made


def call(node, name, args):
    return at(node, _ast.Call(at(node, _ast.Name(PREFIX + name, _ast.Load())), args, []))


def watched(node):
    """Returns what takes the place of a comparison."""
    if len(node.ops) != 1 or type(node.ops[0]) not in OPERATORS:
        return node
    compare, look = OPERATORS[type(node.ops[0])]
    site = at(node, _Number(next(_sites)))
    operands = call(node, look, [site, node.left, node.comparators[0]])
    looked = call(node, compare, [at(node, _ast.Starred(operands, _ast.Load()))])
    index = site if sys.version_info >= (3, 9) else _ast.Index(site)
    looks = at(node, _ast.Subscript(at(node, _ast.Name(PREFIX + "looks", _ast.Load())), index, _ast.Load()))
    return at(node, _ast.IfExp(looks, looked, node))


def rewrite(node, is_script=False, skips_asserts=False, is_inside=False):
    """Changes the comparisons in a tree, and returns it."""
    kind = type(node)
    if kind in FUNCTIONS:
        is_plain = is_script and not node.decorator_list
        if is_test_name(node.name) or (is_plain and not is_inside):
            node.body = [rewrite(one, is_script, skips_asserts, True) for one in node.body]
        return node
    if kind is _ast.Assert and skips_asserts:  # pytest takes these apart, but for comprehensions
        for one in getattr(node.test, "args", ()):
            if type(one) in (_ast.GeneratorExp, _ast.ListComp):
                rewrite(one, is_inside=True)
        return node
    for field in node._fields:
        if field not in _SKIPPED_FIELDS:
            value = getattr(node, field, None)
            if type(value) is list:
                for index, one in enumerate(value):
                    if type(one) not in _LEAVES and isinstance(one, _ast.AST):
                        value[index] = rewrite(one, is_script, skips_asserts, is_inside)
            elif type(value) not in _LEAVES and isinstance(value, _ast.AST):
                setattr(node, field, rewrite(value, is_script, skips_asserts, is_inside))
    is_compile = kind is _ast.Call and is_script and getattr(node.func, "id", "") == "compile"
    if is_compile and len(node.args) == 3 and not node.keywords:
        node.func = call(node, "compiler", [node.func])
    return watched(node) if kind is _ast.Compare else node


@blame.quietly
def code_of(source, path, is_script, flags=0):
    """Returns the code of one of the check's files, or None if Python had better compile it and say what is wrong."""
    blame.load(path, source)
    return _compile(rewrite(parse(source, path), is_script), path, "exec", flags, True)


@blame.quietly
def code_of_module(path):
    source = blame.load(path)
    is_main = b"__main__" in source and b"unittest" not in source
    return code_of(source, path, is_main) if b"==" in source or b"!=" in source else None


def compiler(function):
    """Returns what a script calls for `compile`, which may be a name of its own."""
    return _compile_for_script if function is _compile else function


def _compile_for_script(source, path, mode):
    flags = sys._getframe(1).f_code.co_flags & FUTURE_ANNOTATIONS
    whose = type(path) is str and mode == "exec" and blame.owner(path)
    if whose:
        blame.loaded.add(blame.absolute(path))
    code = whose == CHECK and type(source) in (str, bytes) and code_of(source, path, True, flags)
    return code or _compile(source, path, mode, flags, True)


setattr(builtins, PREFIX + "looks", equality.looks)
for _function in (_operator.eq, _operator.ne, _operator.contains, equality.pair, equality.member, compiler):
    setattr(builtins, PREFIX + _function.__name__, _function)
