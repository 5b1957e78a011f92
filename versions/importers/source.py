"""Finds the tasks in a source and converts each on its own, so that one odd task costs only itself."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from versions import text
from versions.config import task_spec
from versions.config.kinds import Kinds
from versions.config.task_edit import multiline_array
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import folders
from versions.importers.imported import Imported, Note, Skipped

MAX_TEXT_BYTES = 16 << 20


def find(source: Path, is_task: Callable[[Path], bool], what: str) -> list[Path]:
    if not source.is_dir():
        raise InputError(f"{source} is not a folder" if source.exists() else f"there is no {source}")
    found = []
    for folder, names, _ in source.resolve().walk():  # which enters no link
        names[:] = sorted(name for name in names if not name.startswith(".") and name != "node_modules")
        if is_task(folder):
            found.append(folder)
            names.clear()
    if not found:
        raise InputError(f"{source} holds no {what}")
    return found


def convert_all(
    tasks: list[tuple[str, Path]],
    target: Path,
    name: str,
    convert: Callable[[Path, Path], list[str]],
    kinds: Kinds,
) -> Imported:
    """Writes a benchmark folder with every task that can be converted.

    `convert` fills a task's folder and returns its notes. An InputError is the reason to skip the task.
    """
    if holder := next((path for _, path in tasks if target.resolve().is_relative_to(path)), None):
        raise InputError(f"{target} lies inside the task {holder}", "name a folder outside the source")
    skipped: list[Skipped] = []
    notes: list[Note] = []
    taken: set[str] = set()
    with folders.new_folder(target) as folder:
        folders.write(folder, {"benchmark.toml": f'name = "{name}"\n'})
        for wanted, path in tasks:
            made = folder / "tasks" / (task := _free_name(wanted, taken))
            made.mkdir(parents=True)
            try:
                _refuse_ways_out(path)
                said = convert(path, made)
                task_spec.load(made / "task.toml", kinds)
            except (InputError, OSError) as error:
                reason = str(error).replace(f"{made}/", "").replace(f"{path}/", "")
                skipped.append({"task": task, "reason": reason.encode(errors="replace").decode()})
                shutil.rmtree(made)
            else:
                notes += [{"task": task, "note": note} for note in dict.fromkeys(said)]
        if len(skipped) == len(tasks):
            reasons = "".join(f"\n  {entry['task']}: {entry['reason']}" for entry in skipped[:20])
            raise InputError(f"no task can be imported:{reasons}")
    return {"imported": len(tasks) - len(skipped), "skipped": skipped, "notes": notes}


def _free_name(wanted: str, taken: set[str]) -> str:
    name = base = re.sub(r"[^\w.+-]+", "-", wanted).strip(".-")[:60] or "task"
    number = 1
    while name in taken:
        name = f"{base}-{(number := number + 1)}"
    taken.add(name)
    return name


def _refuse_ways_out(task: Path) -> None:
    """Raises if the task holds a special file, or a link that leads out of it.

    After this, any path in the task can be read without leaving it or blocking.
    """
    for folder, _, names in task.walk():
        for path in (folder / name for name in names):
            if path.is_symlink():
                if not Path(os.path.realpath(path)).is_relative_to(task):
                    raise InputError(f"{path} is a link that leads out of the task")
            elif not path.is_file():
                raise InputError(f"{path} is neither a file nor a folder")


def within(folder: Path, name: str) -> Path:
    if "\0" in name or not Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder)):
        raise InputError(f"the path {name!r} leads out of its folder")
    return folder / name


def read(path: Path) -> str:
    return text.read(path, MAX_TEXT_BYTES).replace("\r\n", "\n")


def write_task(folder: Path, prompt: str, task: Json, notes: list[str]) -> None:
    """Writes prompt.md and task.toml.

    The notes stay with the task, for whoever reads it after the import's output is gone.
    """
    if not prompt.strip():
        raise InputError("it has no instructions")
    header = "".join(f"# Imported: {' '.join(note.split())}\n" for note in dict.fromkeys(notes))
    try:
        folders.write(folder, {"prompt.md": prompt, "task.toml": header + tomlkit.dumps(_readable(task))})
    except UnicodeEncodeError:
        raise InputError("it holds a name or a text that is not UTF-8") from None


def _readable(value: Any) -> Any:
    """Returns a value for tomlkit in which each long list of strings has one item per line."""
    if isinstance(value, dict):
        return {key: _readable(inner) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    is_long = len(str(value)) > 80 and all(isinstance(item, str) for item in value)
    return multiline_array(value) if is_long else [_readable(item) for item in value]
