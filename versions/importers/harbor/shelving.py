"""Works out an imported task's `[shelf]` of offline packages from what its solution and tests install."""

import ast
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from versions import shell
from versions.config.shelf_spec import Shelf
from versions.importers.harbor import installs, network, python
from versions.importers.harbor.images import Base
from versions.importers.harbor.installs import Install, Registry

_BUILD_TOOLS = ("setuptools", "wheel")  # what pip builds a project with that names nothing else
_INLINE = re.compile(r"(?ms)^# /// script\n(.*?)^# ///$")
_INSTALLER = re.compile(r"\b(apt|apt-get|pip3?|uv|npm) .*\b(install|add|sync|run)\b")

type Files = list[tuple[str, str]]  # the path and the text of each file that the task has or writes


def shelf(
    scripts: list[str], files: Files, base: Base, needed: dict[Registry, list[str]]
) -> dict[str, list[str]]:
    """Returns `[shelf]`, with what is `needed` anyway. What no registry could have, such as a path, is left out."""
    files = [*files, *(file for script in scripts for file in shell.written_files(script))]
    written = [
        text for script in scripts for path, text in shell.written_files(script) if path.endswith(".sh")
    ]
    found = {registry: set(names) for registry, names in needed.items()}
    for script in (*scripts, *written):
        for command in shell.all_commands(script):
            install = installs.read(command)
            # An index with no remote host is one that the task runs itself.
            if install and (not install.indexes or network.hosts(" ".join(install.indexes))):
                names = [*_named(install, base), *_listed(install, files), *_inline(command, files)]
                found.setdefault(install.registry, set()).update(names)
    lists = {key: sorted(name for name in found[key] if _is_valid(key, name)) for key in sorted(found)}
    return {registry: names for registry, names in lists.items() if names}


def commands_in(text: str) -> Iterator[str]:
    """Yields the installers' command lines that a Python file hands to a function, as text or as a list."""
    for node in python.nodes(text):
        if isinstance(node, ast.Call) and node.args:
            parts = node.args[0].elts if isinstance(node.args[0], ast.List) else node.args[:1]
            words = [str(part.value) if isinstance(part, ast.Constant) else "python" for part in parts]
            line = " ".join(words if len(words) == 1 else (f"'{word}'" for word in words))
            if _INSTALLER.search(" ".join(words)) and ast.unparse(node.func) != "print":
                yield line


def _named(install: Install, base: Base) -> list[str]:
    if install.registry == "debian":
        return [base.package(name) for word in install.packages for name in word.text.split()]
    # A variable may hold several, while a requirement in quotes may have spaces.
    return [name for w in install.packages for name in (w.text.split() if "$" in w.written else [w.text])]


def _listed(install: Install, files: Files) -> Iterator[str]:
    wanted = {posixpath.basename(path) for path in install.files}
    builds = install.takes_project and install.registry == "pip"
    for path, text in files:
        name = posixpath.basename(path)
        if name in wanted:
            yield from (re.sub(r"\s+(#|--|\\).*", "", line).strip() for line in text.splitlines())
        elif builds and name == "pyproject.toml":
            yield from (*_BUILD_TOOLS, *_of_pyproject(text))
        elif builds and name == "setup.py":
            yield from (*_BUILD_TOOLS, *_of_setup(text))
        elif install.registry == "npm" and name == "package.json":
            yield from _of_package(text)


def _inline(command: shell.Command, files: Files) -> Iterator[str]:
    """Yields the dependencies in the inline metadata (PEP 723) of a script that `uv run` starts."""
    named = {posixpath.basename(word) for word in command.arguments} if command.program == "uv" else set()
    for path, text in files:
        if posixpath.basename(path) in named and (head := _INLINE.search(text)):
            yield from _of_pyproject("[project]\n" + re.sub(r"(?m)^# ?", "", head[1]))


def _of_pyproject(text: str) -> Iterator[str]:
    # A task may be to mend this file, so whatever can't be read is passed over.
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        data = tomllib.loads(text)
        project = data.get("project", {})
        for group in (
            data.get("build-system", {}).get("requires", ()),
            project.get("dependencies", ()),
            *project.get("optional-dependencies", {}).values(),
            *data.get("dependency-groups", {}).values(),
        ):
            yield from (entry for entry in group if isinstance(entry, str))


def _of_setup(text: str) -> Iterator[str]:
    for node in python.nodes(text):
        if isinstance(node, ast.keyword) and re.search("_requires?$", node.arg or ""):
            lists = [inner for inner in ast.walk(node) if isinstance(inner, ast.List)]
            yield from (str(e.value) for one in lists for e in one.elts if isinstance(e, ast.Constant))


def _of_package(text: str) -> Iterator[str]:
    with suppress(ValueError, AttributeError, RecursionError):
        data = json.loads(text)
        for key in ("dependencies", "devDependencies"):
            yield from (f"{name}@{wanted}" for name, wanted in data.get(key, {}).items())


def _is_valid(registry: Registry, entry: str) -> bool:
    try:
        Shelf.model_validate({registry: [entry]})
    except ValidationError:
        return False
    return not entry.endswith((".deb", ".txt"))
