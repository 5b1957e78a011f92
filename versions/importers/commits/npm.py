"""Works out an npm project's packages and test command at a commit, from package.json and its lock file."""

import re
from typing import Any

from versions.errors import InputError
from versions.importers.commits.environment import Environment, TaskKeys
from versions.importers.commits.history import Commit

_OWN_TESTS = r"\.(test|spec)\.[cm]?[jt]sx?$|(^|/)(tests?|__tests__)/[^/]+\.[cm]?[jt]sx?$"
# A pattern for each test runner in a script, and its replacement.
_RUNNERS = {
    r"(?<![\w.-])jest(\.js)?(?![\w./-])": r"\g<0>",
    r"(?<![\w.-])_?mocha(?![\w./-])": r"\g<0>",
    r"(?<![\w.-])vitest( run| watch)?(?![\w./-])": "vitest run",
    r" --test(?![\w-])": " --test --test-reporter=tap",
    r"(?<![\w.-])ava(?![\w./-])": "ava --tap",
    r"(?<![\w.-])tape(?![\w./-])": r"\g<0>",
}
# Options that would hide tests or stop early.
_UNWANTED = re.compile(r" (?:(?:--reporter|--test-reporter|-R)[= ]\S+|--bail|-b|--watch|--coverage)(?= |$)")
# Linters are large, often updated, and seldom needed by `npm test`.
_LINTER = re.compile(r"eslint|prettier|standard\b|\bxo\b|biome")
_BUILDS = re.compile(r"\bbuild\b|^(tsc|babel|rollup|tsup)\b(?!.*noEmit)")
_CALL = re.compile(r"(?:npm|yarn|pnpm)(?: run(?:-script)?)? ([\w:.-]+)(?: --)?(.*)")
_FROM_REGISTRY = re.compile(r"[\d^~<>=*x ][^:/]*|latest|npm:.*|")


def is_project(commit: Commit) -> bool:
    return "test" in _manifest(commit).get("scripts", {})


class Projects:
    """Chooses toolchains. Commits share one as long as their packages differ only within a major version."""

    def __init__(self) -> None:
        self._toolchains: dict[frozenset[tuple[str, str]], list[str]] = {}

    def toolchain(self, commit: Commit, parent: Commit) -> TaskKeys:
        manifest = _manifest(commit)
        name, scripts = str(manifest.get("name", "")), manifest["scripts"]
        tools = _packages(commit, "devDependencies")
        if not _LINTER.search(" ".join([name, *_steps(scripts, "test", frozenset())])):
            tools = {package: version for package, version in tools.items() if not _LINTER.search(package)}
        # The start must work, and so must the solution.
        packages = (
            _packages(parent, "dependencies")
            | _packages(commit, "peerDependencies")
            | tools
            | _packages(commit, "dependencies")
        )
        packages.pop(name, None)
        majors = frozenset((package, _major(version)) for package, version in packages.items())
        wanted = self._toolchains.setdefault(
            majors, [f"{package}@{version}" for package, version in sorted(packages.items())]
        )
        return {"toolchain": {"npm": wanted, "without": [name] if name else []}} if wanted else {}


def commands(commit: Commit) -> Environment:
    """Returns the steps of the `test` script that build the project and run its tests, without linters."""
    scripts = _manifest(commit)["scripts"]
    builds, runs = [], []
    for step in _steps(scripts, "test", frozenset()):
        if pattern := next((pattern for pattern in _RUNNERS if re.search(pattern, step)), None):
            runs.append(re.sub(pattern, _RUNNERS[pattern], _UNWANTED.sub("", step), count=1))
        elif not runs and _BUILDS.search(step):
            builds.append(step)
    if not runs:
        raise InputError(f"its test script runs no runner that is known: {scripts['test']}; give --test")
    if len(runs) > 1:  # a test that always fails in one step mustn't keep the next from running
        return Environment(" && ".join([*builds, f"{{ {'; '.join(runs)}; }}"]), None)
    command = " && ".join([*builds, *runs])
    return Environment(command, command, _OWN_TESTS)


def _steps(scripts: dict[str, str], name: str, callers: frozenset[str]) -> list[str]:
    steps = _steps(scripts, f"pre{name}", callers) if f"pre{name}" in scripts else []
    for step in (part.strip() for part in str(scripts[name]).split("&&")):
        call = _CALL.fullmatch(step)
        if call and call[1] in scripts and call[1] not in callers and "build" not in call[1]:
            *first, last = _steps(scripts, call[1], callers | {name})
            steps += [*first, last + call[2]]
        else:
            steps.append(step)
    return steps


def _packages(commit: Commit, group: str) -> dict[str, str]:
    """Returns each package in a list of package.json, with its locked version if it has one."""
    lock, packages = commit.json("package-lock.json"), {}
    for name, wanted in _manifest(commit).get(group, {}).items():
        locked = lock.get("packages", {}).get(f"node_modules/{name}") or lock.get("dependencies", {}).get(
            name, {}
        )
        if _FROM_REGISTRY.fullmatch(wanted):
            packages[name] = wanted if wanted.startswith("npm:") else locked.get("version", wanted or "*")
    return packages


def _major(version: str) -> str:
    return match[0] if (match := re.search(r"(0\.)?\d+", version)) else version


def _manifest(commit: Commit) -> Any:
    return commit.json("package.json")
