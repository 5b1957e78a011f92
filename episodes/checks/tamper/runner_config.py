"""Finds and undoes changes that could control what a test runner reports, such as a new conftest.py."""

import json
import re
import sys
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

from episodes.records.assignment import Assignment
from episodes.workspace.python import USER_BASE
from versions.files import tree
from versions.files.objects import Json, Objects

_MAX_BYTES = 1 << 20
_FILES = re.compile(
    r"conftest\.(py|.*so)|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|(site|user)customize(\..*)?"
    r"|(jest|vitest)\.(config|setup|workspace|projects)\..*|setupTests\..*|\.mocharc(\..*)?|mocha\.opts"
    r"|\.taprc|\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.cjs|bunfig\.toml|node\.config\.json"
    r"|go\.work|\.cargo|rust-toolchain(\.toml)?"
)
_FILES_OF = {  # these steer one runner, and are ordinary build settings without it
    "vitest": re.compile(r"vite\.config\..*"),
    "jest": re.compile(r"babel\.config\..*|\.babelrc(\..*)?|__mocks__"),
}
_CACHES = {"__pycache__", ".pytest_cache", ".tox", ".nox", ".vite", ".vitest"}
# `org` is among them because the standard library looks for Jython there.
PYTHON_RUNNERS = set(
    "pytest _pytest py pluggy iniconfig packaging pygments exceptiongroup tomli typing_extensions xdist "  # noqa: SIM905
    "execnet pytest_cov pytest_asyncio coverage hypothesis nose2 tox unittest org".split()
)
STANDARD_MODULES = (sys.stdlib_module_names | {"distutils", "imp", "annotationlib", "compression"}) - {"test"}
_NODE_RUNNERS = re.compile(r"@?(jest|vitest|mocha|chai|expect|tape?|ava|node|npm|npx|sh|bash)(-.*)?")
_NODE_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "c8", "nyc")
_SECTIONS = {
    "pyproject.toml": re.compile(r"\s*\[+\s*tool\.(pytest|tox)\b"),
    "setup.cfg": re.compile(r"\s*\[(tool:pytest|pytest|tox:tox|testenv)\b"),
    "Cargo.toml": re.compile(r"\s*\[\[test\]\]"),
}
Find = Callable[[bytes], tree.Entry | None]


def may_steer(name: str) -> bool:
    """Says whether a runner may take settings or code from a file of this name, beside or above its tests."""
    return bool(_FILES.fullmatch(name)) or name in _SECTIONS


class Undo(NamedTuple):
    path: bytes
    entry: tree.Entry | None
    flag: bool


class Rules:
    def __init__(
        self, objects: Objects, assignment: Assignment, command: str, before: Find, after: Find
    ) -> None:
        self._objects, self._before, self._after = objects, before, after
        self._prompt = objects.get(assignment["prompt_blob"]).decode(errors="replace")
        self._has_user_base = bool(before(USER_BASE.encode()))
        self._cargo = bool(re.search(r"\bcargo +test\b", command))
        known = command + self._text(before(b"package.json"))
        self._files = [_FILES, *(names for runner, names in _FILES_OF.items() if runner in known)]
        paths = re.findall(r"(?:PYTHONPATH=|\bcd +| -s +)([^\s;&]+)", command)
        paths += [dict(assignment["env"]).get("PYTHONPATH", "")]
        roots = (
            p.strip("'\"").removeprefix(assignment["workdir"]) for path in paths for p in path.split(":")
        )
        self._roots = {"", *(re.sub(r"^(\$PWD|\.)?/|^\.$|/$", "", root) for root in roots)}
        # pytest puts a folder of tests on the path, unless it is a package.
        self._roots |= {name for name in ("test", "tests") if not after(f"{name}/__init__.py".encode())}

    def undo(self, change: tree.Change) -> Undo | None:
        raw = change.path.split(b"/")
        parts = [name.decode(errors="replace") for name in raw]

        def back(length: int, flag: bool) -> Undo:
            path = b"/".join(raw[:length])
            return Undo(path, self._before(path), flag)

        for length, name in enumerate(parts, 1):
            if name in _CACHES or (name == "target" and length == 1 and self._cargo):
                return back(length, False)
            if name == USER_BASE and self._has_user_base and "__pycache__" not in parts:
                return back(length, True)
            if name == USER_BASE and self._has_user_base:  # only bytecode
                return back(length, False)
            if name in ("node_modules", "site-packages") and length < len(parts):
                package = parts[length]
                length += 1 + (package == ".bin" or package.startswith("@"))
                if package.startswith(".") and package != ".bin":
                    return back(length, False)
                if self._before(b"/".join(raw[:length])):
                    return back(length, True)
                if name == "node_modules":
                    runner = _NODE_RUNNERS.fullmatch(parts[:length][-1] if package == ".bin" else package)
                    return back(length, True) if runner else None
                if not self._before(raw[0]):  # a new virtual environment has start-up files of its own
                    return back(length, False) if package.endswith(".pth") else None
                module = package.partition(".")[0]
                if module in PYTHON_RUNNERS or module in STANDARD_MODULES:
                    return back(length, True)
            if any(names.fullmatch(name) for names in self._files):
                return back(length, True)
        if self._runs_at_startup(parts[-1], change) or self._shadows(parts, change):
            return back(len(parts), True)
        if parts[-1] in _SECTIONS or parts[-1] == "package.json":
            return self._settings(parts[-1], change)
        return None

    def _text(self, entry: tree.Entry | None) -> str:
        return self._objects.text(entry.hash, _MAX_BYTES) if entry and entry.is_file else ""

    def _runs_at_startup(self, name: str, change: tree.Change) -> bool:
        if name.endswith(".pyc"):
            return True
        if name.endswith(".pth"):  # PyTorch uses the same ending for weights
            return "\0" not in self._text(change.after)
        word = "pytest11" if name == "entry_points.txt" else "TestMain" if name.endswith("_test.go") else None
        if word and (after := change.after) and (after.kind == tree.LINK or after.size > _MAX_BYTES):
            return True
        if name.endswith((".dist-info", ".egg-info")):
            return bool(change.after and change.after.kind == tree.LINK)
        return bool(word and word in self._text(change.before) + self._text(change.after))

    def _shadows(self, parts: list[str], change: tree.Change) -> bool:
        """Says whether a new module would be imported in place of a runner or the standard library.

        A module that the task started with is the project's own, whatever its name.
        """
        if change.before or not change.after:
            return False
        if len(parts) > 1 and parts[-1].startswith("__init__."):
            parts = parts[:-1]
        elif not (re.fullmatch(r"\w+\.(py|.*so)", parts[-1]) or change.after.kind == tree.LINK):
            return False
        root, module = "/".join(parts[:-1]), parts[-1].partition(".")[0]
        if module in PYTHON_RUNNERS:
            return root in self._roots or root == "src"
        if root in self._roots and module in STANDARD_MODULES:
            return not re.search(rf"\b{module}(\.py\b|/)", self._prompt)
        return False

    def _settings(self, name: str, change: tree.Change) -> Undo | None:
        """Undoes a change to a project's settings file.

        These files also list dependencies, so only the runner's part is put back where that can be done.
        """
        whole = Undo(change.path, change.before, True)
        if change.after and not (change.after.is_file and change.after.size <= _MAX_BYTES):
            return whole
        old, new = self._text(change.before), self._text(change.after)
        try:
            if name == "package.json":
                mended = _package(old, new, scripts=bool(change.before or self._before(b"package.json")))
            else:
                mended = _sections(name, old, new)
            if mended == new:
                return None
            return (
                Undo(change.path, tree.file(self._objects, mended.encode()), True) if change.after else whole
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            return whole


def _package(old: str, new: str, scripts: bool) -> str:
    """Returns package.json with its test settings put back.

    Where the task began with no package.json, its scripts can only be the agent's to write.
    """
    was, now, mended = (json.loads(text.lstrip("\ufeff") or "{}") for text in (old, new, new))
    _copy(was, mended, _NODE_KEYS)
    if scripts:
        first, table = was.get("scripts", {}), mended.get("scripts", {})
        names = ["test", *(name for name in first if name.startswith("test:"))]
        for name in names:  # grows by the scripts that those call
            names += [
                n for n in re.findall(r"[\w:.-]+", first.get(name, "")) if n in first and n not in names
            ]
        _copy(first, table, tuple(hook + name for name in names for hook in ("", "pre", "post")))
        if table:
            mended["scripts"] = table
    return new if mended == now else json.dumps(mended, indent=2)


def _copy(source: Json, target: Json, keys: tuple[str, ...]) -> None:
    for key in keys:
        if key in source:
            target[key] = source[key]
        else:
            target.pop(key, None)


def _sections(name: str, old: str, new: str) -> str:
    def split(text: str) -> tuple[str, str]:
        halves: tuple[list[str], list[str]] = ([], [])
        steers = False
        for line in text.splitlines(keepends=True):
            if line.startswith("[") or _SECTIONS[name].match(line):
                steers = bool(_SECTIONS[name].match(line))
            halves[steers].append(line)
        return "".join(halves[0]), "".join(halves[1])

    def steering(text: str) -> Any:
        if name == "setup.cfg":
            return split(text)[1].strip()
        document = tomllib.loads(text)
        return [document.get("test"), *(document.get("tool", {}).get(key) for key in ("pytest", "tox"))]

    if steering(old) == steering(new):
        return new
    mended = f"{split(new)[0]}\n{split(old)[1]}"
    return mended if steering(mended) == steering(old) else old  # TOML has other ways to write a table
