"""Freezes the `pip` and `npm` packages of a `command` harness, with a Python and a Node.js of their own.

Nothing is passed on in a variable, which the agent's commands would inherit. Each program gets a launcher instead.
"""

import json
import os
import re
import shlex
from importlib import metadata
from pathlib import Path

from episodes.build import registries, runtimes
from episodes.build.builder import Builder
from episodes.harnesses.interface import RUNTIME
from versions.errors import InputError
from versions.files import capture, tree
from versions.model.manifest import FrozenHarness

_PYTHON, _NODE = f"{RUNTIME}/bin/harness-python", f"{RUNTIME}/bin/harness-node"
_TASK_PROGRAMS = re.compile(r"(python|pip)[\d.]*|node|npm|npx")  # the task's own, so they get no launcher

type Programs = dict[str, list[str]]  # the command that starts each, by its name


def build(builder: Builder, label: str, recipe: FrozenHarness) -> FrozenHarness:
    objects, pip, npm = builder.store.objects, recipe.get("pip", []), recipe.get("npm", [])
    files = recipe["files_tree"]
    if npm:  # so that a script in /harness can import them
        if tree.find(objects, files, b"node_modules"):
            raise InputError(
                f"{label} has `npm` packages, and a node_modules in its `path`", "keep one of them"
            )
        target = f"{RUNTIME}/node_modules".encode()
        link = tree.Entry(tree.LINK, objects.put(target), len(target))
        files = tree.edit(objects, files, {b"node_modules": link}).hash
    key = {"harness_packages": {"pip": pip, "npm": npm}, "machine": os.uname().machine}
    return recipe | {"files_tree": files} | builder.once(key, lambda: _make(builder, pip, npm))


def _make(builder: Builder, pip: list[str], npm: list[str]) -> FrozenHarness:
    objects, lines = builder.store.objects, []
    with builder.folder() as runtime:
        (runtime / "bin").mkdir()
        for registry, wanted, install in (("pip", pip, _pip), ("npm", npm, _npm)):
            if wanted:
                builder.say(f"Installing with {registry}: {' '.join(wanted)}")
                programs, installed = install(wanted, runtime)
                lines += installed
                for name, command in programs.items():
                    if not _TASK_PROGRAMS.fullmatch(name):
                        (runtime / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
                        (runtime / "bin" / name).chmod(0o755)
        return {
            "runtime_tree": capture.store_folder(objects, runtime).hash,
            "packages_blob": objects.put("".join(f"{line}\n" for line in lines).encode()),
        }


def _pip(wanted: list[str], runtime: Path) -> tuple[Programs, list[str]]:
    site = runtime / "pip"
    installed = registries.pip_install(wanted, site, runtimes.PYTHON)
    isolated, version = runtimes.python(runtime)
    # With `sys.executable`, a program starts more of its own Python.
    (runtime / f"python/lib/python{runtimes.PYTHON}/sitecustomize.py").write_text(
        f"import site, sys\nsite.addsitedir('{RUNTIME}/pip')\nsys.executable = {_PYTHON!r}\n"
    )
    runtimes.compile_python(runtime, RUNTIME)
    # Unlike -I and -S, these let it find its packages, and a script the modules beside it.
    programs = {"harness-python": [*(word for word in isolated if word not in ("-I", "-S")), "-E", "-s"]}
    for requirement in wanted:
        name = re.split(r"[^\w.-]", requirement)[0]
        entries = (
            entry
            for each in metadata.distributions(name=name, path=[str(site)])
            for entry in each.entry_points
        )
        for program in {name, *(entry.name for entry in entries if entry.group == "console_scripts")}:
            if program and (script := site / "bin" / program).is_file():
                programs[program] = _launch_command(script, runtime, b"python", _PYTHON)
    return programs, [*(f"pip {package}" for package in installed), version]


def _npm(wanted: list[str], runtime: Path) -> tuple[Programs, list[str]]:
    installed = registries.npm_install(wanted, runtime)
    node, version = runtimes.node(runtime)
    programs = {"harness-node": node}
    for requirement in wanted:
        package = runtime / "node_modules" / re.sub(r"(?<=.)@.*", "", requirement)
        if (package / "package.json").is_file():
            listed = json.loads((package / "package.json").read_bytes()).get("bin") or {}
            for program in map(os.path.basename, listed) if isinstance(listed, dict) else [package.name]:
                if (script := runtime / "node_modules/.bin" / program).is_file():
                    programs[program] = _launch_command(script, runtime, b"node", _NODE)
    return programs, [*(f"npm {package}" for package in installed), version]


def _launch_command(script: Path, runtime: Path, language: bytes, interpreter: str) -> list[str]:
    """Returns the command for an installed program, whose first line would pick the task's interpreter."""
    with open(script, "rb") as file:
        first = file.readline(200)
    path = f"{RUNTIME}/{script.relative_to(runtime)}"
    return [interpreter, path] if first.startswith(b"#!") and language in first else [path]
