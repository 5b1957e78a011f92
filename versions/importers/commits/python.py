"""Works out a Python project's dependencies and install command at a commit, from its packaging files."""

import configparser
import contextlib
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from email import message_from_string
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from versions.importers.commits.environment import Environment, TaskKeys
from versions.importers.commits.history import Commit

INSTALL = "python -m pip install --quiet --no-deps --editable ."
PYTEST = Environment("python -m pytest", "python -m pytest", r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
PACKAGING = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)"
)
FOR_TESTS, _FOR_DEVELOPERS = ("test", "tests", "testing"), ("dev", "devel", "develop", "development")
_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
# Developers' lists name these, and tests don't use them.
_OTHER_TOOLS = re.compile(
    r"(tox|nox|sphinx|mkdocs|flake8|pre-commit|types|ruff|black|isort|pylint|pyright|mypy|twine|build|furo|ipython|jupyter|pip-tools)(-.*)?"
)
_EXTRA = re.compile(r"""(?:\s+and\s+)?\bextra\s*==\s*['"]([^'"]+)['"]""")


class Package(NamedTuple):
    name: str
    needs: list[str]
    extras: dict[str, list[str]]


def is_project(commit: Commit) -> bool:
    return any(path.endswith(".py") for path in commit.files)


def is_package(commit: Commit) -> bool:
    """Says whether the project can be built and installed. A pyproject.toml alone doesn't show that."""
    project = commit.toml("pyproject.toml")
    return "setup.py" in commit.files or "build-system" in project or "poetry" in project.get("tool", {})


def keys(commit: Commit, parent: Commit, metadata: Callable[[Commit], str]) -> TaskKeys:
    """Returns the keys of task.toml. `metadata` builds a package and returns its METADATA file."""
    needed: dict[str, list[str]] = {"pytest": ["pytest"], "pip": ["pip"]}
    names = set()
    for side in (parent, commit):  # the start must work, and so must the solution
        package = _declared(side) or (_built(metadata(side)) if is_package(side) else Package("", [], {}))
        names.add(package.name)
        needed |= _by_name(package, [*package.needs, *_for_tests(side, package)])
    locked = _locked(commit)
    pins = {
        f"{name}=={locked[name]}"
        for name in needed.keys() & locked.keys()
        if ";" not in "".join(needed[name])
    }
    toolchain = {
        "pip": sorted({line for lines in needed.values() for line in lines} | pins),
        "without": sorted(names - {""}),
    }
    if is_package(parent):
        return {"toolchain": toolchain, "setup": INSTALL}
    return {"toolchain": toolchain, "env": {"PYTHONPATH": "/workspace:/workspace/src"}}


def _locked(commit: Commit) -> dict[str, str]:
    """Returns the release of each package of which uv.lock has only one."""
    packages = [
        each for each in commit.toml("uv.lock").get("package", ()) if "registry" in each.get("source", {})
    ]
    names = Counter(each["name"] for each in packages)
    return {each["name"]: each["version"] for each in packages if names[each["name"]] == 1}


def _declared(commit: Commit) -> Package | None:
    """Returns the package as pyproject.toml declares it, or None if its dependencies need a build."""
    project = commit.toml("pyproject.toml").get("project", {})
    if "name" not in project or {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
        return None
    extras = {
        str(canonicalize_name(name)): lines
        for name, lines in project.get("optional-dependencies", {}).items()
    }
    return Package(canonicalize_name(project["name"]), project.get("dependencies", []), extras)


def _built(metadata: str) -> Package:
    headers = message_from_string(metadata)
    package = Package(canonicalize_name(headers.get("Name", "")), [], {})
    for line in headers.get_all("Requires-Dist", []):
        for extra in _EXTRA.findall(line):
            package.extras.setdefault(canonicalize_name(extra), []).append(_EXTRA.sub("", line).rstrip("; "))
        if not _EXTRA.search(line):
            package.needs.append(line)
    return package


def _for_tests(commit: Commit, package: Package) -> list[str]:
    """Returns the requirements listed for tests, or failing those, tox's and the developers' ones."""
    lines = [] if package.needs else list(_in_file(commit, "requirements.txt"))
    if for_tests := [line for name in FOR_TESTS for line in _listed(commit, package, name)]:
        return lines + for_tests
    others = [
        *_of_tox(commit, package),
        *(line for name in _FOR_DEVELOPERS for line in _listed(commit, package, name)),
    ]
    return lines + [
        line for line in others if not _OTHER_TOOLS.fullmatch(re.split(r"[^\w.-]", line.lower())[0])
    ]


def _listed(commit: Commit, package: Package, name: str) -> Iterator[str]:
    project = commit.toml("pyproject.toml")
    tools = project.get("tool", {})
    yield from package.extras.get(name, ())
    yield from _in_group(project.get("dependency-groups", {}), name)
    yield from tools.get("hatch", {}).get("envs", {}).get(name, {}).get("dependencies", ())
    # Of Poetry's groups, only the names are taken.
    yield from (tools.get("poetry", {}).get("group", {}).get(name, {}).get("dependencies", ()))
    for tool in ("poetry", "uv"):
        yield from tools.get(tool, {}).get(f"{name}-dependencies", ())
    for path in _FILES:
        yield from _in_file(commit, path.format(name))


def _in_group(groups: dict[str, list[Any]], name: str) -> Iterator[str]:
    for entry in groups.pop(name, ()):  # once each, so a cycle ends
        yield from [entry] if isinstance(entry, str) else _in_group(groups, entry.get("include-group"))


def _in_file(commit: Commit, path: str, depth: int = 0) -> Iterator[str]:
    yield from _in_text(commit, commit.text(posixpath.normpath(path)), posixpath.dirname(path), depth)


def _in_text(commit: Commit, text: str, folder: str, depth: int) -> Iterator[str]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.split(r"(?:^|\s)#|\s--hash", line)[0].strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(?:\{toxinidir\}/)?(\S+)", line):
            yield from _in_file(commit, posixpath.join(folder, included[1]), depth + 1) if depth < 5 else ()
        elif line:
            yield line


def _of_tox(commit: Commit, package: Package) -> Iterator[str]:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        settings.read_string(commit.text("tox.ini"))
    yield from _in_text(commit, settings.get("testenv", "deps", fallback=""), "", 0)
    for extra in re.split(r"[\s,]+", settings.get("testenv", "extras", fallback="")):
        yield from package.extras.get(extra, ())


def _by_name(package: Package, lines: list[str]) -> dict[str, list[str]]:
    """Returns the requirements that a registry can meet. The project's own extras are replaced by what they need."""
    found: dict[str, list[str]] = {}
    extras = dict(package.extras)
    for line in lines:  # grows by the extras
        try:
            requirement = Requirement(re.sub(r"^(-e *)?\.(?=\[|$)", package.name, line))
        except InvalidRequirement:  # an option of pip's, or a condition of tox's
            continue
        if (name := canonicalize_name(requirement.name)) == package.name:
            lines += [
                more
                for extra in sorted(requirement.extras)
                for more in extras.pop(canonicalize_name(extra), ())
            ]
        elif not requirement.url:
            found.setdefault(name, []).append(str(requirement))
    return found
