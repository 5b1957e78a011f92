"""Works out, from the text of a task's checks, which programs and Python packages they use and from where."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from episodes.records.assignment import Assignment
from episodes.workspace.traits import traits_of
from sandbox import config
from versions.files import tree
from versions.files.objects import Objects

_SCRIPT = re.compile(rb"(^|/)[^./]+$|\.(py|sh|bash|bats|[cm]?js|mk|pl|rb)$")
_MAX_SCRIPTS, _SCRIPT_BYTES = 200, 1 << 18
_IMPORT = re.compile(r"(?:\bimport|\bfrom|\s-m) +(\w+)")
_PROGRAM_FOLDER = re.compile(r"(?<![\w./})-])/((?:[\w.-]+/)+s?bin)\b")


@dataclass(frozen=True)
class Scope:
    text: str  # the commands and the hidden scripts
    prompt: str
    words: frozenset[str]
    imports: frozenset[str]
    path: tuple[str, ...]  # the folders on PATH
    program_folders: tuple[str, ...]  # those, and the ones that the checks name
    prefixes: tuple[str, ...]  # folders that may have a `lib/python3.N`
    python_path: tuple[str, ...]
    user_base: str
    uv_cache: str
    workdir: str

    def is_work(self, path: str) -> bool:
        """Says whether a path is in the workdir, which has rules of its own."""
        return f"{path}/".startswith(f"{self.workdir}/")

    def prompt_names(self, name: str) -> bool:
        return bool(re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", self.prompt, re.IGNORECASE))


def scope_of(objects: Objects, assignment: Assignment, commands: Sequence[str]) -> Scope:
    hidden = tree.walk(objects, assignment["hidden_tree"])
    scripts = islice(
        (entry for path, entry in hidden if entry.is_file and _SCRIPT.search(path)), _MAX_SCRIPTS
    )
    text = "\n".join([*commands, *(objects.text(entry.hash, _SCRIPT_BYTES) for entry in scripts)])
    env, home = dict(assignment["env"]), traits_of(assignment).home
    user_base = f"{home}/.local".strip("/")
    path = _folders(f"{env.get('PATH', '')}:{config.PATH}")
    named = _PROGRAM_FOLDER.findall(text) + ([f"{user_base}/bin"] if ".local/bin" in text else [])
    program_folders = tuple(dict.fromkeys([*path, *named]))
    return Scope(
        text=text,
        prompt=objects.get(assignment["prompt_blob"]).decode(errors="replace"),
        words=frozenset(re.findall(r"\w[\w.+-]*\w|\w", text)),
        imports=frozenset(_IMPORT.findall(text)),
        path=path,
        program_folders=program_folders,
        prefixes=tuple(filter(None, dict.fromkeys([*map(os.path.dirname, program_folders), user_base]))),
        python_path=_folders(env.get("PYTHONPATH", "")),
        user_base=user_base,
        uv_cache=env.get("UV_CACHE_DIR", f"{home}/.cache/uv").strip("/"),
        workdir=assignment["workdir"].strip("/"),
    )


def _folders(search_path: str) -> tuple[str, ...]:
    absolute = (each.strip("/") for each in search_path.split(":") if each.startswith("/"))
    return tuple(filter(None, dict.fromkeys(absolute)))
