"""Installs packages from pip and npm, with a Python and a Node.js of their own.

Nothing is passed on in a variable, which the agent's commands would inherit. Each program gets a launcher instead.
"""

import json
import os
import re
import shlex
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

from episodes.build import registries, runtimes
from episodes.build.builder import Builder
from episodes.harnesses import places
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.model.options import FrozenPackages

_TASK_PROGRAMS = re.compile(r"(python|pip)[\d.]*|node|npm|npx")
_SITE_CUSTOMIZE = Path(__file__).parent / "injected/sitecustomize.py"

type Programs = dict[str, list[str]]  # the command that starts each, by its name


@dataclass(frozen=True)
class Wanted:
    pip: list[str] | None  # None for no Python
    npm: list[str] | None
    # What local packages need. Unlike those above, their programs are not put on PATH.
    pip_dependencies: list[str] = field(default_factory=list)
    npm_dependencies: list[str] = field(default_factory=list)
    local_modules: list[str] = field(default_factory=list)  # npm packages in the local tree
    at: str = places.RUNTIME
    npm_optional: list[str] = field(default_factory=list)


def build(builder: Builder, wanted: Wanted) -> FrozenPackages:
    key = {"packages": asdict(wanted), "machine": os.uname().machine}
    return builder.once(key, lambda: _make(builder, wanted))


def python_of(at: str) -> str:
    return f"{at}/bin/harness-python"


def node_of(at: str) -> str:
    return f"{at}/bin/harness-node"


def write_launchers(programs: Programs, folder: Path, at: str) -> None:
    """Writes a script for each program. The harness's `bin` is on the agent's PATH, where `python` is the task's."""
    folder.mkdir(exist_ok=True)
    for name, command in programs.items():
        if at != places.RUNTIME or not _TASK_PROGRAMS.fullmatch(name):
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (folder / name).chmod(0o755)


def launch_command(script: Path, shown_at: str, language: bytes, interpreter: str) -> list[str]:
    """Returns the command for an installed program, whose first line would pick the task's interpreter."""
    with open(script, "rb") as file:
        first = file.readline(200)
    return [interpreter, shown_at] if first.startswith(b"#!") and language in first else [shown_at]


def with_modules(objects: Objects, files: str | None, at: str) -> str:
    """Returns a tree with a link to the npm packages."""
    target = f"{at}/node_modules".encode()
    return tree.edit(
        objects, files, {b"node_modules": tree.Entry(tree.LINK, objects.put(target), len(target))}
    ).hash


def _make(builder: Builder, wanted: Wanted) -> FrozenPackages:
    objects, lines = builder.store.objects, []
    with builder.folder() as runtime:
        for named, install in ((wanted.pip, _pip), (wanted.npm, _npm)):
            if named is not None:
                programs, installed = install(builder, wanted, named, runtime)
                write_launchers(programs, runtime / "bin", wanted.at)
                lines += installed
        return {
            "runtime_tree": capture.store_folder(objects, runtime).hash,
            "packages_blob": objects.put("".join(f"{line}\n" for line in lines).encode()),
        }


def _pip(builder: Builder, wanted: Wanted, named: list[str], runtime: Path) -> tuple[Programs, list[str]]:
    site, at, installed = runtime / "pip", wanted.at, []
    if packages := [*named, *wanted.pip_dependencies]:
        builder.say(f"Installing with pip: {' '.join(packages)}")
        installed = registries.pip_install(packages, site, runtimes.PYTHON)
    isolated, version = runtimes.python(runtime, at)
    (runtime / f"python/lib/python{runtimes.PYTHON}/sitecustomize.py").write_bytes(
        _SITE_CUSTOMIZE.read_bytes()
    )
    runtimes.compile_python(runtime, at)
    # Unlike -I and -S, these let it find its packages, and a script the modules beside it.
    python = [*(word for word in isolated if word not in ("-I", "-S")), "-E", "-s"]
    programs = dict.fromkeys(("harness-python", "python", "python3"), python)
    for requirement in named:
        name = re.split(r"[^\w.-]", requirement)[0]
        found = metadata.distributions(name=name, path=[str(site)])
        entries = (entry for each in found for entry in each.entry_points)
        for program in {name, *(entry.name for entry in entries if entry.group == "console_scripts")}:
            if program and (script := site / "bin" / program).is_file():
                programs[program] = launch_command(
                    script, f"{at}/pip/bin/{program}", b"python", python_of(at)
                )
    return programs, [*(f"pip {package}" for package in installed), version]


def _npm(builder: Builder, wanted: Wanted, named: list[str], runtime: Path) -> tuple[Programs, list[str]]:
    modules, at, installed = runtime / "node_modules", wanted.at, []
    if (packages := [*named, *wanted.npm_dependencies]) or wanted.npm_optional:
        builder.say(f"Installing with npm: {' '.join([*packages, *wanted.npm_optional])}")
        installed = registries.npm_install(packages, runtime, optional=wanted.npm_optional)
    for name in wanted.local_modules:
        (modules / name).parent.mkdir(parents=True, exist_ok=True)
        if not (modules / name).exists():
            (modules / name).symlink_to(f"{places.local_of(at)}/npm/{name}")
    node, version = runtimes.node(runtime, at)
    programs = dict.fromkeys(("harness-node", "node"), node)
    for requirement in named:
        package = modules / re.sub(r"(?<=.)@.*", "", requirement)
        if (package / "package.json").is_file():
            listed = json.loads((package / "package.json").read_bytes()).get("bin") or {}
            for program in map(os.path.basename, listed) if isinstance(listed, dict) else [package.name]:
                if (script := modules / ".bin" / program).is_file():
                    shown_at = f"{at}/node_modules/.bin/{program}"
                    programs[program] = launch_command(script, shown_at, b"node", node_of(at))
    return programs, [*(f"npm {package}" for package in installed), version]
