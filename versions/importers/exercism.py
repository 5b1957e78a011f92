"""Imports an Exercism track, or Aider's polyglot selection of exercises, as a benchmark folder."""

import hashlib
import re
import shlex
import shutil
from pathlib import Path

import orjson

from versions.config.kinds import Kinds
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import folders
from versions.importers import source as sources
from versions.importers.imported import Imported

_PYTEST = ["pytest==8.4.1", "pytest-subtests==0.14.2"]  # without the second, a test stops at one subtest
_LANGUAGES = {".py": "python", ".js": "javascript"}
_NOT_SHOWN = (".meta", ".approaches", ".articles", ".docs", ".git", "node_modules", "__pycache__")
_DOCS = ("introduction.md", "introduction.append.md", "instructions.md", "instructions.append.md")
_ONLY_FOR_EDITORS = re.compile(r"eslint|prettier|^@types/|^globals$")
_PROMPT = (
    "\n\n# Your task\n\nChange {solution} as described above. Keep the names that the tests use, and install"
    " nothing. Leave the tests as they are; `{command}` runs them.\n"
)


def convert(source: Path, target: Path, kinds: Kinds) -> Imported:
    found = sources.find(
        source, lambda path: (path / ".meta/config.json").exists() and (path / ".docs").exists(), "exercise"
    )
    tracks = {path: path.parents[2].name if path.match("*/exercises/*/*") else "" for path in found}
    several = len(set(tracks.values())) > 1
    named = [(f"{tracks[path]}-{path.name}" if several else path.name, path) for path in found]
    return sources.convert_all(named, target, "exercism", _exercise, kinds)


def _exercise(path: Path, target_dir: Path) -> list[str]:
    listed = _json(path / ".meta/config.json").get("files")
    solution, tests = _paths(path, listed, "solution"), _paths(path, listed, "test")
    if not solution or not tests:
        raise InputError(".meta/config.json should list `files.solution` and `files.test`")
    language = _LANGUAGES.get(Path(solution[0]).suffix)
    if language is None:
        raise InputError(f"only Python and JavaScript are imported, and {solution[0]} is neither")
    _copy_workspace(path, target_dir / "files")
    for name in (*solution, *tests):
        if not (target_dir / "files" / name).is_file():
            raise InputError(f"{name}, which .meta/config.json lists, is missing")
    switch_on = _unskip_python if language == "python" else _unskip_javascript
    texts = {name: switch_on(sources.read(path / name)) for name in tests}
    # The agent sees the tests, as a student does. Having hidden files also turns on the tamper guards.
    for folder in ("files", "hidden"):
        folders.write(target_dir / folder, texts)
    notes = _reference(path, target_dir, solution, listed)
    everything = "\n".join(texts.values())
    if language == "python":
        command, toolchain = shlex.join(["python3", "-m", "pytest", *tests]), {"pip": _PYTEST}
        count = len(set(re.findall(r"^ {0,4}def (test\w*)", everything, re.M)))
    else:
        command, toolchain = "jest", {"npm": _packages(path / "package.json")}
        count = len(re.findall(r"^[ \t]*(?:test|it)\(", re.sub(r"(?ms)^\s*/\*.*?\*/", "", everything), re.M))
        if left := len(re.findall(r"\b(?:test|it|describe)\.skip\(", everything)):
            notes.append(
                f"{left} marked `.skip` stays off, as the track uses that for slow or optional tests"
            )
            count = 1 if "describe.skip(" in everything else count
    given, run = [*tests, *_paths(path, listed, "editor")], f"cp -R /hidden/. . && {command}"
    if language == "javascript":
        given, run = [*given, "babel.config.js"], f"{run} --verbose"
    check = {
        "name": "tests",
        "kind": "tests",
        "run": run,
        "protect": [name for name in given if name not in solution],
        "min_tests": max(count, 1),
    }
    docs = [sources.read(path / ".docs" / name).strip() for name in _DOCS if (path / ".docs" / name).exists()]
    prompt = "\n\n".join(docs) + _PROMPT.format(solution=", ".join(solution), command=command)
    task = {"must_change": True, "toolchain": toolchain, "checks": [check, _changed(path, solution)]}
    sources.write_task(target_dir, prompt if any(docs) else "", task, notes)
    return notes


def _json(path: Path) -> Json:
    try:
        data = orjson.loads(sources.read(path))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold an object")
    return data


def _paths(exercise: Path, listed: object, key: str) -> list[str]:
    names = listed.get(key, []) if isinstance(listed, dict) else []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f".meta/config.json: `files.{key}` should be a list of paths")
    for name in names:
        if name.startswith("/") or ".." in Path(name).parts:
            raise InputError(f".meta/config.json: the path {name!r} leads out of the exercise")
        sources.within(exercise, name)
    return names


def _copy_workspace(exercise: Path, files: Path) -> None:
    for folder, inner, names in exercise.walk():
        inner[:] = [name for name in inner if name not in _NOT_SHOWN]
        (here := files / folder.relative_to(exercise)).mkdir()
        for path in (folder / name for name in names if name not in _NOT_SHOWN):
            if not path.is_file() or set(path.resolve().relative_to(exercise).parts) & set(_NOT_SHOWN):
                raise InputError(f"{path} is a link to something that the workspace can't hold")
            shutil.copyfile(path, here / path.name)
            (here / path.name).chmod(path.stat().st_mode & 0o755 | 0o644)


def _unskip_python(tests: str) -> str:
    """Removes the track's skip decorators. Conditional skips stay, as they mark tests that can't run here."""
    return re.sub(r"(?m)^[ \t]*@(?:unittest|pytest\.mark)\.skip(?:\(.*\))?[ \t]*\n", "", tests)


def _unskip_javascript(tests: str) -> str:
    return re.sub(r"(?<![\w.$])x(test|it|describe)(?=\s*\(|\.each\b)", r"\1", tests)


def _packages(path: Path) -> list[str]:
    package = _json(path)
    wanted: Json = {}
    for key in ("dependencies", "devDependencies"):
        if isinstance(package.get(key), dict):
            wanted |= package[key]
    if "jest" not in wanted:
        raise InputError("its package.json does not depend on Jest")
    return [
        f"{name}@{range_}" for name, range_ in sorted(wanted.items()) if not _ONLY_FOR_EDITORS.search(name)
    ]


def _reference(exercise: Path, target_dir: Path, solution: list[str], listed: object) -> list[str]:
    examples = _paths(exercise, listed, "example") or _paths(exercise, listed, "exemplar")
    if len(examples) != len(solution) or not all((exercise / name).is_file() for name in examples):
        return ["it lacks an example for each solution file, so `reference` fails"]
    by_name = {Path(example).name: example for example in examples}
    for name, example in zip(solution, examples, strict=True):
        (target_dir / "solution" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(exercise / by_name.get(Path(name).name, example), target_dir / "solution" / name)
    return []


def _changed(exercise: Path, solution: list[str]) -> Json:
    """Returns a check that the solution was edited.

    A refactoring exercise starts with passing tests, and nothing in its metadata says so.
    """
    digest = hashlib.sha256(b"".join((exercise / name).read_bytes() for name in solution)).hexdigest()
    return {
        "name": "the solution changed",
        "run": f"cat -- {shlex.join(solution)} | sha256sum | grep -qv {digest}",
    }
