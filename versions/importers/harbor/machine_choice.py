"""Decides whether an imported task needs a machine. It doesn't if its tests only read files in the workdir.

Any doubt means a machine, since a verdict must not depend on where the agent chose to write.
"""

import ast
import posixpath
import re
from collections.abc import Iterator

from versions import shell
from versions.importers.harbor import installs, python
from versions.importers.harbor.dockerfile import Stage

_WORKDIR = re.compile(r"/(?!(bin|dev|etc|home|lib|lib64|opt|proc|root|run|sbin|sys|tmp|usr|var)\b).+")
_PLACE = re.compile(r"(?<![\w.:/*<})\]-])/[A-Za-z_.][\w./-]*|(?<![\w=])~/|\$\{?HOME\b")
_SHARED: tuple[str, ...] = (
    "/tests",
    "/logs/verifier",
    "/solution",
    "/dev/null",
    "/dev/stderr",
    "/dev/stdout",
    "/var/lib/apt/lists",
)
_SHARED += ("/bin/bash", "/bin/sh", "/usr/bin/env", "/opt/imported-tests")
_ASKS_FOR_A_SYSTEM = re.compile(
    r"(?i)\b((un|re)?install\w*|servers?|services?|daemons?|sudo|permissions?|owner\w*|packages?|librar\w+"
    r"|environments?|(sym)?links?|home|git|mtime|modifi\w+ (time|date)\w*)\b"
)
_KEEPS_MORE_THAN_FILES = re.compile(
    r"\b(chown|chgrp|chmod(?! +[ua]?\+x)|useradd|adduser|setfacl|mkfifo|ln|git|touch +-|tar|sudo|su|service)\b"
)
_READERS = {
    "[",
    "test",
    "true",
    "false",
    ":",
    "echo",
    "printf",
    "exit",
    "set",
    "cd",
    "pwd",
    "mkdir",
    "cat",
    "ls",
}
_READERS |= {
    "grep",
    "diff",
    "cmp",
    "head",
    "tail",
    "wc",
    "sort",
    "tr",
    "cut",
    "tee",
    "jq",
    "sha256sum",
    "md5sum",
}
_READING_MODULES = {"pytest", "unittest", "os", "pathlib", "re", "json", "csv", "math", "hashlib", "typing"}
_READING_MODULES |= {"collections", "itertools", "functools", "datetime", "decimal", "fractions", "string"}
_READING_MODULES |= {
    "statistics",
    "base64",
    "difflib",
    "filecmp",
    "glob",
    "io",
    "struct",
    "xml",
    "dataclasses",
}
_READING_MODULES |= {"__future__", "sqlite3", "numpy", "pandas", "scipy", "yaml", "PIL"}
_RUNS_OR_ASKS = re.compile(
    r"system|popen|exec\w*|eval|spawn\w*|__import__|importorskip|environ|getenv|home|expanduser|access"
    r"|st_(?!size)\w+|owner|get[mca]time|is_?(sym)?link|readlink|kill"
)


def needs_machine(
    stage: Stage, workdir: str, prompt: str, solution: str, tests: dict[str, str]
) -> str | None:
    """Returns the first reason for a machine. `tests` has the text of each script, without its installs."""
    return next(_reasons(stage, workdir, prompt, solution, tests), None)


def _reasons(stage: Stage, workdir: str, prompt: str, solution: str, tests: dict[str, str]) -> Iterator[str]:
    if not _WORKDIR.fullmatch(workdir):
        yield "it has no WORKDIR of its own"
    if not solution:
        yield "it has no script for a solution, to show what solving takes"
    if stage.has_owners or any(map(_KEEPS_MORE_THAN_FILES.search, stage.scripts)):
        yield "its Dockerfile makes users, modes, links or histories"
    if any(map(installs.read, shell.all_commands(solution))):
        yield "its solution installs packages"
    if shell.runs_in_background(solution) or _KEEPS_MORE_THAN_FILES.search(solution):
        yield "its solution does more than write files"
    if word := _ASKS_FOR_A_SYSTEM.search(prompt):
        yield f"its instructions speak of “{word[0]}”"
    texts = {
        "its instructions name": [prompt],
        "its Dockerfile names": [*stage.scripts, *stage.destinations, *stage.env.values()],
        "its solution names": [solution],
        "its tests name": list(tests.values()),
    }
    for who, parts in texts.items():
        yield from (f"{who} {place}" for part in parts for place in _outside(part, workdir))
    for name, text in tests.items():
        used = _used_by_python(text) if name.endswith(".py") else _used_by_shell(text)
        yield from (f"its tests use `{what}`" for what in used)


def _outside(text: str, workdir: str) -> Iterator[str]:
    for place in _PLACE.findall(re.sub(r"(?m)^\s*#(?!#).*", "", text)):
        path = posixpath.normpath(place.rstrip("."))
        if not any(f"{path}/".startswith(f"{folder}/") for folder in (workdir, *_SHARED)):
            yield place[:60]


def _used_by_shell(script: str) -> Iterator[str]:
    for command in shell.commands(script):
        line = " ".join([command.words[0].text, *command.arguments])
        starts_tests = re.match(
            r"(python3? -m )?pytest\b|(source|\.|bash|sh) (/tests|\$\{?TEST_DIR|/opt/imported-)", line
        )
        if command.words[0].text not in _READERS and not starts_tests:
            yield command.program[:60]


def _used_by_python(text: str) -> Iterator[str]:
    if not (nodes := python.nodes(text)):
        yield "Python that can't be read"
    for node in nodes:
        modules, names = [], []
        match node:
            case ast.Import():
                modules = [alias.name for alias in node.names]
            case ast.ImportFrom():
                modules, names = [node.module or "."], [alias.name for alias in node.names]
            case ast.Attribute():
                names = [node.attr]
            case ast.Call(func=ast.Name(id=name)):
                names = [name]
        yield from (module for module in modules if module.partition(".")[0] not in _READING_MODULES)
        yield from filter(_RUNS_OR_ASKS.fullmatch, names)
