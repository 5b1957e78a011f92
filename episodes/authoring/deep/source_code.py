"""Tells a program's code from its comments and types, and lists its words and strings. Pure."""

import ast
import functools
import itertools
import posixpath
import re
import warnings
from collections.abc import Iterator

from pygments import lexers, util
from pygments.lexer import Lexer

WORD = re.compile(r"(?<![\w-])--[a-z][\w-]*\w|\b[A-Za-z_]\w+")
_PROGRAM = re.compile(
    r"(?<!\.d)\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|[ch](pp|xx)?|cc|hh|java|kt|scala|cs|swift|rb|php|pl|lua|[rR]|jl|hs|ml|exs?|zig|sql|(ba)?sh)$"
)
_FOR_READERS = re.compile(r"(^|/)(docs?|examples?|benches|benchmarks?)/")
_TYPESCRIPT_TYPE = re.compile(
    r"^(export )?(import type|(declare )?interface|type) [^\n]*([;}]$|\n([ \t}][^\n]*\n|\n)*)", re.M
)
_STRING = "Literal.String"


def is_program(path: str, text: str) -> bool:
    return bool(_PROGRAM.search(path) or text.startswith("#!")) and not _FOR_READERS.search(path)


@functools.cache
def _lexer(name: str) -> Lexer:
    try:
        return lexers.get_lexer_for_filename(re.sub(r"\.[cm]([jt]s)$", r".\1", name))
    except util.ClassNotFound:
        return lexers.get_lexer_by_name("bash")


def tokens(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Yields all but comments, docstrings and white space, each with its kind, such as `Name.Function`."""
    for token, value in _lexer("x" + posixpath.splitext(path)[1]).get_tokens(text):
        kind = ".".join(token)
        is_comment = kind.startswith(("Comment", f"{_STRING}.Doc")) and "Preproc" not in kind
        if not is_comment and (kind.startswith(_STRING) or value.strip()):
            yield kind, value


def behaviour(path: str, text: str) -> object:
    """Returns a value that is equal for two versions of a file that differ only in what can't be run."""
    if path.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.dump(_WithoutTypes().generic_visit(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):
            return text
    if re.search(r"\.[cm]?tsx?$", path):
        text = _TYPESCRIPT_TYPE.sub("", text)
    return [value for _, value in tokens(path, text)]


class _WithoutTypes(ast.NodeTransformer):
    """Drops docstrings, annotations, overloads, imports and the names of variables.
    If an import is needed, so is the code that uses it."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.Import() | ast.ImportFrom() | ast.AnnAssign(value=None):
                return None
            case ast.If(test=test) if ast.unparse(test).endswith("TYPE_CHECKING"):
                return None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if any(ast.unparse(each).endswith("overload") for each in node.decorator_list):
                    return None
                node.returns = None
                _number_locals(node)
            case ast.arg():
                node.annotation = None
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                node = ast.Assign([target], value)
            case ast.Call(args=[_, value]) if ast.unparse(node.func).rpartition(".")[2] == "cast":
                return self.visit(value)
        return self.generic_visit(node)


def _number_locals(function: ast.AST) -> None:
    """Gives a function's own variables names that don't depend on what they were called."""
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    shared = {node.arg for node in nodes if isinstance(node, ast.arg)}
    shared |= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    numbers = {name: f"@{number}" for number, name in enumerate(name for name in own if name not in shared)}
    for name in names:
        name.id = numbers.get(name.id, name.id)


def words(path: str, text: str) -> set[str]:
    """Returns the names in a program and the words in its strings, without those of the language itself."""
    return {
        word
        for kind, value in tokens(path, text)
        if not kind.startswith(("Keyword", "Name.Builtin", "Operator"))
        for word in WORD.findall(value)
        if not (
            kind.startswith(_STRING) and word.isalpha() and word.istitle()
        )  # plain English, as in "Tuesday"
    }


def definitions(path: str, text: str) -> set[str]:
    return {value for kind, value in tokens(path, text) if kind in ("Name.Function", "Name.Class")}


def strings(path: str, text: str) -> Iterator[str]:
    """Yields each string as it is written, with its quotes."""
    for is_string, run in itertools.groupby(tokens(path, text), lambda token: token[0].startswith(_STRING)):
        if is_string:
            yield "".join(value for _, value in run)


def phrases(path: str, text: str) -> set[str]:
    """Returns each run of two or more words in a program's strings."""
    pieces = (
        value if kind.startswith(_STRING) and not kind.endswith(("Escape", "Interpol")) else "\n"
        for kind, value in tokens(path, text)
    )
    return set(re.findall(r"(?<![\w%])[^\W\d_]+(?:[,:']? [^\W\d_]+\b|'[a-z]+)+", "".join(pieces)))
