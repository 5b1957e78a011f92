"""Finds what `make TARGET` runs, well enough to tell which test runner is behind it."""

import re
from collections.abc import Callable

_CALL = re.compile(r"(?<![\w./-])g?make(?![\w./-])([^\n;&|]*)")
_RULE = re.compile(r"^([^\s:=#.][^\n:=]*?)::?(?!=)([^\n=]*)\n((?:\t.*\n|\n)*)", re.M)
_VARIABLE = re.compile(r"^(\w+) *[:?]*= *(.*)$", re.M)
_MAX_LINE = 1000


def recipes(command: str, read: Callable[[str], str]) -> list[str]:
    """Returns the lines that the command's calls of make would run. `read` returns a file of the project."""
    calls = [call.split() for call in _CALL.findall(command)]
    calls = [
        words
        for words in calls
        if not any(word.startswith(("-C", "-f", "--dir", "--file")) for word in words)
    ]
    if not calls:
        return []
    text = read("GNUmakefile") or read("makefile") or read("Makefile")
    text = "".join(f"{line[:_MAX_LINE]}\n" for line in text.replace("\\\n", " ").splitlines())
    rules: dict[str, list[tuple[str, str]]] = {}
    for targets, needs, recipe in _RULE.findall(text):
        for target in targets.split():
            rules.setdefault(target, []).append((needs, recipe))
    wanted: list[str] = []
    for words in calls:
        wanted += [word for word in words if word in rules] or list(rules)[:1]
    variables, lines = dict(_VARIABLE.findall(text)), []
    while wanted:
        for needs, recipe in rules.pop(wanted.pop(), ()):
            wanted += needs.split()
            lines += [line for line in recipe.splitlines() if not re.match(r"\s*@?(#|echo |$)", line)]
    return [re.sub(r"\$[({](\w+)[)}]", lambda use: variables.get(use[1], ""), line) for line in lines]
