"""Chooses the folders of which the checks get a copy of their own, out of reach of the agent's processes."""

import re

from episodes.checks.tamper.tools.programs import LOADER_CACHE, PRELOAD
from episodes.checks.tamper.tools.scope import Scope
from episodes.checks.tamper.tools.system import System
from episodes.workspace.machine_tools import Layout
from versions.files import tree

_TOPS = ("bin", "sbin", "lib", "lib64")
_HOLDS_TOOLS = re.compile(r"usr/(local|(local/)?(s?bin|lib(32|64)?(/(python.*|.*-linux-.*))?))")
_LOCAL_PROGRAM = re.compile(r"/(usr/local/s?bin)/(?!python|pip|pytest|uv|node|npm)\w")


def layout(system: System, scope: Scope) -> Layout:
    pythons = [f"{prefix}/lib" for prefix in scope.prefixes if _has_python(system, f"{prefix}/lib")]
    settings = [
        f"etc/{name}" for name in system.listing("etc") if re.fullmatch(r"alternatives|python3.*", name)
    ]
    wanted = [path for path in ("usr", *_TOPS, *scope.path, *pythons, *settings) if system.folder(path)]
    wanted.append(f"{scope.user_base}/lib")
    if {"uv", "uvx"} & scope.words:
        wanted.append(scope.uv_cache)
    places = {place for path in wanted if (place := system.resolved(path)) and not scope.is_work(place)}
    own = [place for place in sorted(places) if not _is_inside(place, places)]
    shared = {
        path
        for parent in ("usr", "usr/local", "usr/lib", "usr/local/lib")
        for name, entry in system.listing(parent).items()
        if entry.kind == tree.FOLDER and not _HOLDS_TOOLS.fullmatch(path := f"{parent}/{name}")
    }
    # A task may have a service install a program there while a check runs.
    shared |= {*_LOCAL_PROGRAM.findall(scope.prompt + scope.text), system.resolved(scope.workdir)}
    steps = {step for path in wanted for step in system.steps_to(path) if not _is_inside(step, set(own))}
    links = [step for step in sorted(steps) if (entry := system.at(step)) and entry.kind == tree.LINK]
    return Layout(
        own=own,
        shared=sorted(path for path in shared if _is_inside(path, set(own))),
        reset=[LOADER_CACHE],
        fixed=links if "preload" in (scope.prompt + scope.text).lower() else [*links, PRELOAD],
    )


def _has_python(system: System, folder: str) -> bool:
    return any(name.startswith("python3") for name in system.listing(folder))


def _is_inside(path: str, folders: set[str]) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)
