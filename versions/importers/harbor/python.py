"""Parses an imported task's Python files into syntax nodes, without running them."""

import ast
import warnings


def nodes(text: str) -> list[ast.AST]:
    """Returns every node of the file, or none if it is not valid Python."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of a bad escape in a string
            return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
